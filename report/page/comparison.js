// Several runs: each score over time, one chart for each source and score.
import { read } from "nearfar/data.js";
import { shortened } from "nearfar/names.js";
import { axis, chart, LINES_SHOWN, pen, plain } from "nearfar/plots.js";
import { makeSortable } from "nearfar/table.js";

const histories = read("histories");

function overTime(series, { score, title }) {
  const names = shortened(
    series.map(({ name }) => name),
    34,
  );
  const data = series.map(({ times, runs, scores }, index) => ({
    name: plain(names[index]),
    x: times,
    y: scores[score].values,
    hovertext: runs.map(plain),
    error_y: { array: scores[score].above, arrayminus: scores[score].below, thickness: 1, width: 0 },
    mode: "lines+markers",
    line: pen(index),
    visible: index < LINES_SHOWN || "legendonly",
    hovertemplate: "%{y:.3f} in %{hovertext}",
  }));
  return {
    data,
    xaxis: axis("Start of the run, UTC", { type: "date" }),
    yaxis: axis(title),
    showlegend: true,
  };
}

for (const node of document.querySelectorAll("[data-score]")) {
  chart(node, () => overTime(histories[node.dataset.source], node.dataset))();
}
document.querySelectorAll("table.sortable").forEach(makeSortable);
