// All maps side by side. Browsers allow few WebGL contexts, so these are plain canvases.
import { chosenColumn, SHAPES, styler } from "nearfar/colours.js";
import { framing, onScreen, positions } from "nearfar/data.js";
import { blank, parts, pointer, whenSeen } from "nearfar/dom.js";
import { inside } from "nearfar/selection.js";

const PATHS = Object.fromEntries(Object.entries(SHAPES).map(([name, path]) => [name, new Path2D(path)]));
const FADED = { colour: "#e2e5ea", shape: "circle" };

export function mountGallery(root, { items, maps }, state) {
  const { aligned, atlas } = parts(root);
  aligned.onchange = () => state.set({ aligned: aligned.checked });
  root.querySelectorAll(".gallery figure").forEach((figure, index) => {
    const canvas = figure.querySelector("canvas");
    const open = () => {
      state.set({ map: index, axes: [0, 1] });
      atlas.scrollIntoView();
    };
    let place;
    const encircle = () => {
      const ring = figure.querySelector(".ring");
      ring.hidden = state.focus === null || !place;
      if (ring.hidden) return;
      const [x, y] = place(state.focus);
      ring.style.translate = `${x}px ${y + canvas.offsetTop}px`;
    };
    const redraw = whenSeen(canvas, () => {
      const at = positions(maps[index], state.aligned);
      const view = framing(at, items.drawn, canvas.clientWidth, canvas.clientHeight, 10);
      place = (item) => onScreen(view, at, item);
      draw(canvas, items, place, styler(chosenColumn(items, state), maps[index]), state.selection);
      encircle();
    });
    state.watch(["colour", "selection", "aligned"], redraw);
    state.watch(["focus"], encircle);
    new ResizeObserver(redraw).observe(canvas);
    figure.querySelector("button").onclick = open;
    lasso(canvas, redraw, (polygon) => state.set({ selection: inside(polygon, items, place) }));
  });
}

function drawLinks(context, { ends, opacity }, place) {
  context.save();
  Object.assign(context, { strokeStyle: "#5b6677", globalAlpha: opacity, lineWidth: 0.5 });
  for (let at = 0; at < ends.length; at += 2) {
    context.beginPath();
    context.moveTo(...place(ends[at]));
    context.lineTo(...place(ends[at + 1]));
    context.stroke();
  }
  context.restore();
}

function draw(canvas, { drawn, links }, place, style, selection) {
  const context = blank(canvas);
  if (links) drawLinks(context, links, place);
  const radius = Math.min(Math.max(canvas.clientWidth / 4.5 / Math.sqrt(drawn.length), 0.45), 4);
  const dot = (item, { colour, shape }) => {
    const [x, y] = place(item);
    context.fillStyle = colour;
    if (radius < 1.2) return context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    context.save();
    context.transform(radius, 0, 0, radius, x, y);
    context.fill(PATHS[shape]);
    context.restore();
  };
  for (const item of drawn) dot(item, selection.size ? FADED : style(item));
  for (const item of selection) dot(item, style(item));
}

function lasso(canvas, cancel, finish) {
  let polygon = null;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    polygon = [pointer(event, canvas)];
  };
  canvas.onpointermove = (event) => {
    if (!polygon) return;
    const context = canvas.getContext("2d");
    context.beginPath();
    context.moveTo(...polygon.at(-1));
    polygon.push(pointer(event, canvas));
    context.lineTo(...polygon.at(-1));
    context.stroke();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (polygon && event.type === "pointerup") finish(polygon);
    else cancel();
    polygon = null;
  };
}
