// The page of `nearfar atlas`. Its address holds the view, so that it can be sent to someone.
import { read, sharedState } from "nearfar/data.js";
import { tileFeed } from "nearfar/tilefeed.js";
import { mountViewer } from "nearfar/viewer.js";

const root = document.querySelector("main");
const feed = tileFeed(read("manifest"));
const state = sharedState(feed);
const shows = [...root.querySelector("[data-part=show]").options].map(({ value }) => value);
root.querySelector("[data-part=unserved]").hidden = location.protocol !== "file:";
const { search, whereabouts } = mountViewer(root, feed, state);

/** Whatever in the address is missing or makes no sense is left at its default. */
function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const [x, y, zoom, row] = ["x", "y", "zoom", "row"].map((name) => parseFloat(asked.get(name)));
  const map = feed.maps.findIndex(({ name }) => name === asked.get("map"));
  state.set({
    layers: asked.getAll("mark"),
    map: Math.max(map, 0),
    colour: asked.get("colour"),
    show: shows.includes(asked.get("show")) ? asked.get("show") : state.show,
    focus: Number.isInteger(row) && row >= 0 && row < feed.size ? row : null,
  });
  if (Number.isFinite(x + y + zoom) && zoom > 0) state.set({ aim: { view: { x, y, zoom } } });
  else if (state.focus !== null) state.open(state.focus);
  if (asked.get("find")) search(asked.get("find"));
}

function record() {
  if (!whereabouts()) return;
  const { x, y, zoom } = whereabouts();
  const { colour, show, focus: row, query: find } = state;
  const place = { x: x.toPrecision(8), y: y.toPrecision(8), zoom: zoom.toPrecision(5) };
  const entries = Object.entries({ map: feed.maps[state.map].name, colour, show, ...place, row, find });
  const marks = state.layers.map((layer) => ["mark", layer]);
  const hash = `#${new URLSearchParams([...entries.filter(([, value]) => value !== null && value !== ""), ...marks])}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

follow();
addEventListener("hashchange", follow);
state.watch(["view"], record);
