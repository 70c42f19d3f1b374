// Finding items by their id, label or text.
import { count, parts } from "nearfar/dom.js";
import { latest } from "nearfar/work.js";

/** Takes items one by one. The items of a label that is the whole text win over those that only contain it. */
export function matcher(text) {
  const [wanted, labelled, containing] = [text.toLowerCase(), [], []];
  return {
    offer(item, id, name, label) {
      if (label?.toLowerCase() === wanted) labelled.push(item);
      else if ([id, name, label].some((words) => words?.toLowerCase().includes(wanted)))
        containing.push(item);
    },
    matches: () => (labelled.length ? labelled : containing),
  };
}

/** One match comes into focus, several are selected and framed, and none changes nothing. */
export function mountSearch(root, feed, state) {
  const { search, query, found } = parts(root);
  const among = feed.count < feed.total ? " in the sample" : "";
  const run = latest(root, async (check, text, go) => {
    found.textContent = "";
    if (!text) return;
    const matches = await feed.search(text, (share) => {
      check();
      found.textContent = `Searching: ${Math.floor(100 * share)}%`;
    });
    check();
    if (matches.length === 1) state.open(matches[0]);
    if (matches.length > 1) state.select(matches, text);
    if (matches.length > 1 && go) state.set({ focus: null, aim: { items: state.selection } });
    found.textContent =
      matches.length === 1 ? "" : `${matches.length ? count(matches.length) : "No"} matches${among}`;
  });
  search.onsubmit = (event) => {
    event.preventDefault();
    run(query.value.trim(), true);
  };
  query.oninput = () => run("");
  // A count speaks of the selection that it made, and goes when that does.
  state.watch(["selection"], () => (found.textContent = ""));
  return (text) => run((query.value = text), false);
}
