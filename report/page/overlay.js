// What the atlas draws over its dots: pictures or names that do not overlap, and an item's neighbours.
// A mark is a point with a `size`, and a `face` or a `text`.
import { shortened } from "nearfar/names.js";
import { covers, onScreen, pointAt } from "nearfar/points.js";
import { drawFace } from "nearfar/thumbnails.js";

export const NAME_LENGTH = 24;
const INK = { focus: "#16202e", kept: "#16202e", torn: "#0072b2", intruder: "#d55e00" };
const FONT = "12px system-ui, sans-serif";
const NAME_LIFT = 14; // pixels, which leave its dot in view
const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: FONT });

export const nameWidth = (text) => ruler.measureText(text).width + 8;

/** Points in a box that keep clear of each other, in their order, but the items of `earlier` marks first. */
export function uncrowded(points, view, box, [width, height], earlier) {
  const [across, up] = [view.scale / width, view.scale / height];
  const stride = Math.ceil((box[2] - box[0]) * across) + 3;
  const taken = Array(stride * (Math.ceil((box[3] - box[1]) * up) + 3));
  const around = [0, -1, 1, -stride, stride, -stride - 1, -stride + 1, stride - 1, stride + 1];
  const [found, shown] = [[], new Set(earlier.map(({ item }) => item))];
  for (const again of [true, false]) {
    points.item.forEach((item, at) => {
      if (!covers(box, points.x[at], points.y[at]) || shown.has(item) !== again) return;
      const u = (points.x[at] - box[0]) * across + 1;
      const v = (points.y[at] - box[1]) * up + 1;
      const cell = Math.floor(v) * stride + Math.floor(u);
      const near = (other) => other && Math.abs(other[0] - u) < 1 && Math.abs(other[1] - v) < 1;
      if (around.some((step) => near(taken[cell + step]))) return;
      taken[cell] = [u, v];
      found.push(pointAt(points, at));
    });
  }
  return found;
}

function boxOfMark(view, { item, x, y, size: [width, height], face }) {
  const [across, down] = onScreen(view, x, y);
  const [left, top] = [across - width / 2, down - height / 2 - (face ? 0 : NAME_LIFT)].map(Math.round);
  return { item, left, top, width, height };
}

/** Gives the box that it covers. */
function drawMark(context, view, mark, colour, frame = mark.face ? 2 : 1) {
  const box = boxOfMark(view, mark);
  const { left, top, width, height } = box;
  context.fillStyle = colour;
  context.fillRect(left - frame, top - frame, width + 2 * frame, height + 2 * frame);
  if (mark.face) drawFace(context, mark.face, left, top, width, height);
  else {
    context.fillStyle = "#fff";
    context.fillRect(left, top, width, height);
    Object.assign(context, { fillStyle: INK.focus, font: FONT, textAlign: "start" });
    context.fillText(mark.text, left + 4, top + 12);
  }
  return box;
}

/** Each listed class's name, on its member in view that is nearest to their median. */
export function classCentres({ points: { x, y, shade }, column: { levels }, box }) {
  const members = levels.map(() => []);
  shade.forEach((own, at) => covers(box, x[at], y[at]) && members[own]?.push(at));
  return shortened(levels, NAME_LENGTH).flatMap((text, own) => {
    const group = members[own];
    if (!group.length) return [];
    const [u, v] = [x, y].map((axis) => Float32Array.from(group, (at) => axis[at]).sort()[group.length >> 1]);
    const gap = (at) => Math.hypot(x[at] - u, y[at] - v);
    const middle = group.reduce((best, at) => (gap(at) < gap(best) ? at : best));
    return { text, x: x[middle], y: y[middle] };
  });
}

function drawWords(context, text, [x, y], font, colour) {
  context.setLineDash([]);
  Object.assign(context, { font, textAlign: "center", lineJoin: "round", lineWidth: 4 });
  Object.assign(context, { strokeStyle: "#fff", fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawLine(context, from, to, colour, dashed) {
  Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
  context.setLineDash(dashed ? [4, 3] : []);
  context.beginPath();
  context.moveTo(...from);
  context.lineTo(...to);
  context.stroke();
}

/** A finding: a ring round one item, or a dashed line between two. */
function drawNote(context, view, { text, ends }) {
  const [from, to = from] = ends.map(({ x, y }) => onScreen(view, x, y));
  drawLine(context, from, to, INK.intruder, true);
  context.setLineDash([]);
  for (const end of new Set([from, to])) {
    context.beginPath();
    context.arc(...end, to === from ? 8 : 4, 0, 2 * Math.PI);
    context.stroke();
  }
  drawWords(context, text, [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2 - 12], `bold ${FONT}`, INK.intruder);
}

/** The last mark is the item in focus. Gives the boxes of those that had room. */
function drawNeighbours(context, view, marks) {
  const place = ({ x, y }) => onScreen(view, x, y);
  const focus = marks.at(-1);
  context.fillStyle = "#ffffffb8";
  context.fillRect(0, 0, view.width, view.height);
  for (const mark of marks) {
    drawLine(context, place(focus), place(mark), INK[mark.role], mark.role === "intruder");
    context.fillStyle = INK[mark.role];
    context.beginPath();
    context.arc(...place(mark), mark === focus ? 6 : 3.5, 0, 2 * Math.PI);
    context.fill();
  }
  const boxes = [boxOfMark(view, focus)];
  for (const mark of marks.toReversed()) {
    const { left, top, width, height } = boxOfMark(view, mark);
    const meets = (other) =>
      left < other.left + other.width && other.left < left + width && Math.abs(other.top - top) < height;
    if (!boxes.some(meets)) boxes.unshift(drawMark(context, view, mark, INK[mark.role]));
  }
  drawMark(context, view, focus, "#ffc400", 5);
  return boxes;
}

/** Gives the boxes of the marks, the topmost last. */
export function drawOverlay(context, view, { marks, classes, notes, focus }, styles) {
  const boxes = marks.map((mark) => drawMark(context, view, mark, styles[mark.shade].colour));
  for (const { text, x, y } of classes) {
    drawWords(context, text, onScreen(view, x, y), "bold 15px system-ui, sans-serif", INK.focus);
  }
  for (const note of notes) drawNote(context, view, note);
  return focus.length ? [...boxes, ...drawNeighbours(context, view, focus)] : boxes;
}
