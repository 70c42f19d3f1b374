// The data that the page carries. An "item" is an index into the items that the page holds.

const TYPES = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

export function read(id) {
  return JSON.parse(document.getElementById(id).textContent, (_, value) =>
    value?.base64 === undefined ? value : new TYPES[value.dtype](bytes(value.base64).buffer),
  );
}

export function bytes(base64) {
  const text = atob(base64);
  const found = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) found[at] = text.charCodeAt(at);
  return found;
}

/** A text, a number, or null where the value is missing. */
export function valueOf(column, item) {
  if (column.levels) return column.levels[column.codes[item]] ?? null;
  return Number.isNaN(column.values[item]) ? null : column.values[item];
}

export const labelOf = (items, item) => (items.labelled ? valueOf(items.columns[0], item) : null);
export const nameOf = (items, item) => (items.names ?? items.ids)[item];

/** Where each item is drawn, on two of a map's axes; `turn` applies to the first two. */
export function positions(map, aligned, [across, up] = [0, 1]) {
  const first = across === 0 && up === 1;
  const [values, stride] = first && map.points ? [map.points, 2] : [map.coordinates, map.dims];
  const [a, b, c, d] = first && aligned ? map.turn : [1, 0, 0, 1];
  const x = new Float64Array(values.length / stride);
  const y = new Float64Array(x.length);
  for (let item = 0; item < x.length; item++) {
    const [u, v] = [values[item * stride + across], values[item * stride + up]];
    x[item] = u * a + v * c;
    y[item] = u * b + v * d;
  }
  return { x, y };
}

/** The view that shows the given items: its centre, and its pixels to a unit. Both axes share one scale. */
export function framing({ x, y }, shown, width, height, margin) {
  let [left, right, low, high] = [Infinity, -Infinity, Infinity, -Infinity];
  for (const item of shown) {
    left = Math.min(left, x[item]);
    right = Math.max(right, x[item]);
    low = Math.min(low, y[item]);
    high = Math.max(high, y[item]);
  }
  const scale = Math.min((width - 2 * margin) / (right - left), (height - 2 * margin) / (high - low));
  return { x: (left + right) / 2, y: (low + high) / 2, scale: scale < Infinity ? scale : 1, width, height };
}

export const onScreen = (view, { x, y }, item) => [
  view.width / 2 + (x[item] - view.x) * view.scale,
  view.height / 2 - (y[item] - view.y) * view.scale,
];

/** Nearest first; null for an item that was not scored. */
export function trueNeighbours({ scored, neighbours, k }, item) {
  const row = scored.indexOf(item);
  return row < 0 ? null : [...neighbours.subarray(row * k, (row + 1) * k)];
}

/** In all of the map's dimensions, nearest first. Ties go to the earlier item, as in the scores. */
export function mapNeighbours({ coordinates, dims }, item, k) {
  const nearest = [];
  for (let other = 0; other < coordinates.length / dims; other++) {
    let gap = 0;
    for (let axis = 0; axis < dims; axis++) {
      gap += (coordinates[other * dims + axis] - coordinates[item * dims + axis]) ** 2;
    }
    if (other === item || gap >= nearest[k - 1]?.gap) continue;
    nearest.push({ other, gap });
    nearest.sort((one, two) => one.gap - two.gap).splice(k);
  }
  return nearest.map(({ other }) => other);
}

/** What the views of one source share. `watch` calls back now, and after any of the keys is set. */
export function sharedState(values) {
  const watchers = [];
  return Object.assign(values, {
    watch(keys, react) {
      watchers.push({ keys, react });
      react();
    },
    set(changes) {
      Object.assign(values, changes);
      for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
    },
  });
}
