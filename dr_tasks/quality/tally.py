"""The pass over all pairs: rank a block of items against the bank, in the data and in every map.

A block gives whole-number counts and sums for each item, so the totals are the same however the
items are cut into blocks.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.numerics.ordering import index_bits, pack, sort_keys
from nearfar.dr_tasks.quality.curves import pair_worth, rank_edges
from nearfar.dr_tasks.spaces.space import Space

NEIGHBOURS = 15  # kept for each item
DATA_BINS, MAP_BINS = 128, 80  # of the Shepard histogram
TASKS = 48  # at least, for a large space; each returns arrays as long as the space
# The columns of an item's sums.
AREA, INTRUSION, EXTRUSION, CROSS, MAP_SQUARES = range(5)

Tally = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scoring:
    space: Space
    maps: tuple[np.ndarray, ...]  # each (dims, items)
    k: int  # of trustworthiness and continuity
    block_bytes: int


def map_reach(axes: np.ndarray) -> float:
    """No distance in the map reaches this."""
    return 1.0001 * float(np.linalg.norm([np.ptp(axis) for axis in axes])) or 1.0


def rank_all_pairs(
    space: Space,
    maps: Sequence[np.ndarray],
    queries: np.ndarray,
    partners: np.ndarray,
    k: int,
    executor: Executor,
) -> Tally:
    scoring = Scoring(space, tuple(np.ascontiguousarray(y.T) for y in maps), k, executor.block_bytes)
    size = space.blocks(executor.block_bytes * 3 // 4, len(queries))[0].stop
    size *= max(1, len(queries) // (size * max(TASKS, 4 * executor.cores)))
    blocks = [(queries[span], partners[span]) for span in row_blocks(len(queries), size)]
    return combine(executor.map(_tally_items, blocks, scoring, resume="ranks"))


def _tally_items(block: tuple[np.ndarray, np.ndarray], scoring: Scoring) -> Tally:
    """`block` is the query items and, for each, the partners whose distance is wanted."""
    queries, partners = block
    parts = scoring.space.blocks(scoring.block_bytes * 3 // 4, len(queries))
    return combine(_tally(queries[part], partners[part], scoring) for part in parts)


def combine(tallies: Iterable[Tally]) -> Tally:
    """Counts are added as they come; what belongs to an item is joined in order."""
    total: Tally = {}
    by_item: dict[str, list[np.ndarray]] = {}
    for tally in tallies:
        for name in tally.keys() - {"counts", "coranking", "shepard", "exponent"}:
            by_item.setdefault(name, []).append(tally[name])
        exponent = max(tally["exponent"], total.get("exponent", tally["exponent"]))
        for name in ("counts", "coranking"):
            total[name] = total.get(name, 0) + tally[name].astype(np.int64)
        total["shepard"] = sum(_widened(part, int(exponent)) for part in (total, tally) if "shepard" in part)  # type: ignore[assignment]
        total["exponent"] = exponent
    return total | {name: np.concatenate(parts) for name, parts in by_item.items()}


def _widened(tally: Tally, exponent: int) -> np.ndarray:
    """A block bins data distances up to a power of two, so that its bins nest in any wider ones."""
    found = np.zeros(tally["shepard"].shape, np.int64)
    factor = min(2 ** (exponent - int(tally["exponent"])), DATA_BINS)
    found[:, : DATA_BINS // factor] = tally["shepard"].reshape(len(found), -1, factor, MAP_BINS).sum(axis=2)
    return found


def _tally(queries: np.ndarray, partners: np.ndarray, scoring: Scoring) -> Tally:
    space, count, maps = scoring.space, len(queries), len(scoring.maps)
    items, bits, kept = space.items, index_bits(space.items), min(NEIGHBOURS, space.items - 1)
    deltas = space.distances(queries)
    unknown = np.zeros((count, 0), bool) if space.weights is None else space.weights[queries] == 0
    exponent = math.frexp(max(float(deltas.max()), 1e-300))[1]
    edges = rank_edges(items)
    rank_bin = np.maximum(np.searchsorted(edges, np.arange(items), "right") - 1, 0).astype(np.uint8)
    worth, constant = pair_worth(items)
    worth, reaches = worth.astype(np.float32), [map_reach(axes) for axes in scoring.maps]

    sums, data_sums = np.zeros((maps, count, 5)), np.zeros((count, 2))
    neighbours = np.empty((maps + 1, count, kept), np.int32)
    counts, level = np.zeros((maps, 2 * items), np.int32), np.zeros((maps, items), np.int32)
    coranking = np.zeros((maps, len(edges) - 1, len(edges) - 1), np.int64)
    shepard = np.zeros((maps, DATA_BINS * MAP_BINS), np.int64)
    # A few rows at a time, so that their keys and ranks stay in the processor's cache.
    strip = max(1, min(count, 2**15 // items))
    keys, ranks = np.empty((strip, items), np.uint64), np.empty((strip, items), np.uint32)
    bins = np.empty((strip, items), np.uint16)
    for rows in row_blocks(count, strip):
        own, delta, skip, now = queries[rows], deltas[rows], unknown[rows], keys[: rows.stop - rows.start]
        _data_keys(delta, own, bits, DATA_BINS / 2.0**exponent, now, bins)
        sort_keys(now, bits)
        _data_ranks(now, delta, own, skip, bits, worth, ranks, neighbours[maps, rows], data_sums[rows])
        for m, axes in enumerate(scoring.maps):
            _map_keys(
                axes, delta, own, skip, bins, bits, MAP_BINS / reaches[m], now, shepard[m], sums[m, rows]
            )
            sort_keys(now, bits)
            _compare_ranks(
                now, ranks, bits, scoring.k, worth, rank_bin, edges,
                counts[m], level[m], coranking[m], neighbours[m, rows], sums[m, rows],
            )  # fmt: skip
    sums[:, :, AREA] -= constant
    pairs = np.take_along_axis(deltas, partners, axis=1)
    if unknown.size:
        pairs[np.take_along_axis(unknown, partners, axis=1)] = np.nan
    return {
        "counts": np.stack([counts[:, 0::2] - level, level, counts[:, 1::2]], axis=2),
        "coranking": coranking.transpose(0, 2, 1),
        "shepard": shepard.reshape(maps, DATA_BINS, MAP_BINS),
        "exponent": np.array(exponent),
        "sums": sums.transpose(1, 0, 2),
        "neighbours": neighbours[:maps].transpose(1, 0, 2),
        "data_neighbours": neighbours[maps],
        "neighbour_distances": np.take_along_axis(deltas[None], neighbours[:maps], axis=2).transpose(1, 0, 2),
        "data_neighbour_distances": np.take_along_axis(deltas, neighbours[maps], axis=1),
        "data_squares": data_sums[:, 0],
        "chance": data_sums[:, 1] - constant,
        "pairs": pairs,
    }


@numba.njit(nogil=True, cache=True)
def _data_keys(
    delta: np.ndarray, own: np.ndarray, bits: int, per_bin: float, keys: np.ndarray, bins: np.ndarray
) -> None:
    for i in range(len(own)):
        pack(delta[i], own[i], bits, keys[i])
        for j in range(delta.shape[1]):
            bins[i, j] = np.int32(delta[i, j] * per_bin) * MAP_BINS


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _data_ranks(
    keys: np.ndarray,
    delta: np.ndarray,
    own: np.ndarray,
    unknown: np.ndarray,
    bits: int,
    worth: np.ndarray,
    ranks: np.ndarray,
    neighbours: np.ndarray,
    sums: np.ndarray,
) -> None:
    mask, items = np.uint64((1 << bits) - 1), keys.shape[1]
    for i in range(len(own)):
        key, rank = keys[i], ranks[i]
        for rho in range(items):
            rank[key[rho] & mask] = rho
        for rho in range(neighbours.shape[1]):
            neighbours[i, rho] = key[rho + 1] & mask
        squares = chance = 0.0
        for j in range(items):
            squares += delta[i, j] * delta[i, j]
        for j in range(unknown.shape[1]):
            squares -= delta[i, j] * delta[i, j] * unknown[i, j]
        # A map with all items on one spot ranks them by index.
        for j in range(items):
            chance += worth[max(rank[j], np.uint32(j + (j < own[i])))]
        sums[i, 0], sums[i, 1] = squares, chance - worth[own[i]]


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _map_keys(
    axes: np.ndarray,
    delta: np.ndarray,
    own: np.ndarray,
    unknown: np.ndarray,
    data_bins: np.ndarray,
    bits: int,
    per_bin: float,
    keys: np.ndarray,
    shepard: np.ndarray,
    sums: np.ndarray,
) -> None:
    items = axes.shape[1]
    d, cells = np.empty(items), np.empty(items, np.uint16)
    for i in range(len(own)):
        d[:] = 0.0
        for axis in range(len(axes)):
            values, at = axes[axis], axes[axis, own[i]]
            for j in range(items):
                d[j] += (values[j] - at) * (values[j] - at)
        cross = squares = 0.0
        for j in range(items):
            squares += d[j]
            d[j] = np.sqrt(d[j])
            cross += d[j] * delta[i, j]
            cells[j] = data_bins[i, j] + np.int32(d[j] * per_bin)
        for j in range(items):
            shepard[cells[j]] += 1
        shepard[cells[own[i]]] -= 1
        for j in range(unknown.shape[1]):
            if unknown[i, j] and j != own[i]:
                squares -= d[j] * d[j]
                cross -= d[j] * delta[i, j]
                shepard[cells[j]] -= 1
        sums[i, CROSS], sums[i, MAP_SQUARES] = cross, squares
        pack(d, own[i], bits, keys[i])


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _compare_ranks(
    keys: np.ndarray,
    ranks: np.ndarray,
    bits: int,
    k: int,
    worth: np.ndarray,
    rank_bin: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
    level: np.ndarray,
    coranking: np.ndarray,
    neighbours: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`counts[2m]` takes the pairs with r = m >= rho, and `counts[2m + 1]` those with rho = m > r."""
    mask, items = np.uint64((1 << bits) - 1), keys.shape[1]
    rhos = np.empty(items, np.uint32)
    for i in range(len(keys)):
        key, rank = keys[i], ranks[i]
        for r in range(items):
            rhos[r] = rank[key[r] & mask]
        for r in range(neighbours.shape[1]):
            neighbours[i, r] = key[r + 1] & mask
        area, intrusion, extrusion = 0.0, 0, 0
        for b in range(len(edges) - 1):
            row = coranking[b]
            for r in range(np.uint64(edges[b]), np.uint64(edges[b + 1])):
                rho = np.uint64(rhos[r])
                larger = np.maximum(rho, np.uint64(r))
                counts[larger + larger + np.uint64(rho > r)] += 1
                row[rank_bin[rho]] += 1
                area += worth[larger]
                if rho == r:
                    level[rho] += 1
        for r in range(1, k + 1):
            intrusion += np.maximum(np.int64(rhos[r]) - k, 0)
        beyond = rhos[k + 1 :]
        for step in range(len(beyond)):
            extrusion += (step + 1) * (beyond[step] <= k)
        sums[i, AREA], sums[i, INTRUSION], sums[i, EXTRUSION] = area, intrusion, extrusion
