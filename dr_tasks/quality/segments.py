"""Scores from a sample of queries. Each segment of the bank meets all of them, and is read once for it.

1. Blocks of queries fill their ladders in each map.
2. Segments fill ladders in the data, add up the sums of stress, and pick out the distances of wanted pairs.
3. Blocks of queries join the segments' ladders and compare them with the maps'.
"""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from nearfar.dr_tasks.executor import Executor, Shelf, row_blocks
from nearfar.dr_tasks.neighbours.shuffle import Arrays, bytes_in_row, packed, required, unpacked, within
from nearfar.dr_tasks.quality import ladders, rungs, tally
from nearfar.dr_tasks.quality.ladders import Ladders
from nearfar.dr_tasks.quality.rungs import EMPTY, leading_squares
from nearfar.dr_tasks.spaces.distances import distances
from nearfar.dr_tasks.spaces.samples import stacked
from nearfar.dr_tasks.spaces.space import Space

SEGMENT_ITEMS, MOST_SEGMENTS = 2**16, 64
QUERIES_IN_BLOCK, PANEL_ITEMS = 500, 4096  # their distances are few enough for the allocator to reuse
READ_VALUES = 2**23  # of the bank, at a time


def task_memory(space: Space, queries: int) -> int:
    """Of a segment's task: its ladders, the queries' rows twice while they are joined, and a panel."""
    rung_bytes = ladders.empty_rungs(space.items, 1).keys.nbytes
    return queries * (rung_bytes + 2 * bytes_in_row(space.rows[:1])) + 16 * READ_VALUES


