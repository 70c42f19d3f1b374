// A run's report. Each source has its own views and state, made when its tab is first opened.
import { mountCharts } from "nearfar/charts.js";
import { read, sharedState } from "nearfar/data.js";
import { mountDiagnosis } from "nearfar/diagnosis.js";
import { parts } from "nearfar/dom.js";
import { mountGallery } from "nearfar/gallery.js";
import { shortened } from "nearfar/names.js";
import { pageFeed } from "nearfar/pagefeed.js";
import { makeSortable } from "nearfar/table.js";
import { cards } from "nearfar/thumbnails.js";
import { mountViewer } from "nearfar/viewer.js";
import { busy } from "nearfar/work.js";

async function mountSource(root) {
  const [items, maps, results] = ["items", "maps", "results"].map((name) => read(`${root.id}-${name}`));
  const names = results.map(({ name }) => name);
  shortened(names, 32).forEach((brief, index) => Object.assign(maps[index], results[index], { brief }));
  const feed = pageFeed(items, maps);
  const state = sharedState(feed);
  mountCharts(root, feed, state);
  if (maps.length) {
    mountGallery(root, feed, state, mountViewer(root, feed, state).choose);
    mountDiagnosis(root, feed, state);
  }
  await Promise.all(
    [...root.querySelectorAll("[data-cards]")].map((strip) => fill(strip, root, feed, state)),
  );
}

/** A strip of cards, each of which opens in the atlas. */
async function fill(strip, root, feed, state) {
  const entries = JSON.parse(strip.dataset.cards).map(([row, ...rest]) => [feed.itemOf(row), ...rest]);
  const open = (item) => {
    state.open(item);
    parts(root).atlas?.scrollIntoView();
  };
  strip.replaceChildren(...(await cards(feed, state, entries, open)));
}

const sources = [...document.querySelectorAll(".source")];
const tabs = [...document.querySelectorAll(".tabs button")];

function show(index) {
  sources.forEach((root, other) => (root.hidden = other !== index));
  tabs.forEach((tab, other) => (tab.ariaPressed = other === index));
  const root = sources[index];
  if (!root?.querySelector(":scope > script[id$='-items']") || root.ariaBusy) return;
  busy(root, () => mountSource(root));
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
tabs.forEach((tab, index) => (tab.onclick = () => show(index)));
show(0);
