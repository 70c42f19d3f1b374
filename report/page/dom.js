// Building the page's nodes. Text always goes in as text.
import { shortened } from "nearfar/names.js";

const MENU_NAME = 28; // characters

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The nodes marked with data-part below a root, by that name. */
export function parts(root) {
  return Object.fromEntries(
    [...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]),
  );
}

/** Fill a select; its value is the index of the chosen name. */
export function offer(select, names) {
  const option = (text, value) => element("option", { text, value, title: names[value] });
  select.replaceChildren(...shortened(names, MENU_NAME).map(option));
}

/** A function that asks for `draw`, which then runs once, as soon as the node is near the screen. */
export function whenSeen(node, draw) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      draw();
    },
    { rootMargin: "300px" },
  );
  return () => observer.observe(node);
}

/** A cleared context, as sharp as the screen, that measures in CSS pixels. */
export function blank(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function pointer(event, node) {
  const box = node.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

export const count = (number) => number.toLocaleString("en");
