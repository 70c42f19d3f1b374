// The charts that compare all maps, and the one of the data's distances.
import { styleOf } from "nearfar/colours.js";
import { clipped, parts } from "nearfar/dom.js";
import { axis, chart, LINES_SHOWN, logAxis, pen, plain } from "nearfar/plots.js";

const CURVES = {
  r_nx: "R<sub>NX</sub>: 0 random, 1 perfect",
  q_nx: "Q<sub>NX</sub>: share of neighbours kept",
  b_nx: "B<sub>NX</sub>: mild intrusions − extrusions",
};
const QUICKEST = 0.001; // seconds; a log axis has no 0

export function mountCharts(root, { items, maps }, state) {
  const page = parts(root);
  if (maps.length) {
    page.curve.onchange = chart(page.curves, () => curves(maps, page.curve.value));
    page.curve.onchange();
    chart(page.cost, () => cost(maps))();
  }
  if (items.densities) {
    state.watch(
      ["map"],
      chart(page.distances, () => distances(items.densities, maps[state.map])),
    );
  }
}

function curves(maps, kind) {
  const data = maps.map((map, index) => ({
    x: map.k,
    y: map[kind],
    name: `${map.area.toFixed(3)}  ${plain(clipped(map.name, 40))}`,
    mode: "lines",
    line: pen(index),
    visible: index < LINES_SHOWN || map.method === "pca" || "legendonly",
    hovertemplate: "K = %{x:,}: %{y:.3f}",
  }));
  const xaxis = logAxis("K, the size of the neighbourhood", { dtick: 1 });
  // R_NX can plunge at the last few K, where it divides by almost nothing.
  const yaxis = axis(CURVES[kind], {
    rangemode: "tozero",
    autorangeoptions: { clipmin: kind === "r_nx" ? -0.1 : -1 },
  });
  return { data, xaxis, yaxis, showlegend: true };
}

function cost(maps) {
  const timed = [...maps.keys()].filter((index) => maps[index].seconds !== null);
  const names = timed.map((index) => plain(maps[index].name));
  const trace = {
    x: timed.map((index) => Math.max(maps[index].seconds, QUICKEST)),
    y: timed.map((index) => maps[index].area),
    text: timed.map((index) => plain(clipped(maps[index].name, 20))),
    hovertext: names,
    mode: timed.length > 25 ? "markers" : "markers+text",
    cliponaxis: false,
    marker: { size: 11, color: timed.map((index) => styleOf(index).colour) },
    hovertemplate: "%{hovertext}: %{y:.3f} in %{x:.3~r} s<extra></extra>",
  };
  const powers = trace.x.map(Math.log10);
  const range = [Math.floor(Math.min(0, ...powers) - 0.2), Math.ceil(Math.max(0, ...powers) + 0.2)];
  trace.textposition = sides(
    powers.map((power) => power / (range[1] - range[0])),
    trace.y,
  );
  const yaxis = axis("R<sub>NX</sub> area", { rangemode: "tozero" });
  return { data: [trace], xaxis: logAxis("Seconds to fit", { dtick: 1, range }), yaxis };
}

/** Where each point's name goes: on the first side that no close, earlier point has taken. */
function sides(x, y) {
  const chosen = [];
  for (const at of x.keys()) {
    const taken = chosen.filter(
      (_, other) => Math.abs(x[at] - x[other]) < 0.14 && Math.abs(y[at] - y[other]) < 0.04,
    );
    chosen.push(
      ["top center", "bottom center", "middle right"].find((side) => !taken.includes(side)) ?? "middle left",
    );
  }
  return chosen;
}

function distances([data, ...chis], map) {
  const line = ({ name, x, y }, style) => ({ name: plain(name), x, y, mode: "lines", ...style });
  const dashes = ["dot", "dash", "solid"];
  const traces = [
    line(data, { fill: "tozeroy", fillcolor: "#0072b233", line: { color: "#0072b2" } }),
    ...(map ? [line({ ...map.density, name: clipped(map.name, 30) }, { line: { color: "#e69f00" } })] : []),
    ...chis.map((chi, index) => line(chi, { line: { color: "#3c4656", width: 1, dash: dashes[index] } })),
  ];
  // A chi of thousands of dimensions is a spike that would flatten the rest.
  const top = 1.5 * Math.max(...data.y, ...chis[0].y);
  const xaxis = axis("Pair distance / mean pair distance", { range: [0, 3] });
  return { data: traces, xaxis, yaxis: axis("Density", { range: [0, top] }) };
}
