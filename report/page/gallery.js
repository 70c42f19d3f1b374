// All maps side by side. Browsers allow few WebGL contexts, so these are plain canvases.
import { chosenColumn, stylesOf } from "nearfar/colours.js";
import { parts, whenSeen } from "nearfar/dom.js";
import { drawFlat } from "nearfar/dots.js";
import { tracer, watchPointer } from "nearfar/lasso.js";
import { boxOf, framing, onMap, onScreen } from "nearfar/points.js";
import { edgesOf, layersOf } from "nearfar/scene.js";

export function mountGallery(root, feed, state, choose) {
  const { aligned, atlas } = parts(root);
  aligned.onchange = () => state.set({ aligned: aligned.checked });
  root.querySelectorAll(".gallery figure").forEach((figure, map) => {
    const [canvas, ring] = ["canvas", ".ring"].map((selector) => figure.querySelector(selector));
    const look = () => ({ ...state, map, axes: [0, 1] });
    let view;
    const encircle = () => {
      ring.hidden = state.focus === null || !view;
      if (ring.hidden) return;
      const { x, y } = feed.locate(look(), [state.focus]);
      const [across, down] = onScreen(view, x[0], y[0]);
      ring.style.translate = `${across}px ${down}px`;
    };
    const redraw = whenSeen(canvas, async () => {
      const points = feed.locate(look(), feed.drawn);
      const chosen = state.selection.length ? feed.locate(look(), state.selection) : null;
      const size = Math.min(Math.max(canvas.clientWidth / 2.25 / Math.sqrt(feed.count), 0.9), 8);
      const layers = layersOf(points, chosen, stylesOf(chosenColumn(feed, look())), size);
      view = framing(boxOf(points), canvas.clientWidth, canvas.clientHeight, 10);
      drawFlat(canvas, view, { layers, edges: await edgesOf(feed, look()) });
      encircle();
    });
    state.watch(["colour", "selection", "aligned"], redraw);
    state.watch(["focus"], encircle);
    new ResizeObserver(redraw).observe(canvas);
    figure.querySelector("button").onclick = () => {
      state.set({ map, axes: [0, 1] });
      atlas.scrollIntoView();
    };
    watchPointer(canvas, {
      wanted: () => true,
      trace: tracer(figure.querySelector("polygon")),
      tap() {},
      finish(corners, adding) {
        const polygon = corners.map((corner) => onMap(view, corner));
        choose(() => feed.inside(look(), polygon), adding);
      },
    });
  });
}
