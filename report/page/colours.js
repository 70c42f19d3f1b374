// From an item's shade to its colour and shape, and the legend that explains them.
import { read } from "nearfar/data.js";
import { count, element, offer } from "nearfar/dom.js";
import { shortened } from "nearfar/names.js";

export const palette = read("palette");
// In the order of the shader in dots.js.
export const SHAPES = {
  circle: "M-1 0a1 1 0 0 0 2 0a1 1 0 0 0-2 0",
  "triangle-up": "M0-1.25L1.25.9H-1.25z",
  square: "M-.9-.9H.9V.9H-.9z",
  cross: "M-.4-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4z",
  diamond: "M0-1.3L1.3 0L0 1.3L-1.3 0z",
};
const NO_VALUE = 255;
const LEGEND_NAME = 28; // characters

export const styleOf = (number) => palette.styles[number % palette.styles.length];
const plain = (colour) => ({ colour, shape: "circle" });
const byShade = (style) => [
  ...Array.from({ length: NO_VALUE }, (_, shade) => style(shade)),
  plain(palette.missing),
];
const CLASSES = byShade(styleOf);
const RAMP = byShade((shade) => plain(palette.ramp[shade]));
export const FADED = Array(NO_VALUE + 1).fill(plain("#dde0e6"));

/** The { colour, shape } of each shade. */
export const stylesOf = (column) => (column.levels ? CLASSES : RAMP);

const choices = ({ columns, labelled, maps }, { map }) =>
  columns.toSpliced(labelled ? 1 : 0, 0, ...maps[map].columns);

/** Until one is chosen: the labels, or else the first in which every item has a value. */
export function chosenColumn(feed, look) {
  const offered = choices(feed, look);
  const whole = feed.labelled ? null : offered.find(({ gaps }) => !gaps);
  return offered.find(({ name }) => name === look.colour) ?? whole ?? offered[0];
}

/** `choose(find, adding)` selects the items that `find(progress)` gives. */
export function mountColours(root, feed, state, choose) {
  state.watch(["colour", "map"], () => {
    const [offered, column] = [choices(feed, state), chosenColumn(feed, state)];
    const names = offered.map(({ name }) => name);
    for (const select of root.querySelectorAll("[data-colour]")) {
      offer(select, names);
      select.value = offered.indexOf(column);
      select.onchange = () => state.set({ colour: names[select.value] });
    }
    const pick = (shade, event) =>
      choose((progress) => feed.ofShade({ ...state }, shade, progress), event.shiftKey);
    for (const legend of root.querySelectorAll(".legend")) {
      legend.replaceChildren(...(column.levels ? classKeys(column, pick) : rampKey(column)));
      if (column.gaps) legend.append(element("span", { className: "gaps" }, "Grey: no value."));
    }
  });
}

function classKeys({ levels, classes }, pick) {
  if (!classes) return ["Colours repeat: the values are too many to list."];
  const keys = shortened(levels, LEGEND_NAME).map((name, shade) => {
    const { colour, shape } = styleOf(shade);
    const mark = element("i");
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="-1.3 -1.3 2.6 2.6"><path fill="${colour}" d="${SHAPES[shape]}"/></svg>`;
    mark.style.backgroundImage = `url("data:image/svg+xml,${encodeURIComponent(svg)}")`;
    return element(
      "button",
      { title: `Select ${levels[shade]}`, onclick: (event) => pick(shade, event) },
      mark,
      name,
    );
  });
  if (classes > levels.length)
    keys.push(`and ${count(classes - levels.length)} more, whose marks repeat these.`);
  return keys;
}

function rampKey({ ends: [low, high] }) {
  const bar = element("span", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${palette.ramp.filter((_, shade) => shade % 16 === 0)})`;
  return [low, bar, high];
}
