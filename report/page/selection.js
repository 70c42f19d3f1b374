// The selected items: choosing them, and downloading them.
import { textAt } from "nearfar/data.js";
import { count, element, parts } from "nearfar/dom.js";
import { latest } from "nearfar/work.js";

const ROWS_AT_ONCE = 8192;
// As in storage/exports.py. Spreadsheets skip blanks and control characters before a sign.
const FORMULA = /^(?:[\t\r\n]|[\s\p{Cc}\u200b]*[=+\-@\uff1d\uff0b\uff0d\uff20])/u;
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?([eE][-+]?\d+)?$/;

/** Gives `choose(find, adding)`, which selects what `find(progress)` gives. Finding nothing changes nothing. */
export function mountSelection(root, feed, state) {
  const { selection, selected, download, clear } = parts(root);
  const among = feed.count < feed.total ? " in the sample" : "";
  const describe = () => {
    selection.hidden = !state.selection.length;
    selected.textContent = `${count(state.selection.length)} of ${count(feed.count)} selected${among}`;
  };
  const run = latest(root, async (check, doing, work) => {
    const progress = (share) => {
      check();
      selection.hidden = false;
      selected.textContent = `${doing}: ${Math.floor(100 * share)}%`;
    };
    try {
      await work(progress);
    } finally {
      describe();
    }
  });
  clear.onclick = () => run("", () => state.select([]));
  download.onclick = () =>
    run("Writing", async (progress) => {
      const href = URL.createObjectURL(await csv(feed, state.selection, progress));
      element("a", { href, download: "selection.csv" }).click();
      URL.revokeObjectURL(href);
    });
  state.watch(["selection"], describe);
  return (find, adding) =>
    run("Selecting", async (progress) => {
      const found = await find(progress);
      progress(1);
      if (found.length) state.select(adding ? [...state.selection, ...found] : found);
    });
}

async function csv(feed, items, progress) {
  const line = (cells) => `${cells.join(",")}\r\n`;
  const cell = ([column, row]) => (column.texts && !column.plain ? quoted : String)(textAt(column, row));
  // The byte order mark makes Excel read the file as UTF-8.
  const pieces = ["\ufeff", line(["id", ...feed.columns.map(({ name }) => name)].map(quoted))];
  for (let start = 0; start < items.length; start += ROWS_AT_ONCE) {
    const some = items.subarray(start, start + ROWS_AT_ONCE);
    const [tags, values] = await Promise.all([feed.tags(some), feed.values(some)]);
    pieces.push(new Blob(tags.map(({ id }, at) => line([quoted(id), ...values[at].map(cell)]))));
    progress(start / items.length);
  }
  return new Blob(pieces, { type: "text/csv" });
}

const quoted = (text) => `"${spreadsheetText(text).replaceAll('"', '""')}"`;

/** A spreadsheet would run text that begins like a formula. */
export const spreadsheetText = (text) =>
  FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
