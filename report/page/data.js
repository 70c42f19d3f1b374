// Reading the data of a page, and the state that its views share.

const TYPES = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** JSON in which arrays of numbers are packed as base64. */
export function parse(text) {
  return JSON.parse(text, (_, value) =>
    value?.base64 === undefined ? value : new TYPES[value.dtype](bytes(value.base64).buffer),
  );
}

export const read = (id) => parse(document.getElementById(id).textContent);

export function bytes(base64) {
  const text = atob(base64);
  const found = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) found[at] = text.charCodeAt(at);
  return found;
}

/** The shortest text that gives a column's value back. Empty for none. */
export function textAt({ numbers, texts, codes }, row) {
  if (texts) return texts[codes[row]];
  const value = numbers[row];
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "" : value > 0 ? "inf" : "-inf";
  if (!(numbers instanceof Float32Array)) return String(value);
  let digits = 1;
  while (Math.fround(value.toPrecision(digits)) !== value) digits++;
  return String(Number(value.toPrecision(digits)));
}

/** What the views of one source share. `watch` calls back now, and after any of the keys is set. */
export function sharedState(feed) {
  const watchers = [];
  const state = {
    map: 0,
    axes: [0, 1],
    aligned: true,
    colour: null, // a column's name
    show: feed.sprites ? "pictures" : feed.named ? "names" : "classes",
    enlarged: 1, // the pictures
    layers: [], // the kinds of finding that are marked
    selection: new Int32Array(), // items, in order
    query: "", // the search that made the selection
    focus: null,
    view: null, // where the atlas last came to rest
    aim: null, // where it is asked to go: { item }, { items } or { view }
    watch(keys, react) {
      watchers.push({ keys, react });
      react();
    },
    set(changes) {
      Object.assign(state, changes);
      for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
    },
    select: (items, query = "") => state.set({ selection: inOrder(items), query }),
    open: (item) => state.set({ focus: item, aim: { item } }),
  };
  return state;
}

const inOrder = (items) =>
  Int32Array.from(items)
    .sort()
    .filter((item, at, all) => item !== all[at - 1]);
