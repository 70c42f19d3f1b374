// Items on a map, as arrays of equal length: `item`, `x`, `y`, `shade`, and the `seat` of its picture.
// A box is [left, bottom, right, top]. A view has a centre `x`, `y`, a `scale` in pixels to a unit, and a size.
import { polygonContains } from "nearfar/libraries.js";

const FIELDS = { item: Int32Array, seat: Int32Array, x: Float32Array, y: Float32Array, shade: Uint8Array };

export const blankPoints = (length) =>
  Object.fromEntries(Object.entries(FIELDS).map(([name, Type]) => [name, new Type(length)]));

/** Those for whose index `wanted` holds. */
export function filtered(points, wanted) {
  const kept = [];
  for (let at = 0; at < points.item.length; at++) if (wanted(at)) kept.push(at);
  const found = blankPoints(kept.length);
  for (const name in FIELDS) kept.forEach((at, place) => (found[name][place] = points[name][at]));
  return found;
}

export function joined(parts) {
  const found = blankPoints(parts.reduce((sum, part) => sum + part.item.length, 0));
  let start = 0;
  for (const part of parts) {
    for (const name in FIELDS) found[name].set(part[name], start);
    start += part.item.length;
  }
  return found;
}

export const pointAt = ({ item, seat, x, y, shade }, at) => ({
  item: item[at],
  seat: seat[at],
  x: x[at],
  y: y[at],
  shade: shade[at],
});

export function boxOf({ x, y }) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (let at = 0; at < x.length; at++) {
    [box[0], box[2]] = [Math.min(box[0], x[at]), Math.max(box[2], x[at])];
    [box[1], box[3]] = [Math.min(box[1], y[at]), Math.max(box[3], y[at])];
  }
  return box;
}

export const polygonBox = (polygon) => boxOf({ x: polygon.map(([x]) => x), y: polygon.map(([, y]) => y) });
export const covers = (box, x, y) => x >= box[0] && y >= box[1] && x <= box[2] && y <= box[3];

export function itemsInside(polygon, { item, x, y }) {
  const box = polygonBox(polygon);
  return item.filter((_, at) => covers(box, x[at], y[at]) && polygonContains(polygon, [x[at], y[at]]));
}

/** The view that shows a box, with a margin in pixels. A box without extent keeps the scale `otherwise`. */
export function framing([left, bottom, right, top], width, height, margin, otherwise = 1) {
  const room = (side) => Math.max(side - 2 * margin, side / 2);
  const scale = Math.min(room(width) / (right - left), room(height) / (top - bottom));
  return {
    x: (left + right) / 2,
    y: (bottom + top) / 2,
    scale: scale < Infinity ? scale : otherwise,
    width,
    height,
  };
}

export const onScreen = (view, x, y) => [
  view.width / 2 + (x - view.x) * view.scale,
  view.height / 2 - (y - view.y) * view.scale,
];

export const onMap = (view, [across, down]) => [
  view.x + (across - view.width / 2) / view.scale,
  view.y - (down - view.height / 2) / view.scale,
];

export const boxInView = (view, margin = 0) => [
  ...onMap(view, [-margin, view.height + margin]),
  ...onMap(view, [view.width + margin, -margin]),
];
