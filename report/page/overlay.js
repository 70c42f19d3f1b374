// What the atlas draws over its dots: pictures or names that do not overlap, and an item's neighbours.
import { nameOf, onScreen } from "nearfar/data.js";
import { clipped } from "nearfar/dom.js";
import { drawTile, tileSize } from "nearfar/thumbnails.js";

const INK = { focus: "#16202e", kept: "#16202e", torn: "#0072b2", intruder: "#d55e00" };
const FONT = "12px system-ui, sans-serif";
const NAME_LENGTH = 24;

/** How items are shown: `size` and `paint` an item's mark, and the `room` that each is given. */
export function marks(kind, items, width, enlarged = 1) {
  if (kind === "pictures") {
    const few = items.drawn.length < 300 ? 1.4 : 1;
    const [w, h] = tileSize(
      items.sprites,
      (width < 600 ? 22 : items.sprites.side > 32 ? 32 : 26) * few * enlarged,
    );
    const paint = (context, item, x, y) => drawTile(context, items.sprites, item, x, y, w, h);
    return { size: () => [w, h], paint, room: [w + 7, h + 7], frame: 2 };
  }
  const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: FONT });
  const text = (item) => clipped(nameOf(items, item), NAME_LENGTH);
  const size = (item) => [ruler.measureText(text(item)).width + 8, 16];
  const paint = (context, item, x, y) => {
    context.fillStyle = "#fff";
    context.fillRect(x, y, ...size(item));
    context.fillStyle = INK.focus;
    context.font = FONT;
    context.fillText(text(item), x + 4, y + 12);
  };
  const widest = Math.max(...Array.from(items.drawn.subarray(0, 200), (item) => size(item)[0]));
  // Among many items, names must leave the dots in view.
  const room = items.drawn.length > 100 ? [widest + 44, 52] : [widest + 2, 19];
  return { size, paint, room, frame: 1, lift: 14 };
}

/** Items, in order of preference, that keep clear of each other. Panning does not change them. */
export function uncrowded(candidates, { x, y }, scale, [width, height]) {
  const taken = new Map();
  const cell = (column, row) => column * 2 ** 26 + row;
  return candidates.filter((item) => {
    const [u, v] = [(x[item] * scale) / width, (y[item] * scale) / height];
    const [column, row] = [Math.floor(u), Math.floor(v)];
    for (const across of [0, -1, 1]) {
      for (const up of [0, -1, 1]) {
        const other = taken.get(cell(column + across, row + up));
        if (other && Math.abs(other[0] - u) < 1 && Math.abs(other[1] - v) < 1) return false;
      }
    }
    return taken.set(cell(column, row), [u, v]);
  });
}

/** Draws those in view, and gives the boxes that they cover. */
export function drawMarks(context, view, at, shown, { size, paint, frame, lift = 0 }, colourOf) {
  const boxes = [];
  for (const item of shown) {
    const [x, y] = onScreen(view, at, item);
    if (x < -80 || y < -40 || x > view.width + 80 || y > view.height + 40) continue;
    const [width, height] = size(item);
    const [left, top] = [Math.round(x - width / 2), Math.round(y - height / 2 - lift)];
    context.fillStyle = colourOf(item);
    context.fillRect(left - frame, top - frame, width + 2 * frame, height + 2 * frame);
    paint(context, item, left, top);
    boxes.push({ item, left, top, width, height });
  }
  return boxes;
}

/** Each class's name, on its member nearest to the class's median. */
export function classCentres({ levels, codes }, drawn, at) {
  const members = Map.groupBy(drawn, (item) => codes[item]);
  members.delete(-1);
  return [...members].slice(0, 100).map(([code, group]) => {
    const [x, y] = [at.x, at.y].map(
      (axis) => Float64Array.from(group, (i) => axis[i]).sort()[group.length >> 1],
    );
    const gap = (item) => Math.hypot(at.x[item] - x, at.y[item] - y);
    return { text: levels[code], item: group.reduce((best, item) => (gap(item) < gap(best) ? item : best)) };
  });
}

export function drawClassNames(context, view, at, centres) {
  const pen = { font: "bold 15px system-ui, sans-serif", textAlign: "center", lineJoin: "round" };
  Object.assign(context, pen, { lineWidth: 4, strokeStyle: "#fff", fillStyle: INK.focus });
  for (const { text, item } of centres) {
    context.strokeText(clipped(text, NAME_LENGTH), ...onScreen(view, at, item));
    context.fillText(clipped(text, NAME_LENGTH), ...onScreen(view, at, item));
  }
  context.textAlign = "start";
}

/** `roles` maps the item in focus and its neighbours to their keys in INK, the last on top. */
export function drawNeighbours(context, view, at, focus, roles, mark) {
  context.fillStyle = "#ffffffb8";
  context.fillRect(0, 0, view.width, view.height);
  context.lineWidth = 2;
  for (const [item, role] of roles) {
    context.strokeStyle = context.fillStyle = INK[role];
    context.setLineDash(role === "intruder" ? [4, 3] : []);
    context.beginPath();
    context.moveTo(...onScreen(view, at, focus));
    context.lineTo(...onScreen(view, at, item));
    context.stroke();
    context.beginPath();
    context.arc(...onScreen(view, at, item), role === "focus" ? 6 : 3.5, 0, 2 * Math.PI);
    context.fill();
  }
  const clear = uncrowded([...roles.keys()].reverse(), at, view.scale, mark.size(focus));
  const colourOf = (item) => INK[roles.get(item)];
  return [
    ...drawMarks(context, view, at, clear.slice(1), mark, colourOf),
    ...drawMarks(context, view, at, [focus], { ...mark, frame: mark.frame + 3 }, () => "#ffc400"),
  ];
}
