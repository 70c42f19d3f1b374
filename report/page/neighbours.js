// The part that each of an item's neighbours plays in a map.

/**
 * From each neighbour to its role: kept, torn away by the map, or an intruder. The item itself comes last.
 * A tie is no fault: not `tied` with the last true neighbour, nor as `close` as the last one in the map.
 */
export function rolesAround(item, near) {
  const { real = [], given = [], tied = [], close = [] } = near ?? {};
  const strangers = given.filter((other) => !real.includes(other));
  const kept = (other) => given.includes(other) || close.includes(other);
  return new Map([
    ...strangers.filter((other) => !tied.includes(other)).map((other) => [other, "intruder"]),
    ...reached(item, real).map((other) => [other, kept(other) ? "kept" : "torn"]),
    ...strangers.filter((other) => tied.includes(other)).map((other) => [other, "kept"]),
    [item, "focus"],
  ]);
}

/** In a graph's list, the item itself stands in for each node that no path reaches. */
const reached = (item, real) => real.filter((other) => other !== item);

export function keptInWords(mapName, item, near, roles) {
  const k = reached(item, near.real).length;
  if (!k) return "No path leads from it to another item, so it has no true neighbours.";
  const kept = [...roles].filter(([, role]) => role === "kept").map(([other]) => other);
  const tied = kept.filter((other) => !near.real.includes(other)).length;
  const ties = tied ? `, counting ${tied} exactly as near as the last of those` : "";
  const intruded = [...roles.values()].includes("intruder");
  return [
    k < near.real.length && `Paths lead from it to only ${k} other item${k > 1 ? "s" : ""}.`,
    `${mapName} keeps ${Math.min(kept.length, k)} of its ${k} nearest neighbours${ties}.`,
    near.unsure &&
      intruded &&
      "Many items are equally near it, and some of the false ones may be among them.",
    !Number.isNaN(near.quality) && `Its own R_NX area is ${near.quality.toFixed(2)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
