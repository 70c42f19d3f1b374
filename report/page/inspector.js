// One item, with its true neighbours and those that the map gave it.
import { labelOf, mapNeighbours, trueNeighbours, valueOf } from "nearfar/data.js";
import { brief, count, element, parts } from "nearfar/dom.js";
import { card, picture } from "nearfar/thumbnails.js";

const COLUMNS_SHOWN = 30;
const WORST_SHOWN = 15;

/** The part that each neighbour plays: kept, torn away by the map, or an intruder. The item comes last. */
export function rolesAround(items, map, item) {
  const real = trueNeighbours(items, item) ?? [];
  const given = real.length ? mapNeighbours(map, item, items.k) : [];
  return new Map([
    ...given.filter((other) => !real.includes(other)).map((other) => [other, "intruder"]),
    ...real.map((other) => [other, given.includes(other) ? "kept" : "torn"]),
    [item, "focus"],
  ]);
}

export function mountInspector(root, { items, maps }, state) {
  const page = parts(root);
  page.close.onclick = () => state.set({ focus: null });
  page.closeUp.onclick = () => state.set({ closeUp: true });
  page.search.onsubmit = (event) => {
    event.preventDefault();
    search(page.query.value.trim(), items, state, page.found);
  };
  state.watch(["map"], () => {
    const { quality } = maps[state.map];
    const worst = items.scored.toSorted((one, two) => quality[one] - quality[two]).slice(0, WORST_SHOWN);
    const cardOf = (item) => card(items, item, quality[item].toFixed(2), () => state.set({ focus: item }));
    page.worst.replaceChildren(...Array.from(worst, cardOf));
  });
  state.watch(["focus", "map"], () => {
    page.invitation.hidden = state.focus !== null;
    page.item.hidden = state.focus === null;
    if (state.focus === null) return;
    describe(page, items, state.focus);
    compare(page, items, maps[state.map], state);
  });
}

function describe({ portrait, itemId, itemColumns }, items, item) {
  portrait.replaceChildren(items.sprites ? picture(items, item, 84) : "");
  itemId.textContent = items.ids[item];
  const rows = items.columns.slice(0, COLUMNS_SHOWN).flatMap((column) => {
    const value = valueOf(column, item) ?? "";
    return [
      element("dt", {}, column.name),
      element("dd", {}, typeof value === "number" ? brief(value) : value),
    ];
  });
  itemColumns.replaceChildren(...rows);
}

function compare(page, items, map, state) {
  const roles = [...rolesAround(items, map, state.focus)];
  page.unscored.hidden = roles.length > 1;
  page.neighbours.hidden = roles.length === 1;
  const strip = (node, ...wanted) => {
    const cards = roles
      .filter(([, role]) => wanted.includes(role))
      .map(([item, role]) => card(items, item, labelOf(items, item), () => state.set({ focus: item }), role));
    node.replaceChildren(...(cards.length ? cards : ["None."]));
  };
  strip(page.trueStrip, "kept", "torn");
  strip(page.falseStrip, "intruder");
  const kept = roles.filter(([, role]) => role === "kept").length;
  const area = map.quality[state.focus].toFixed(2);
  page.keeps.textContent = `${map.name} keeps ${kept} of its ${items.k} nearest neighbours. Its own R_NX area is ${area}.`;
}

/** An exact id, or else the only match, comes into focus. Several matches are selected. */
function search(text, items, state, message) {
  const wanted = text.toLowerCase();
  const has = (words) => words?.toLowerCase().includes(wanted);
  const exact = items.ids.indexOf(text);
  const matches =
    exact >= 0 ? [exact] : items.drawn.filter((i) => has(items.ids[i]) || has(items.names?.[i]));
  const among = items.drawn.length < items.total ? " in the sample" : "";
  message.textContent = !text || matches.length === 1 ? "" : `${count(matches.length)} matches${among}`;
  if (matches.length === 1) state.set({ focus: matches[0], closeUp: true });
  else state.set({ focus: null, selection: new Set(text ? matches : []) });
}
