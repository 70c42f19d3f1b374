// The viewer's data, fetched as it is needed from the files that report/atlas/ writes. An item is a row of
// the space. This has the functions of pagefeed.js, but they give promises.
import { chosenColumn } from "nearfar/colours.js";
import { parse } from "nearfar/data.js";
import { blankPoints, covers, itemsInside, joined, polygonBox } from "nearfar/points.js";
import { matcher } from "nearfar/search.js";

const AT_ONCE = 8; // requests of a walk through many files

/** Keeps the promises that were last asked for. */
function cache(most) {
  const kept = new Map();
  return (key, make) => {
    const found = kept.get(key) ?? make();
    kept.delete(key);
    kept.set(key, found);
    found.catch(() => kept.delete(key));
    if (kept.size > most) kept.delete(kept.keys().next().value);
    return found;
  };
}

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave status ${response.status}.`);
  return response;
}

const unzipped = async (response) =>
  parse(await new Response(response.body.pipeThrough(new DecompressionStream("gzip"))).text());

/** Rows of four-byte fields, each of which reads as an integer or as a float. */
async function records(response) {
  const buffer = await response.arrayBuffer();
  return { ints: new Int32Array(buffer), floats: new Float32Array(buffer) };
}

/** `work` on each, a few at a time. `progress` gets the share done, and may throw to end the walk. */
async function walk(all, work, progress) {
  const found = [];
  for (let at = 0; at < all.length; at += AT_ONCE) {
    found.push(...(await Promise.all(all.slice(at, at + AT_ONCE).map(work))));
    progress?.(found.length / all.length);
  }
  return found;
}

function crc32(text) {
  let sum = -1;
  for (const byte of new TextEncoder().encode(text)) {
    sum ^= byte;
    for (let bit = 0; bit < 8; bit++) sum = (sum >>> 1) ^ (sum & 1 ? 0xedb88320 : 0);
  }
  return ~sum;
}

const upTo = (count) => [...Array(Math.ceil(count)).keys()];
const flat = (lists) => lists.flatMap((list) => [...list]);

export function tileFeed(manifest) {
  const { maps, sizes, block, sprites } = manifest;
  const [files, sheets] = [cache(300), cache(64)];
  let scene = {};

  const urlOf = ({ folder }, pack, name) => `${folder}/${pack}/${name}.bin`;
  const load = (url, decode, kept = files) => kept(url, () => fetched(url).then(decode));
  const packOf = (kind, place) => `${kind}-${Math.floor(place / block)}`;
  /** The file of an item's shard, and the item's row in it. */
  async function shardOf(owner, kind, item, decode, suffix = "") {
    const name = `${kind}-${Math.floor(item / sizes.shard)}${suffix}`;
    return [await load(urlOf(owner, packOf("items", item), name), decode), item % sizes.shard];
  }
  /** `read(file, row)` for each item, with one look at each shard. */
  async function byShard(items, open, read) {
    const wanted = [...items];
    const shards = Map.groupBy(wanted.keys(), (at) => Math.floor(wanted[at] / sizes.shard));
    const found = Array(wanted.length);
    await walk([...shards.values()], async (places) => {
      const file = await open(wanted[places[0]]);
      for (const at of places) found[at] = read(file, wanted[at] % sizes.shard);
    });
    return found;
  }
  const tagsOf = async (item) => (await shardOf(manifest, "tags", item, unzipped))[0];

  /** The shades of the stretch of seats that has this one. */
  function shadesAround(look, seat) {
    const [map, column] = [maps[look.map], chosenColumn(feed, look)];
    const [kind, list] = map.columns.includes(column) ? ["dots", map.columns] : ["looks", manifest.columns];
    const name = `shades-${list.indexOf(column)}-${Math.floor(seat / sizes.stretch)}`;
    const url = urlOf(map, packOf(kind, seat), name);
    return load(url, async (response) => new Uint8Array(await response.arrayBuffer()));
  }

  /** The first seats of a level's tiles that meet a box. */
  async function tilesIn(map, level, [left, bottom, right, top]) {
    const { floats } = await load(urlOf(map, "index", `boxes-${level}`), records);
    const meets = (at) =>
      floats[at] <= right && floats[at + 1] <= top && floats[at + 2] >= left && floats[at + 3] >= bottom;
    return upTo(floats.length / 4)
      .filter((tile) => meets(4 * tile))
      .map((tile) => map.levels[level][0] + tile * sizes.tile);
  }

  async function tileAt(look, start) {
    const url = urlOf(maps[look.map], packOf("dots", start), `dots-${start / sizes.tile}`);
    const [{ ints, floats }, shades] = await Promise.all([load(url, records), shadesAround(look, start)]);
    const found = blankPoints(ints.length / 3);
    for (let at = 0; at < found.item.length; at++) {
      [found.x[at], found.y[at], found.item[at]] = [floats[3 * at], floats[3 * at + 1], ints[3 * at + 2]];
      found.seat[at] = start + at;
    }
    found.shade.set(shades.subarray(start % sizes.stretch).subarray(0, found.item.length));
    return found;
  }
  const pointsOf = async (look, tiles) => joined(await Promise.all(tiles.map((tile) => tileAt(look, tile))));

  const feed = {
    ...manifest,
    size: manifest.items,
    count: manifest.items,
    total: manifest.items,
    locatable: 400, // items that may lie in as many files
    anyAxes: false,
    bounds: (look) => maps[look.map].bounds,
    density: (look) => urlOf(maps[look.map], "index", "density"),
    worst: (look) => maps[look.map].worst,

    /** The finest level of which the box meets few enough tiles. */
    async dots(look, box) {
      const map = maps[look.map];
      let [level, tiles] = [map.levels.length, []];
      while (level > 0) {
        const finer = await tilesIn(map, level - 1, box);
        if (finer.length > sizes.inView) break;
        [level, tiles] = [level - 1, finer];
      }
      const key = JSON.stringify([look.map, look.colour, tiles]);
      const share = map.levels[level][1] / manifest.items;
      if (scene.key === key) return scene;
      return (scene = { key, points: await pointsOf(look, tiles), share, level });
    },

    /** A level so thin that its pictures in the box take few sheets. */
    async candidates(look, box, { points, level }) {
      const map = maps[look.map];
      const inView = points.x.reduce((sum, x, at) => sum + covers(box, x, points.y[at]), 0);
      const fits = ([, items], at) =>
        at >= level && inView * items <= sizes.candidates * map.levels[level][1];
      const thin = map.levels.findIndex(fits);
      return thin === level ? points : pointsOf(look, await tilesIn(map, thin, box));
    },

    async locate(look, items) {
      const open = async (item) => (await shardOf(maps[look.map], "places", item, records))[0];
      const read = ({ ints, floats }, row) => [floats[3 * row], floats[3 * row + 1], ints[3 * row + 2]];
      const found = blankPoints(items.length);
      found.item.set(items);
      const shade = async ([x, y, seat], at) => {
        [found.x[at], found.y[at], found.seat[at]] = [x, y, seat];
        found.shade[at] = (await shadesAround(look, seat))[seat % sizes.stretch];
      };
      await Promise.all((await byShard(items, open, read)).map(shade));
      return found;
    },

    sheet({ map }, number) {
      const url = urlOf(maps[map], packOf("looks", number * sprites.across ** 2), `sheet-${number}`);
      return load(url, async (response) => createImageBitmap(await response.blob()), sheets);
    },

    tags: (items) =>
      byShard(items, tagsOf, ({ ids, names, labels }, row) => ({
        id: ids[row],
        name: (names ?? ids)[row],
        label: labels?.[row] ?? "",
      })),

    values(items, most = Infinity) {
      const groups = upTo(Math.min(most, manifest.columns.length) / sizes.columns);
      const group = async (item, at) => (await shardOf(manifest, "values", item, unzipped, `-${at}`))[0];
      const open = async (item) => (await Promise.all(groups.map((at) => group(item, at)))).flat();
      return byShard(items, open, (columns, row) => columns.slice(0, most).map((column) => [column, row]));
    },

    async near(look, item) {
      const [{ ints, floats }, row] = await shardOf(maps[look.map], "near", item, records);
      const width = ints.length / Math.min(sizes.shard, manifest.items - (item - row));
      const [, tied, close, unsure, ...lists] = ints.subarray(row * width, (row + 1) * width);
      const [real, given] = [lists.slice(0, lists.length / 2), lists.slice(lists.length / 2)];
      const chosen = (others, bits) => others.filter((_, at) => bits & (1 << at));
      const quality = floats[row * width];
      return { real, given, tied: chosen(given, tied), close: chosen(real, close), unsure, quality };
    },

    async inside(look, polygon, progress) {
      const tiles = await tilesIn(maps[look.map], 0, polygonBox(polygon));
      return flat(
        await walk(tiles, async (tile) => itemsInside(polygon, await tileAt(look, tile)), progress),
      );
    },

    async ofShade(look, wanted, progress) {
      const members = async (tile) => {
        const start = tile * sizes.tile;
        if (!(await shadesAround(look, start)).includes(wanted)) return [];
        const { item, shade } = await tileAt(look, start);
        return item.filter((_, at) => shade[at] === wanted);
      };
      return flat(await walk(upTo(manifest.items / sizes.tile), members, progress));
    },

    /** An id is found through the index. Any other text takes a walk through all names. */
    async search(text, progress) {
      const hash = crc32(text);
      const { ints } = await load(
        urlOf(manifest, "index", `ids-${(hash >>> 0) % manifest.buckets}`),
        records,
      );
      const alike = ints.filter((_, at) => at % 2 && ints[at - 1] === hash);
      const exact = (await feed.tags(alike)).findIndex(({ id }) => id === text);
      if (exact >= 0) return [alike[exact]];
      const search = matcher(text);
      const offer = async (shard) => {
        const { ids, names, labels } = await tagsOf(shard * sizes.shard);
        ids.forEach((id, row) => search.offer(shard * sizes.shard + row, id, names?.[row], labels?.[row]));
      };
      await walk(upTo(manifest.items / sizes.shard), offer, progress);
      return search.matches();
    },
  };
  return feed;
}