def count_by_segments(
    space: Space,
    maps: Sequence[np.ndarray],
    queries: np.ndarray,
    partners: np.ndarray,
    k: int,
    executor: Executor,
) -> tally.Tally:
    """What `tally.rank_all_pairs` gives, with the curves in place of their counts."""
    executor = executor.for_blocks_of(task_memory(space, len(queries)))
    items, shelf = space.items, executor.shelf("ladders")
    blocks = [(block.start, queries[block]) for block in row_blocks(len(queries), QUERIES_IN_BLOCK)]
    count = min(max(-(-items // SEGMENT_ITEMS), 4), MOST_SEGMENTS)
    segments = row_blocks(items, -(-items // count))  # of one size, so that the workers finish together
    kept = min(tally.NEIGHBOURS, items - 1)
    for m, y in enumerate(maps):  # so that a worker holds one map at a time
        shelf.put(f"coordinates-{m}", {"y": y})
    listed = executor.map(_in_maps, blocks, len(maps), max(k, kept), shelf, resume="map ladders")
    near = np.concatenate([part["near"] for part in listed])  # (queries, maps, the nearest)
    gathering = [(segment.start, within(queries, segment)) for segment in segments]
    list(executor.map(_shelve_queries, gathering, space, shelf, resume="query rows"))

    wanted = np.hstack([partners, near.reshape(len(queries), -1)])
    deltas, sums = np.empty(wanted.shape), np.zeros((len(queries), 1 + 2 * len(maps)))
    counting = (space, [_planar(y[queries]) for y in maps], segments, queries, wanted.astype(np.int32), shelf)
    stretches = [(segment, [y[segment] for y in maps]) for segment in segments]
    for part in executor.map(_in_segment, stretches, *counting, resume="segments"):
        deltas.flat[part["places"]] = part["deltas"]
        sums += part["sums"]
    pairs, near_deltas = deltas[:, : partners.shape[1]], deltas[:, partners.shape[1] :].reshape(near.shape)

    sizes, weights = ladders.grid(items)
    comparing = (segments, np.ascontiguousarray(near_deltas[:, :, :k]), sizes, weights, kept, shelf)
    parts = list(executor.map(_compared, blocks, *comparing, resume="compared"))
    shelf.clear()
    names = ("sums", "chance", "data_neighbours", "data_neighbour_distances")
    total = {name: np.concatenate([part[name] for part in parts]) for name in names}
    total["sums"][:, :, tally.CROSS], total["sums"][:, :, tally.MAP_SQUARES] = sums[:, 1::2], sums[:, 2::2]
    exponent = math.frexp(max(float(pairs.max()), 1e-300))[1]
    return total | {
        "sizes": sizes,
        "curves": np.sum([part["curves"] for part in parts], axis=0) / len(queries),
        "coranking": np.sum([part["coranking"] for part in parts], axis=0).round().astype(np.int64),
        "shepard": np.stack([_shepard(y, queries, partners, pairs, exponent) for y in maps]),
        "exponent": np.array(exponent),
        "neighbours": near[:, :, :kept],
        "neighbour_distances": near_deltas[:, :, :kept],
        "data_squares": sums[:, 0],
        "pairs": pairs,
    }


def _shepard(
    y: np.ndarray, queries: np.ndarray, partners: np.ndarray, deltas: np.ndarray, exponent: int
) -> Any:
    d = np.sqrt(sum((axis[queries, None] - axis[partners]) ** 2 for axis in y.T))
    rows = (deltas * (tally.DATA_BINS / 2.0**exponent)).astype(int)
    cells = rows * tally.MAP_BINS + (d * (tally.MAP_BINS / tally.map_reach(y.T))).astype(int)
    return np.bincount(cells.ravel(), minlength=tally.DATA_BINS * tally.MAP_BINS).reshape(-1, tally.MAP_BINS)


def _in_maps(block: tuple[int, np.ndarray], maps: int, count: int, shelf: Shelf) -> Arrays:
    (first, queries), near = block, []
    askers = ladders.askers_of(queries)
    for m in range(maps):
        y = required(shelf, f"coordinates-{m}")["y"]
        filling, points = ladders.empty_rungs(len(y), len(queries)), _planar(y[queries])
        for panel in row_blocks(len(y), 2 * PANEL_ITEMS):
            run = ladders.run_of(panel, len(y))
            rungs.add_places(points, _planar(y.take(run.items, axis=0)).T.copy(), askers, run, filling)
        found = Ladders.of(len(y), queries, filling)
        shelf.put(f"map-{m}-{first}", {"keys": found.keys})
        near.append(found.nearest(count)[0])
    return {"near": np.stack(near, axis=1)}


def _planar(y: np.ndarray) -> np.ndarray:
    """With at least two axes, which the inner loops take together."""
    return y if y.shape[1] > 1 else np.hstack([np.zeros_like(y), y])


def _shelve_queries(block: tuple[int, np.ndarray], space: Space, shelf: Shelf) -> Arrays:
    start, queries = block
    shelf.put(f"queries-{start}", packed(space.rows[queries]))
    return {}


def _in_segment(
    stretch: tuple[slice, list[np.ndarray]],
    space: Space,
    query_places: list[np.ndarray],
    segments: list[slice],
    queries: np.ndarray,
    wanted: np.ndarray,
    shelf: Shelf,
) -> Arrays:
    """`stretch` is a segment, and its items' coordinates in each map."""
    segment, maps = stretch
    query_rows = stacked([unpacked(required(shelf, f"queries-{one.start}"))["rows"] for one in segments])
    filling, askers = ladders.empty_rungs(space.items, len(queries)), ladders.askers_of(queries)
    sums = np.zeros((len(queries), 1 + 2 * len(maps)))
    places = np.flatnonzero((wanted >= segment.start) & (wanted < segment.stop))
    asking, others, deltas = places // wanted.shape[1], wanted.flat[places], np.empty(len(places))
    size = PANEL_ITEMS if space.is_sparse else min(max(READ_VALUES // space.rows.shape[1], 256), PANEL_ITEMS)
    for start in range(segment.start, segment.stop, size):
        panel = slice(start, min(start + size, segment.stop))
        run = ladders.run_of(panel, space.items)
        rows, column_of = space.rows[panel][run.items - start], np.argsort(run.items)
        axes = [_planar(y[run.items - segment.start]).T.copy() for y in maps]
        here = np.flatnonzero((others >= panel.start) & (others < panel.stop))
        for block in row_blocks(len(queries), QUERIES_IN_BLOCK):
            values = distances(query_rows[block], rows, space.metric)
            rungs.add_distances(values, block.start, askers, run, filling)
            picked = here[slice(*np.searchsorted(asking[here], [block.start, block.stop]))]
            deltas[picked] = values[asking[picked] - block.start, column_of[others[picked] - start]]
            for m, y in enumerate(query_places):
                _add_sums(values, y[block], axes[m], sums[block], m)
    keys = ladders.kept_keys(filling)
    for block in row_blocks(len(queries), QUERIES_IN_BLOCK):
        own = {"keys": keys[block][keys[block] != EMPTY], "sizes": filling.sizes[block]}
        shelf.put(f"data-{segment.start}-{block.start}", own)
    return {"places": places, "deltas": deltas, "sums": sums}


def _compared(
    block: tuple[int, np.ndarray],
    segments: list[slice],
    near_deltas: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    kept: int,
    shelf: Shelf,
) -> Arrays:
    (first, queries), items, maps = block, segments[-1].stop, near_deltas.shape[1]
    filling = ladders.empty_rungs(items, len(queries))
    for segment in segments:
        part = required(shelf, f"data-{segment.start}-{first}")
        rungs.merge(part["keys"], part["sizes"], filling)
    data = Ladders.of(items, queries, filling)
    sums, curves, coranking = np.zeros((len(queries), maps, 5)), [], []
    for m in range(maps):
        y = required(shelf, f"coordinates-{m}")["y"]
        drawn = Ladders(items, queries, required(shelf, f"map-{m}-{first}")["keys"], data.sizes)
        found = ladders.compare(data, drawn, y, near_deltas[first : first + len(queries), m], sizes)
        sums[:, m, tally.AREA] = found["r_nx"] @ weights
        sums[:, m, [tally.INTRUSION, tally.EXTRUSION]] = found["penalties"]
        curves.append([found["r_nx"].sum(axis=0), found["b_nx"].sum(axis=0)])
        coranking.append(found["coranking"])
    neighbours, deltas = data.nearest(kept)
    return {
        "sums": sums,
        "curves": np.array(curves),
        "coranking": np.array(coranking),
        "chance": found["chance"] @ weights,
        "data_neighbours": neighbours,
        "data_neighbour_distances": deltas,
    }


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _add_sums(deltas: np.ndarray, points: np.ndarray, axes: np.ndarray, sums: np.ndarray, m: int) -> None:
    """A row of `sums` is the sum of delta², and then for each map those of delta d and of d²."""
    leading, across, down = np.zeros(axes.shape[1]), axes[-2], axes[-1]
    for i in range(len(points)):
        leading_squares(points[i], axes, leading)
        delta, x, y = deltas[i], points[i, -2], points[i, -1]
        data = cross = own = 0.0
        for j in range(len(delta)):
            square = leading[j] + (across[j] - x) ** 2 + (down[j] - y) ** 2
            data += delta[j] * delta[j]
            cross += delta[j] * np.sqrt(square)
            own += square
        sums[i, 0] += 0.0 if m else data
        sums[i, 1 + 2 * m] += cross
        sums[i, 2 + 2 * m] += own
