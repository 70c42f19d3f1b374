// What the atlas shows in a view, gathered from a feed. Drawing it then waits for nothing.
import { chosenColumn, FADED, stylesOf } from "nearfar/colours.js";
import { shortened } from "nearfar/names.js";
import { rolesAround } from "nearfar/neighbours.js";
import { classCentres, NAME_LENGTH, nameWidth, uncrowded } from "nearfar/overlay.js";
import { boxInView, covers, filtered, joined, pointAt } from "nearfar/points.js";
import { faces, tileSize } from "nearfar/thumbnails.js";

const MARGIN = 60; // pixels round the view, so that a small pan finds marks ready
const LOCATED_MARKS = 60; // of a scattered selection, each of which may take a file of its own

/** Up to so many of the items, evenly spread. */
export const someOf = (items, most) =>
  items.filter((_, at) => at % Math.max(1, Math.ceil(items.length / most)) === 0);

const listed = (points) => Array.from(points.item, (_, at) => pointAt(points, at));

/** The dots of a drawing: with a selection, it lies in colour over the faded rest. */
export function layersOf(points, chosen, styles, size) {
  if (!chosen) return [{ points, styles, size }];
  const few = Math.min(Math.max(90 / Math.sqrt(chosen.item.length), size), Math.max(size, 6));
  return [
    { points, styles: FADED, size },
    { points: chosen, styles, size: few },
  ];
}

export async function edgesOf(feed, look) {
  return feed.links && { points: await feed.locate(look, feed.links.ends), opacity: feed.links.opacity };
}

/** Remembers its last result, for as long as the keys are the very same. */
function remembering() {
  let last = { keys: [] };
  return (keys, make) => {
    if (keys.some((key, at) => key !== last.keys[at])) {
      last = { keys, value: Promise.resolve(make()) };
      last.value.catch(() => (last = { keys: [] }));
    }
    return last.value;
  };
}

export function sceneMaker(feed) {
  const [masks, places, drawings, edgeLists, surroundings, remarks] = Array.from({ length: 6 }, remembering);

  /** The selection among the dots, and some of it wherever it is, since the dots may be a thin sample. */
  async function selected(look, where) {
    const mask = await masks([look.selection], () => {
      const found = new Uint8Array(feed.size);
      for (const item of look.selection) found[item] = 1;
      return found;
    });
    const some = () => feed.locate(look, someOf(look.selection, feed.locatable));
    const located = await places([look.selection, where], some);
    return { located, among: (points) => filtered(points, (at) => mask[points.item[at]]) };
  }

  /** The scene's dots. `look` is a copy of the state. */
  async function dots(look, view) {
    const box = boxInView(view, MARGIN);
    const where = JSON.stringify([look.map, look.axes, look.aligned, look.colour]);
    const found = await feed.dots(look, box);
    const { points } = found;
    const column = chosenColumn(feed, look);
    const selection = look.selection.length ? await selected(look, where) : null;
    const whole = look.selection.length <= feed.locatable;
    const layers = await drawings([found, look.selection], () => {
      const chosen = selection && joined([selection.located, ...(whole ? [] : [selection.among(points)])]);
      return layersOf(points, chosen, stylesOf(column), 1);
    });
    const inView = points.x.reduce((sum, x, at) => sum + covers(box, x, points.y[at]), 0);
    const size = Math.min(Math.max(Math.sqrt((view.width * view.height) / inView) / 2.8, 1.6), 9);
    layersOf(points, layers[1]?.points, [], size).forEach((sized, at) => (layers[at].size = sized.size));
    const edges = await edgeLists([where], () => edgesOf(feed, look));
    return { ...found, where, box, column, selection, whole, layers, edges };
  }

  /** Give marks their pictures, or else their names. */
  async function dressed(look, marks, side) {
    const seats = marks.map(({ seat }) => seat);
    if (side) {
      const [size, found] = [tileSize(feed.sprites, side), await faces(feed, look, seats)];
      return marks.map((mark, at) => ({ ...mark, size, face: found[at] }));
    }
    const names = (await feed.tags(marks.map(({ item }) => item))).map(({ name }) => name);
    return shortened(names, NAME_LENGTH).map((text, at) => ({
      ...marks[at],
      size: [nameWidth(text), 16],
      text,
    }));
  }

  async function marksOf(look, view, scene, earlier, side) {
    const { box, selection, whole } = scene;
    let candidates = await feed.candidates(look, box, scene);
    if (selection) {
      const { located } = selection;
      const seen = filtered(located, (at) => covers(box, located.x[at], located.y[at]));
      const most = feed.locatable < Infinity ? LOCATED_MARKS : Infinity;
      const cheap = whole && seen.item.length <= most ? [] : [selection.among(candidates)];
      candidates = joined([...cheap, filtered(seen, (at) => at < (whole ? most : 0))]);
    }
    const pick = (room) => uncrowded(candidates, view, box, room, earlier);
    if (side) return dressed(look, pick(tileSize(feed.sprites, side).map((length) => length + 7)), side);
    const probe = await dressed(look, pick([200, 120]));
    const widest = Math.max(20, ...probe.map(({ size }) => size[0]));
    // Among many items, names must leave the dots in view.
    const many = (look.selection.length || feed.count) > 100;
    return dressed(look, pick(many ? [widest + 44, 52] : [widest + 2, 19]));
  }

  /** The item in focus, last, and its neighbours, each with its role. */
  async function around(look, side) {
    const roles = rolesAround(look.focus, await feed.near(look, look.focus));
    const marks = await dressed(look, listed(await feed.locate(look, [...roles.keys()])), side);
    return marks.map((mark) => ({ ...mark, role: roles.get(mark.item) }));
  }

  async function remarksOf(look) {
    const all = feed.maps[look.map].marks.filter(({ layer }) => look.layers.includes(layer));
    const ends = listed(
      await feed.locate(
        look,
        all.flatMap(({ items }) => items),
      ),
    );
    return all.map(({ text, items }) => ({ text, ends: ends.splice(0, items.length) }));
  }

  /** What lies over the dots. `earlier` are the marks that were shown, which stay if they can. */
  async function overlay(look, view, scene, earlier) {
    const usual = view.width < 600 ? 22 : Math.max(feed.sprites?.width, feed.sprites?.height) > 32 ? 32 : 26;
    const side = feed.sprites ? usual * (feed.count < 300 ? 1.4 : 1) * look.enlarged : 0;
    const marked = ["pictures", "names"].includes(look.show);
    const [marks, focus, notes] = await Promise.all([
      marked ? marksOf(look, view, scene, earlier, look.show === "pictures" ? side : 0) : [],
      look.focus === null
        ? []
        : surroundings([look.focus, scene.where, side], () => around(look, side * 1.3)),
      remarks([scene.where, look.layers], () => remarksOf(look)),
    ]);
    const classes = look.show === "classes" && scene.column.levels ? classCentres(scene) : [];
    return { marks, focus, notes, classes };
  }

  return { dots, overlay };
}
