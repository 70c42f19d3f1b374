// One map, large: density far out, then dots, then pictures or names as there is room.
import { mountCamera } from "nearfar/camera.js";
import { stylesOf } from "nearfar/colours.js";
import { blank, count, parts, pointer, whenSeen } from "nearfar/dom.js";
import { dotPainter } from "nearfar/dots.js";
import { tracer, watchPointer } from "nearfar/lasso.js";
import { drawOverlay } from "nearfar/overlay.js";
import { boxOf, framing, onMap, onScreen } from "nearfar/points.js";
import { sceneMaker, someOf } from "nearfar/scene.js";
import { latest, oneAtATime } from "nearfar/work.js";

const REACH = 16; // pixels from a dot within which the pointer means it
const WHILE_MOVING = 200; // milliseconds between two gatherings of the scene
const CLOSE = 150; // items in view, if they were evenly spread, when the view goes to one
const DENSITY_SIDE = 512; // pixels, as in the style sheet
const BARE = { marks: [], classes: [], notes: [], focus: [] };

export function mountStage(root, feed, state, choose) {
  const page = parts(root);
  const { plot, hint, density } = page;
  const maker = sceneMaker(feed);
  let view, whole, scene, paintDots, frame;
  let [over, boxes] = [BARE, []];

  function paint() {
    cancelAnimationFrame(frame);
    frame = 0;
    if (!scene) return;
    paintDots(view, scene);
    placeDensity(density, view, scene);
    boxes = drawOverlay(blank(page.marks, view.width, view.height), view, over, stylesOf(scene.column));
    // As Plotly's charts do, the node tells what it shows.
    plot.shown = { view, points: scene.points, share: scene.share, boxes };
  }

  const gather = oneAtATime(root, async () => {
    if (!view) return;
    const [look, seen] = [{ ...state }, view];
    const next = await maker.dots(look, seen);
    if (next.where !== scene?.where) over = BARE;
    scene = { ...next, bounds: feed.density && feed.bounds(look), density: feed.density?.(look) };
    page.thinned.textContent = next.share < 1 ? thinned(next.share) : "";
    frame ||= requestAnimationFrame(paint); // the dots need not wait for the pictures
    over = await maker.overlay(look, seen, next, over.marks);
    paint();
    state.set({ view });
  });

  const lassoing = (event) => event.shiftKey || page.drag.value === "lasso";
  const camera = mountCamera(plot, lassoing, (next) => {
    view = next;
    hint.hidden = true;
    frame ||= requestAnimationFrame(paint);
    gather(WHILE_MOVING);
  });
  const framed = (box, margin) => framing(box, plot.clientWidth, plot.clientHeight, margin, view?.scale);
  function go(next) {
    gather(); // before the camera asks for it, with a pause
    camera.look(next);
  }

  function reframe() {
    if (!paintDots) return;
    whole = framing(feed.bounds(state), plot.clientWidth, plot.clientHeight, 32);
    camera.limit(whole);
    scene = null;
    go(whole);
  }

  const aim = latest(root, async (check) => {
    if (!view || !state.aim) return;
    const { item, items, view: given } = state.aim;
    if (given) return go({ ...given, scale: given.zoom * whole.scale });
    const points = await feed.locate({ ...state }, items ? someOf(items, feed.locatable) : [item]);
    check();
    const close = Math.max(view.scale, whole.scale * Math.sqrt(feed.count / CLOSE));
    go(items ? framed(boxOf(points), 60) : { x: points.x[0], y: points.y[0], scale: close });
  });

  function itemAt([x, y]) {
    const under = ({ left, top, width, height }) =>
      x >= left && x <= left + width && y >= top && y <= top + height;
    let [nearest, least] = [boxes.findLast(under)?.item ?? null, REACH / view.scale];
    if (nearest !== null) return nearest;
    const [u, v] = onMap(view, [x, y]);
    for (const { points } of scene?.layers ?? []) {
      for (let at = 0; at < points.item.length; at++) {
        const gap = Math.abs(points.x[at] - u) + Math.abs(points.y[at] - v);
        if (gap < least) [nearest, least] = [points.item[at], gap];
      }
    }
    return nearest;
  }

  const hover = latest(root, async (check, item) => {
    hint.hidden = true;
    if (item === null) return;
    const [seen, [{ id, name, label }]] = [view, await feed.tags([item])];
    check();
    hint.textContent = [...new Set([id, label, name])].filter(Boolean).join(" · ");
    hint.hidden = view !== seen;
  });
  plot.onpointermove = (event) => hover(view && !event.buttons ? itemAt(pointer(event, plot)) : null);
  plot.onpointerleave = () => hover(null);

  watchPointer(plot, {
    wanted: lassoing,
    trace: tracer(page.outline),
    tap: (position) => view && state.set({ focus: itemAt(position) }),
    finish(corners, adding) {
      const [look, polygon] = [{ ...state }, corners.map((corner) => onMap(view, corner))];
      choose((progress) => feed.inside(look, polygon, progress), adding);
    },
  });
  page.zoomIn.onclick = () => go({ ...view, scale: view.scale * 2 });
  page.zoomOut.onclick = () => go({ ...view, scale: view.scale / 2 });
  page.zoomAll.onclick = () => go(whole);

  /** A new size keeps the centre, and the zoom relative to the whole map. */
  function resize() {
    if (!view || !plot.clientWidth || (plot.clientWidth === view.width && plot.clientHeight === view.height))
      return;
    const zoom = view.scale / whole.scale;
    whole = framing(feed.bounds(state), plot.clientWidth, plot.clientHeight, 32);
    camera.limit(whole);
    go({ ...view, scale: zoom * whole.scale });
  }

  state.watch(["map", "axes", "aligned"], () => {
    state.aim = null;
    reframe();
  });
  state.watch(["colour", "selection", "focus", "show", "enlarged", "layers"], () => gather());
  state.watch(["aim"], aim);
  new ResizeObserver(resize).observe(plot);
  whenSeen(plot, () => {
    paintDots = dotPainter(page.dots);
    reframe();
    aim();
  })();
  return () => view && { x: view.x, y: view.y, zoom: view.scale / whole.scale };
}

const thinned = (share) =>
  `The grey shows all items; one in ${count(Math.round(1 / share))} is a dot. Zoom in for all.`;

/** The image of all items lies under the dots for as long as they are a sample. */
function placeDensity(image, view, { share, bounds, density, selection }) {
  image.hidden = share === 1;
  if (image.hidden) return;
  image.style.opacity = selection ? 0.3 : 1;
  if (image.getAttribute("src") !== density) image.src = density;
  const [left, top] = onScreen(view, bounds[0], bounds[3]);
  const [right, bottom] = onScreen(view, bounds[2], bounds[1]);
  image.style.transform = `matrix(${(right - left) / DENSITY_SIDE}, 0, 0, ${(bottom - top) / DENSITY_SIDE}, ${left}, ${top})`;
}
