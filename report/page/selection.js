// The selected items: choosing them with a lasso, and downloading them.
import { valueOf } from "nearfar/data.js";
import { count, element, parts } from "nearfar/dom.js";

/** The items inside a polygon, by the even-odd rule. `place` gives an item's [x, y]. */
export function inside(polygon, items, place) {
  const chosen = items.drawn.filter((item) => {
    const [x, y] = place(item);
    let odd = false;
    let last = polygon.at(-1);
    for (const next of polygon) {
      const crosses = last[1] > y !== next[1] > y;
      if (crosses && x < last[0] + ((y - last[1]) / (next[1] - last[1])) * (next[0] - last[0])) odd = !odd;
      last = next;
    }
    return odd;
  });
  return new Set(chosen);
}

export function mountSelection(bar, items, state) {
  const { selected, download, clear } = parts(bar);
  clear.onclick = () => state.set({ selection: new Set() });
  download.onclick = () => {
    // The byte order mark makes Excel read the file as UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", csv(items, state.selection)], { type: "text/csv" }));
    element("a", { href, download: "selection.csv" }).click();
    URL.revokeObjectURL(href);
  };
  state.watch(["selection"], () => {
    bar.hidden = !state.selection.size;
    const among = items.drawn.length < items.total ? " in the sample" : "";
    selected.textContent = `${count(state.selection.size)} of ${count(items.drawn.length)} selected${among}`;
  });
}

function csv({ ids, columns }, selection) {
  const rows = [...Int32Array.from(selection).sort()].map((item) => [
    ids[item],
    ...columns.map((column) => valueOf(column, item)),
  ]);
  const header = ["id", ...columns.map((column) => column.name)];
  return [header, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`).join("");
}

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const formula = /^\s*[=+\-@]|^[\t\r]/.test(value) && Number.isNaN(Number(value));
  return `"${formula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
