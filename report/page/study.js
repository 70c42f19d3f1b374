// The study's charts: a score against a swept variable, and against each tuned parameter.
import { read } from "nearfar/data.js";
import { element } from "nearfar/dom.js";
import { shortened } from "nearfar/names.js";
import { axis, chart, logAxis, pen, plain } from "nearfar/plots.js";

const { titles, sweeps, tuned } = read("study-charts");
const [scoreChoice, sweepChoice] = ["score", "sweep"].map((name) => document.getElementById(`study-${name}`));

function figure(title, draw) {
  const plot = element("div", { className: "chart" });
  const node = element("figure", {}, element("h3", {}, title), plot);
  return { node, redraw: chart(plot, draw) };
}

const scaled = (name, type) => (type === "log" ? logAxis(plain(name)) : axis(plain(name), { type }));
const shown = (value) => (typeof value === "string" ? plain(value) : value);

/** A line in its band; or, where the values have no order, dots with error bars. */
function traces({ name, style, x: values, scores }, brief, score, scale) {
  const [y, low, high] = [0, 1, 2].map((part) => scores.map((own) => own[score]?.[part] ?? null));
  const [x, line] = [values.map(shown), pen(style)];
  const common = { name: plain(brief), legendgroup: name, showlegend: Boolean(name) };
  const hovertemplate = "%{x}: %{y:.3f} (%{customdata[0]:.3f} to %{customdata[1]:.3f})";
  const mean = { ...common, x, y, line, customdata: low.map((end, at) => [end, high[at]]), hovertemplate };
  if (scale === "category") {
    const error_y = { array: high.map((end, at) => end - y[at]), thickness: 1, width: 2 };
    return [{ ...mean, mode: "markers", marker: { color: line.color, size: 8 }, error_y }];
  }
  const edge = { ...common, x, mode: "lines", line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  const band = { ...edge, y: high, fill: "tonexty", fillcolor: `${line.color}26` };
  return [{ ...edge, y: low }, band, { ...mean, mode: "lines+markers", marker: { size: 5 } }];
}

function sweepFigure(variable, { title, scale, lines }) {
  return figure(title, () => {
    const ticks = [...new Set(lines.flatMap((line) => line.x))];
    const names = shortened(
      lines.map(({ name }) => name),
      28,
    );
    const few = ticks.length <= 10 ? { tickvals: ticks, minor: { showgrid: false } } : {};
    const named = () => ({ tickvals: ticks.map(shown), ticktext: shortened(ticks, 20).map(plain) });
    const marked = scale === "category" ? named() : few;
    return {
      data: lines.flatMap((line, at) => traces(line, names[at], scoreChoice.value, scale)),
      xaxis: { ...scaled(variable, scale), ...marked },
      yaxis: axis(titles[scoreChoice.value]),
      scattermode: scale === "category" ? "group" : "overlay",
    };
  });
}

function mountSweeps(root) {
  const views = sweeps.map(({ variable, panels, left_out }) => {
    const figures = panels.map((panel) => sweepFigure(variable, panel));
    const note = element(
      "p",
      { className: "quiet" },
      left_out ? `The page has no room for ${left_out} more charts.` : "",
    );
    sweepChoice.add(new Option(variable));
    return { figures, nodes: [...figures.map(({ node }) => node), note] };
  });
  scoreChoice.onchange = sweepChoice.onchange = () => {
    const { figures, nodes } = views[sweepChoice.selectedIndex];
    root.replaceChildren(...nodes);
    root.classList.toggle("pairs", figures.length % 3 !== 0 && figures.length < 9);
    for (const { redraw } of figures) redraw();
  };
  scoreChoice.onchange();
}

function trialFigure({ source, group, score, trials, best, log }, key) {
  const scored = [...trials.keys()].filter((at) => trials[at].value !== null);
  const values = scored.map((at) => trials[at].params[key]);
  const numeric = values.every((value) => typeof value === "number");
  const text = (value) => (typeof value === "string" ? plain(value) : plain(JSON.stringify(value)));
  const trace = {
    x: numeric ? values : values.map(text),
    y: scored.map((at) => trials[at].value),
    text: scored.map((at) => `Trial ${at + 1}: ${plain(JSON.stringify(trials[at].params))}`),
    mode: "markers",
    marker: {
      size: scored.map((at) => (at === best ? 15 : 8)),
      symbol: scored.map((at) => (at === best ? "star" : "circle")),
      color: scored.map((at) => pen(at === best ? 5 : 0).color),
    },
    hovertemplate: "%{text}<br>%{y:.4f}<extra></extra>",
  };
  const scale = !numeric ? "category" : log.includes(key) ? "log" : "linear";
  const name = source === tuned[0].source && source === tuned.at(-1).source ? group : `${source}/${group}`;
  return figure(`${name}: ${key}`, () => ({
    data: [trace],
    xaxis: scaled(key, scale),
    yaxis: axis(titles[score]),
  }));
}

if (sweeps.length) mountSweeps(document.getElementById("study-sweeps"));
for (const one of tuned) {
  for (const key of Object.keys(one.trials[0].params)) {
    const { node, redraw } = trialFigure(one, key);
    document.getElementById("study-trials").append(node);
    redraw();
  }
}
