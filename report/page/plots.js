// What all of the Plotly charts have in common.
import { styleOf } from "nearfar/colours.js";
import { whenSeen } from "nearfar/dom.js";

export const CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "resetScale2d", "toImage"]],
  toImageButtonOptions: { format: "svg" },
};
const DASHES = ["solid", "dash", "dot", "dashdot"];
const AXIS = { gridcolor: "#eceef2", linecolor: "#b8bcc4", zerolinecolor: "#b8bcc4", automargin: true };
export const LINES_SHOWN = 12;

/** Plotly reads a few HTML tags in any text. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
export const scatterType = (points) => (points > 1500 ? "scattergl" : "scatter");
export const axis = (text, more = {}) => ({ ...AXIS, title: { text, standoff: 8 }, ...more });
export const logAxis = (text, more = {}) => axis(text, { type: "log", minorloglabels: "complete", ...more });
export const pen = (number) => ({
  color: styleOf(number).colour,
  dash: DASHES[Math.floor(number / 6) % DASHES.length],
  width: 2,
});

/** A function that redraws the chart, once it is in sight, from `figure()`: its data and its layout. */
export function chart(node, figure) {
  return whenSeen(node, () => {
    const { data, ...layout } = figure();
    const narrow = node.clientWidth < 520;
    const house = {
      font: { family: "system-ui, sans-serif", size: 12, color: "#3c4656" },
      margin: { l: 10, r: 10, t: 24, b: 10 },
      legend: narrow ? { orientation: "h", yref: "container", y: 0, yanchor: "bottom" } : {},
      hoverlabel: { namelength: -1 },
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    };
    Plotly.react(node, data, { ...house, ...layout }, CONFIG);
  });
}
