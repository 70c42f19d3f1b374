// Each item's colour and shape, and the legend that explains them.
import { read } from "nearfar/data.js";
import { brief, count, element, offer } from "nearfar/dom.js";

export const palette = read("palette");
export const SHAPES = {
  circle: "M-1 0a1 1 0 0 0 2 0a1 1 0 0 0-2 0",
  "triangle-up": "M0-1.25L1.25.9H-1.25z",
  square: "M-.9-.9H.9V.9H-.9z",
  cross: "M-.4-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4z",
  diamond: "M0-1.3L1.3 0L0 1.3L-1.3 0z",
};
const QUALITY = { name: "Quality (own R_NX area)", range: [0, 1] };
const LISTED = palette.styles.length;

const choices = ({ columns, labelled }) => columns.toSpliced(labelled ? 1 : 0, 0, QUALITY);
export const chosenColumn = (items, state) => choices(items)[state.colour];
export const styleOf = (number) => palette.styles[number % LISTED];

/** A function from an item to its { colour, shape }. */
export function styler(column, map) {
  const missing = { colour: palette.missing, shape: "circle" };
  if (column.levels) return (item) => (column.codes[item] < 0 ? missing : styleOf(column.codes[item]));
  const values = column === QUALITY ? map.quality : column.values;
  const [low, high] = column.range;
  const ramp = palette.ramp.map((colour) => ({ colour, shape: "circle" }));
  return (item) => {
    const share = Math.min(Math.max((values[item] - low) / (high - low || 1), 0), 1);
    return ramp[Math.round(share * (ramp.length - 1))] ?? missing;
  };
}

export function mountColours(root, items, state) {
  for (const select of root.querySelectorAll("[data-colour]")) {
    offer(
      select,
      choices(items).map((column) => column.name),
    );
    select.onchange = () => state.set({ colour: Number(select.value) });
    state.watch(["colour"], () => (select.value = state.colour));
  }
  for (const legend of root.querySelectorAll(".legend")) {
    state.watch(["colour"], () => {
      const column = chosenColumn(items, state);
      legend.replaceChildren(...(column.levels ? classKeys(column, items, state) : rampKey(column)));
    });
  }
}

function classKeys({ levels, codes }, items, state) {
  const keys = levels.slice(0, LISTED).map((level, code) => {
    const { colour, shape } = styleOf(code);
    const mark = element("i");
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="-1.3 -1.3 2.6 2.6"><path fill="${colour}" d="${SHAPES[shape]}"/></svg>`;
    mark.style.backgroundImage = `url("data:image/svg+xml,${encodeURIComponent(svg)}")`;
    const onclick = () =>
      state.set({ selection: new Set(items.drawn.filter((item) => codes[item] === code)) });
    return element("button", { title: `Select ${level}`, onclick }, mark, level);
  });
  if (levels.length > LISTED)
    keys.push(`and ${count(levels.length - LISTED)} more, whose marks repeat these.`);
  if (codes.includes(-1)) keys.push("Grey: no value.");
  return keys;
}

function rampKey({ range, values }) {
  const bar = element("span", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${palette.ramp})`;
  if (!values) return ["0: random neighbours", bar, "1: all kept"];
  const [low, high] = range;
  const below = values.some((value) => value < low) ? "≤ " : "";
  const above = values.some((value) => value > high) ? "≥ " : "";
  return [below + brief(low), bar, above + brief(high), values.includes(NaN) ? ". Grey: no value." : ""];
}
