// The charts of one map: Shepard diagram, co-ranking matrix, loss, and a SOM's lattice.
import { palette } from "nearfar/colours.js";
import { parts } from "nearfar/dom.js";
import { axis, chart, logAxis, scatterType } from "nearfar/plots.js";

const scale = (colours) => colours.map((colour, at) => [at / (colours.length - 1), colour]);
const DENSE = scale(palette.dense);
const ROOTS = [0.25, 0.5, 0.75, 1]; // a shade is the square root of a count
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const bar = (text, more) => ({ title: { text, side: "right" }, thickness: 9, outlinewidth: 0, ...more });

/** A flat array as rows of `width`, with null for an empty cell. */
function rows(values, width, convert = (value) => value) {
  const cells = Array.from(values, convert).map((value) => (Number.isFinite(value) ? value : null));
  return Array.from({ length: cells.length / width }, (_, row) =>
    cells.slice(row * width, (row + 1) * width),
  );
}

export function mountDiagnosis(root, { maps }, state) {
  const page = parts(root);
  const figures = { shepard, coranking, loss, umatrix: lattice("umatrix"), hits: lattice("hits") };
  const redraw = Object.fromEntries(
    Object.entries(figures).map(([name, figure]) => [name, chart(page[name], () => figure(maps[state.map]))]),
  );
  state.watch(["map"], () => {
    const { som, history } = maps[state.map];
    page.som.hidden = !som;
    page.loss.closest("figure").hidden = !history;
    if (som) [page.codebook.src, page.codebookLegend.textContent] = [som.codebook, som.legend];
    Object.values(redraw).forEach((request) => request());
    root.querySelectorAll("[data-notes]").forEach((notes, index) => (notes.hidden = index !== state.map));
  });
}

function shepard({ shepard: { x, y, shades, most } }) {
  const trace = shades
    ? {
        type: "heatmap",
        z: rows(shades, x.length - 1, (shade) => (shade ? (shade - 1) / 254 : NaN)),
        colorscale: DENSE,
        colorbar: bar("Pairs", {
          tickvals: ROOTS,
          ticktext: ROOTS.map((root) => COMPACT.format(most * root ** 2)),
        }),
        zmin: 0,
        zmax: 1,
      }
    : {
        type: scatterType(x.length),
        mode: "markers",
        marker: { color: "#0072b2", size: x.length > 1500 ? 2.5 : 5, opacity: x.length > 1500 ? 0.3 : 0.6 },
      };
  return {
    data: [{ x, y, hoverinfo: "x+y", ...trace }],
    xaxis: axis("Distance in the data", { rangemode: "tozero" }),
    yaxis: axis("Distance in the map", { rangemode: "tozero" }),
  };
}

function coranking({ coranking: { edges, lift } }) {
  const reach = Math.max(0.3, ...lift.filter(Number.isFinite));
  const trace = {
    type: "heatmap",
    x: edges,
    y: edges,
    z: rows(lift, edges.length - 1),
    zmin: -reach,
    zmax: reach,
    colorscale: scale(palette.diverging),
    colorbar: bar("Pairs / chance", {
      tickvals: [-4, -2, -1, 0, 1, 2, 4],
      ticktext: ["10⁻⁴", "0.01", "0.1", "1", "10", "100", "10⁴"],
    }),
    hoverinfo: "skip",
  };
  const ranks = { dtick: 1, showgrid: false };
  const yaxis = logAxis("Rank in the data", { ...ranks, autorange: "reversed" });
  return { data: [trace], xaxis: logAxis("Rank in the map", ranks), yaxis };
}

function loss({ history }) {
  const trace = { ...history, mode: "lines", line: { color: "#0072b2" }, hoverinfo: "x+y" };
  return { data: [trace], xaxis: axis("Recorded step"), yaxis: axis("Loss") };
}

function lattice(name) {
  return ({ som }) => {
    const colorbar = bar(name === "hits" ? "Items" : "Distance");
    const z = rows(som[name], som.width);
    const trace = { type: "heatmap", z, colorscale: DENSE, colorbar, hoverinfo: "z", hoverongaps: false };
    // A node is two cells wide, so that the rows of a hexagonal grid can be offset by half a node.
    const yaxis = { visible: false, scaleanchor: "x", scaleratio: 2 };
    return { data: [trace], xaxis: { visible: false }, yaxis };
  };
}
