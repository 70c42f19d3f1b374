// The viewer's data, from the page itself. An item is an index into the items that the page holds.
// A feed's functions that take `look` read its `map`, `axes`, `aligned` and `colour`.
import { chosenColumn } from "nearfar/colours.js";
import { bytes, textAt } from "nearfar/data.js";
import { blankPoints, boxOf, itemsInside } from "nearfar/points.js";
import { matcher } from "nearfar/search.js";

const WORST = 15;

export function pageFeed(items, maps) {
  const { ids, names, columns, drawn, scored, sprites } = items;
  const sheets = [];
  const labelOf = (item) => (items.labelled ? textAt(columns[0], item) : "");
  const tagOf = (item) => ({ id: ids[item], name: (names ?? ids)[item], label: labelOf(item) });
  let scene = {};

  function locate(look, wanted) {
    const map = maps[look.map];
    const found = blankPoints(wanted.length);
    found.item.set(wanted);
    found.seat.set(wanted);
    if (!map) return found;
    const [across, up] = look.axes;
    const first = across === 0 && up === 1; // the axes that `points` and `turn` are for
    const [values, stride] = first && map.points ? [map.points, 2] : [map.coordinates, map.dims];
    const [a, b, c, d] = first && look.aligned ? map.turn : [1, 0, 0, 1];
    const { shades } = chosenColumn(feed, look);
    found.item.forEach((item, at) => {
      const [u, v] = [values[item * stride + across], values[item * stride + up]];
      [found.x[at], found.y[at], found.shade[at]] = [u * a + v * c, u * b + v * d, shades[item]];
    });
    return found;
  }

  function dots(look) {
    const key = JSON.stringify([look.map, look.axes, look.aligned, look.colour]);
    if (scene.key !== key) scene = { key, points: locate(look, drawn), share: 1 };
    return scene;
  }

  const feed = {
    ...items,
    maps,
    size: ids.length,
    count: drawn.length,
    locatable: Infinity,
    anyAxes: true,
    locate,
    dots,
    candidates: (look) => dots(look).points,
    bounds: (look) => boxOf(dots(look).points),
    /** The item that is this row of the space; -1 if the page does not hold it. */
    itemOf: (row) => items.rows?.indexOf(row) ?? row,
    tags: (wanted) => Array.from(wanted, tagOf),
    values: (wanted, most) =>
      Array.from(wanted, (item) => columns.slice(0, most).map((column) => [column, item])),
    inside: (look, polygon) => itemsInside(polygon, dots(look).points),
    ofShade(look, shade) {
      const { shades } = chosenColumn(feed, look);
      return drawn.filter((item) => shades[item] === shade);
    },
    search(text) {
      if (ids.includes(text)) return [ids.indexOf(text)];
      const search = matcher(text);
      for (const item of drawn) search.offer(item, ids[item], names?.[item], labelOf(item));
      return search.matches();
    },
    sheet(_, number) {
      const url = sprites.sheets[number];
      return (sheets[number] ??= createImageBitmap(new Blob([bytes(url.slice(url.indexOf(",") + 1))])));
    },
    worst({ map }) {
      const { quality } = maps[map];
      const worst = scored.toSorted((one, two) => quality[one] - quality[two]).slice(0, WORST);
      return Array.from(worst, (item) => [item, quality[item]]);
    },
    /** Null for an item whose neighbours the page does not hold. */
    near({ map }, item) {
      const { ties, unsure, quality } = maps[map];
      const row = scored.indexOf(item);
      if (row < 0) return null;
      const real = [...items.neighbours.subarray(row * items.k, (row + 1) * items.k)];
      const gap = (other) => squaredGap(maps[map], item, other);
      const given = nearest(ids.length, gap, item, items.k);
      return {
        real,
        given,
        tied: [...ties.filter((_, at) => at % 2 && ties[at - 1] === item)],
        close: real.filter((other) => gap(other) <= gap(given.at(-1))),
        unsure: unsure.includes(item),
        quality: quality[item],
      };
    },
  };
  return feed;
}

/** In all of the map's dimensions. */
function squaredGap({ coordinates, dims }, one, two) {
  let sum = 0;
  for (let axis = 0; axis < dims; axis++) {
    sum += (coordinates[one * dims + axis] - coordinates[two * dims + axis]) ** 2;
  }
  return sum;
}

/** Nearest first. Ties go to the earlier item, as in the scores. */
function nearest(count, gapTo, item, k) {
  const found = [];
  for (let other = 0; other < count; other++) {
    const gap = gapTo(other);
    if (other === item || gap >= found[k - 1]?.gap) continue;
    found.push({ other, gap });
    found.sort((one, two) => one.gap - two.gap).splice(k);
  }
  return found.map(({ other }) => other);
}
