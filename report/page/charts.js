// The charts that compare all maps, and the one of the data's distances.
import { styleOf } from "nearfar/colours.js";
import { parts } from "nearfar/dom.js";
import { shortened } from "nearfar/names.js";
import { axis, chart, LINES_SHOWN, logAxis, pen, plain } from "nearfar/plots.js";

const CURVES = {
  r_nx: {
    title: "Neighbours kept",
    axis: "R<sub>NX</sub>: 0 random, 1 perfect",
    meaning:
      "The share of each item's K nearest neighbours that a map keeps, beyond those that chance would.",
  },
  q_nx: {
    title: "Neighbours kept",
    axis: "Q<sub>NX</sub>: share of neighbours kept",
    meaning: "The share of each item's K nearest neighbours that a map keeps.",
  },
  b_nx: {
    title: "Which way a map errs",
    axis: "B<sub>NX</sub>",
    meaning:
      "Below 0, false neighbours push the true ones back, as when a sphere is pressed flat. Above 0, the map tears.",
  },
};
const LABEL = { character: 7, height: 15, gap: 9 }; // pixels of a name beside its point
const COST_MARGIN = { l: 60, r: 10, t: 24, b: 50 };
const QUICKEST = 0.001; // seconds; a log axis has no 0

export function mountCharts(root, { densities, maps }, state) {
  const page = parts(root);
  if (maps.length) {
    const redraw = chart(page.curves, () => curves(maps, page.curve.value));
    page.curve.onchange = () => {
      const { title, meaning } = CURVES[page.curve.value];
      [page.curveTitle.textContent, page.curveMeaning.textContent] = [title, meaning];
      redraw();
    };
    page.curve.onchange();
    new ResizeObserver(chart(page.cost, () => cost(maps, page.cost))).observe(page.cost);
  }
  if (densities) {
    state.watch(
      ["map"],
      chart(page.distances, () => distances(densities, maps[state.map])),
    );
  }
}

function curves(maps, kind) {
  const data = maps.map((map, index) => ({
    x: map.k,
    y: map[kind],
    name: `${map.area.toFixed(3)}  ${plain(map.brief)}`,
    mode: "lines",
    line: pen(index),
    visible: index < LINES_SHOWN || map.method === "pca" || "legendonly",
    hovertemplate: "K = %{x:,}: %{y:.3f}",
  }));
  const xaxis = logAxis("K, the size of the neighbourhood", { dtick: 1 });
  // R_NX can plunge at the last few K, where it divides by almost nothing.
  const yaxis = axis(CURVES[kind].axis, {
    rangemode: "tozero",
    autorangeoptions: { clipmin: kind === "r_nx" ? -0.1 : -1 },
  });
  return { data, xaxis, yaxis, showlegend: true };
}

function cost(maps, node) {
  const timed = [...maps.keys()].filter((index) => maps[index].seconds !== null);
  const names = timed.map((index) => maps[index].name);
  const x = timed.map((index) => Math.max(maps[index].seconds, QUICKEST));
  const y = timed.map((index) => maps[index].area);
  const powers = x.map(Math.log10);
  const range = [Math.floor(Math.min(0, ...powers) - 0.2), Math.ceil(Math.max(0, ...powers) + 0.2)];
  const heights = [Math.min(0, ...y) - 0.03, Math.max(0, ...y) + 0.06];
  const { l, r, t, b } = COST_MARGIN;
  const size = [node.clientWidth - l - r, node.clientHeight - t - b];
  const share = (value, [low, high]) => (value - low) / (high - low);
  const spots = powers.map((power, at) => [
    share(power, range) * size[0],
    (1 - share(y[at], heights)) * size[1],
  ]);
  const texts = shortened(names, 20);
  const annotations = offsets(spots, texts, size).flatMap((offset, at) => {
    const pointer = { arrowhead: 0, arrowwidth: 1, arrowcolor: "#b8bcc4", standoff: 6, borderpad: 0 };
    return offset
      ? { x: powers[at], y: y[at], ax: offset[0], ay: offset[1], text: plain(texts[at]), ...pointer }
      : [];
  });
  const trace = {
    x,
    y,
    hovertext: names.map(plain),
    mode: "markers",
    marker: { size: 11, color: timed.map((index) => styleOf(index).colour) },
    hovertemplate: "%{hovertext}: %{y:.3f} in %{x:.3~r} s<extra></extra>",
  };
  return {
    data: [trace],
    annotations,
    margin: COST_MARGIN,
    xaxis: logAxis("Seconds to fit", { dtick: 1, range, automargin: false }),
    yaxis: axis("R<sub>NX</sub> area", { range: heights, automargin: false }),
  };
}

/** From each point to its name: the nearest place that covers no point and no earlier name. */
function offsets(spots, texts, [width, height]) {
  const taken = spots.map(([x, y]) => [x, y, 6, 6]); // centres, and half sizes
  return spots.map(([x, y], at) => {
    const [w, h] = [(texts[at].length * LABEL.character) / 2 + 2, LABEL.height / 2 + 1];
    const free = ([u, v]) =>
      Math.abs(x + u - width / 2) <= width / 2 - w &&
      Math.abs(y + v - height / 2) <= height / 2 - h &&
      taken.every(([p, q, a, b]) => Math.abs(x + u - p) >= w + a || Math.abs(y + v - q) >= h + b);
    const rows = Array.from({ length: 25 }, (_, step) => (step % 2 ? -1 : 1) * Math.ceil(step / 2) * 2 * h);
    const found = rows.flatMap((v) => [w + LABEL.gap, -w - LABEL.gap, 0].map((u) => [u, v])).find(free);
    if (found) taken.push([x + found[0], y + found[1], w, h]);
    return found;
  });
}

function distances([data, ...chis], map) {
  const line = ({ name, x, y }, style) => ({ name: plain(name), x, y, mode: "lines", ...style });
  const dashes = ["dot", "dash", "solid"];
  const traces = [
    line(data, { fill: "tozeroy", fillcolor: "#0072b233", line: { color: "#0072b2" } }),
    ...(map ? [line({ ...map.density, name: map.brief }, { line: { color: "#e69f00" } })] : []),
    ...chis.map((chi, index) => line(chi, { line: { color: "#3c4656", width: 1, dash: dashes[index] } })),
  ];
  // A chi of thousands of dimensions is a spike that would flatten the rest.
  const top = 1.5 * Math.max(...data.y, ...chis[0].y);
  const xaxis = axis("Pair distance / mean pair distance", { range: [0, 3] });
  return { data: traces, xaxis, yaxis: axis("Density", { range: [0, top] }) };
}
