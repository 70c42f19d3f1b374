// A run's report. Each source has its own views and state, made when its tab is first opened.
import { mountAtlas } from "nearfar/atlas.js";
import { mountCharts } from "nearfar/charts.js";
import { mountColours } from "nearfar/colours.js";
import { read, sharedState } from "nearfar/data.js";
import { mountDiagnosis } from "nearfar/diagnosis.js";
import { offer, parts } from "nearfar/dom.js";
import { mountGallery } from "nearfar/gallery.js";
import { mountInspector } from "nearfar/inspector.js";
import { mountSelection } from "nearfar/selection.js";
import { makeSortable } from "nearfar/table.js";
import { card, decodeSheets } from "nearfar/thumbnails.js";

async function mountSource(root) {
  const [items, maps, results] = ["items", "maps", "results"].map((name) => read(`${root.id}-${name}`));
  maps.forEach((map, index) => Object.assign(map, results[index]));
  const source = { items, maps };
  const state = sharedState({
    map: 0,
    axes: [0, 1],
    aligned: true,
    colour: 0,
    selection: new Set(),
    focus: null,
  });
  if (items.sprites) await decodeSheets(items.sprites);
  mountNotable(root, source, state);
  mountCharts(root, source, state);
  if (!maps.length) return;
  for (const select of root.querySelectorAll("[data-map]")) {
    offer(
      select,
      maps.map((map) => map.name),
    );
    select.onchange = () => state.set({ map: Number(select.value), axes: [0, 1] });
    state.watch(["map"], () => (select.value = state.map));
  }
  mountColours(root, items, state);
  mountSelection(root.querySelector(".selection"), items, state);
  for (const mount of [mountGallery, mountAtlas, mountInspector, mountDiagnosis]) mount(root, source, state);
}

/** The hubs, duplicates and outliers, each of which opens in the atlas. */
function mountNotable(root, { items }, state) {
  const page = parts(root);
  for (const [kind, entries] of Object.entries(items.notable)) {
    const open = (item) => () => {
      state.set({ focus: item });
      page.atlas?.scrollIntoView();
    };
    page[kind].replaceChildren(...entries.map(([item, caption]) => card(items, item, caption, open(item))));
  }
}

const sources = [...document.querySelectorAll(".source")];
const tabs = [...document.querySelectorAll(".tabs button")];

async function show(index) {
  sources.forEach((root, other) => (root.hidden = other !== index));
  tabs.forEach((tab, other) => (tab.ariaPressed = other === index));
  const root = sources[index];
  if (!root?.querySelector(":scope > script[id$='-items']") || root.ariaBusy) return;
  root.ariaBusy = true;
  await mountSource(root);
  root.ariaBusy = false;
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
tabs.forEach((tab, index) => (tab.onclick = () => show(index)));
show(0);
