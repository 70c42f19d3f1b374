// Taps and lassos, by mouse, pen or finger.
import { pointer } from "nearfar/dom.js";

const STILL = 8; // pixels that a tap may move

/**
 * `wanted(event)` says whether a drag is a lasso. `trace(polygon)` shows it on its way, or null when it ends,
 * and `finish(polygon, adding)` takes it. `tap(position)` takes a press that does not move. A second finger
 * ends both.
 */
export function watchPointer(node, { wanted, trace, finish, tap }) {
  let press = null;
  const end = () => {
    if (press?.lasso && press.moved) trace(null);
    press = null;
  };
  node.addEventListener("pointerdown", (event) => {
    end();
    if (event.button || !event.isPrimary) return;
    press = { polygon: [pointer(event, node)], lasso: wanted(event), adding: event.shiftKey, moved: false };
    if (press.lasso) node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => {
    if (!press) return;
    const [[x, y], now] = [press.polygon[0], pointer(event, node)];
    press.moved ||= Math.hypot(now[0] - x, now[1] - y) > STILL;
    if (!press.lasso) return;
    press.polygon.push(now);
    if (press.moved) trace(press.polygon);
  });
  node.addEventListener("pointerup", (event) => {
    if (press && !press.moved) tap(press.polygon[0]);
    else if (press?.lasso) finish(press.polygon, press.adding || event.shiftKey);
    end();
  });
  node.addEventListener("pointercancel", end);
}

/** Show a polygon in an SVG <polygon>, or none. */
export const tracer = (outline) => (polygon) => outline.setAttribute("points", (polygon ?? []).join(" "));
