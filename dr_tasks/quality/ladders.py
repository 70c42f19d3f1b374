"""A query's ranks of all items, from a few short lists that segments of the bank fill on their own.

A ladder has the query's HEAD nearest items of the whole bank on its first rung, the HEAD nearest of a
random sample on the second, and so on through ever thinner samples, the last of which it lists whole.
Ranks up to HEAD are exact. An item in place p of a rung whose sample has n of the N items has about the
rank pN/n. Each query has its own samples, and they are the same in the data and in every map.
"""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from nearfar.dr_tasks.numerics.ordering import MANTISSA_BITS, index_bits
from nearfar.dr_tasks.quality.curves import rank_edges
from nearfar.dr_tasks.quality.rungs import EMPTY, Askers, Run, Rungs, key_of, trim

HEAD, THINNING = 512, 8  # a rung's length; the most by which a sample is smaller than the one before
POINTS_IN_E = 32  # values of K beyond HEAD at which the curves are found, for each factor of e


@dataclass(frozen=True)
class Ladders:
    """Finished ones, of several queries."""

    items: int
    queries: np.ndarray
    keys: np.ndarray  # uint64, (queries, rungs, HEAD), sorted
    sizes: np.ndarray  # (queries, rungs): the items that each rung's sample has

    @classmethod
    def of(cls, items: int, queries: np.ndarray, rungs: Rungs) -> "Ladders":
        return cls(items, queries, np.sort(kept_keys(rungs)), rungs.sizes)

    def nearest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest items, and their values to the digits that a key keeps."""
        keys, bits = self.keys[:, 0, :count], np.uint64(_bits(self.items))
        return (keys - (keys >> bits << bits)).astype(np.int32), (keys >> bits << bits >> 1).view(np.float64)


def empty_rungs(items: int, queries: int) -> Rungs:
    shape = queries, len(_limits(items))
    keys, bounds = np.empty((*shape, HEAD + HEAD // 2), np.uint64), np.full(shape, EMPTY)
    return Rungs(HEAD, keys, np.zeros(shape, np.int64), bounds, np.zeros(shape, np.int64))


def kept_keys(rungs: Rungs) -> np.ndarray:
    """(queries, rungs, HEAD), in no order but that EMPTY comes last."""
    trim(rungs)
    return rungs.keys[:, :, : rungs.head]


def askers_of(queries: np.ndarray) -> Askers:
    return Askers(queries.astype(np.int64), _hashed(queries, 1), _hashed(queries, 2))


def run_of(panel: slice, items: int) -> Run:
    hashes = _hashed(np.arange(panel.start, panel.stop), 1)
    order = np.argsort(hashes)
    return Run(panel.start, panel.start + order, hashes[order], _limits(items), _bits(items))


def _bits(items: int) -> int:
    """Of a key, below the distance. Distances tie at 11 digits, or at 9 among ten million items."""
    return max(index_bits(items), 53 - MANTISSA_BITS)


def _limits(items: int) -> np.ndarray:
    """Each rung's share of the items, out of 2**32. The last sample fits a rung with room to spare."""
    if items - 1 <= HEAD:
        return np.array([2**32])
    last = 0.8 * HEAD / (items - 1)
    return (
        (2**32 * np.geomspace(1, last, 1 + math.ceil(math.log(1 / last, THINNING)))).round().astype(np.int64)
    )


def _hashed(items: np.ndarray, seed: int) -> np.ndarray:
    """32 random bits for each item, by SplitMix64."""
    mixed = (items.astype(np.uint64) + np.uint64(seed << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return (mixed >> np.uint64(32)).astype(np.int64)


def grid(items: int) -> tuple[np.ndarray, np.ndarray]:
    """The values of K at which the curves are found, and the weight of each in the area between them."""
    last = items - 2
    count = 2 + int(POINTS_IN_E * math.log(max(last / HEAD, 1)))
    sizes = np.union1d(np.arange(1, min(HEAD, last) + 1), np.geomspace(min(HEAD, last), last, count).round())
    weights = np.zeros(len(sizes))
    for at in range(len(sizes) - 1):
        between = np.arange(sizes[at], sizes[at + 1])
        share = (between - sizes[at]) / len(between)
        weights[at : at + 2] += ((1 - share) / between).sum(), (share / between).sum()
    weights[-1] += 1 / last
    return sizes, weights / weights.sum()


def compare(
    data: Ladders, drawn: Ladders, y: np.ndarray, deltas: np.ndarray, sizes: np.ndarray
) -> dict[str, np.ndarray]:
    """The ladders of the data and of the map `y`. `deltas` are the data's distances to the k nearest
    in the map. Gives each query's curves at the `sizes` of K and its two penalties, and the co-ranking.
    """
    count, edges = len(data.queries), rank_edges(data.items).astype(np.float64)
    curves, penalties = np.empty((count, 3, len(sizes))), np.zeros((count, 2))
    coranking = np.zeros((len(edges) - 1, len(edges) - 1))
    bits = _bits(data.items)
    for i, query in enumerate(data.queries):
        ladders = data.keys[i], drawn.keys[i], data.sizes[i]
        _compare(*ladders, y, query, bits, deltas[i].copy(), sizes, edges, curves[i], penalties[i], coranking)
    r_nx, b_nx, chance = curves.transpose(1, 0, 2)
    return {"r_nx": r_nx, "b_nx": b_nx, "chance": chance, "penalties": penalties, "coranking": coranking}


@numba.njit(nogil=True, cache=True)
def _rank(key: Any, ladder: np.ndarray, sizes: np.ndarray) -> float:
    """By the first rung that reaches as far as the key."""
    rung = 0
    while rung < len(sizes) - 1 and key > ladder[rung, -1]:
        rung += 1
    rank = 1 + np.searchsorted(ladder[rung], key) * sizes[0] / max(sizes[rung], 1)
    return min(max(rank, ladder.shape[1] + 1.0) if rung else rank, sizes[0])


@numba.njit(nogil=True, cache=True)
def _compare(
    data: np.ndarray,
    drawn: np.ndarray,
    sizes: np.ndarray,
    y: np.ndarray,
    query: int,
    bits: int,
    deltas: np.ndarray,
    grid: np.ndarray,
    edges: np.ndarray,
    curves: np.ndarray,
    penalties: np.ndarray,
    coranking: np.ndarray,
) -> None:
    """One query. `curves` takes R_NX, B_NX, and the R_NX of a map on one spot, which ranks by index."""
    mask, head, k, others = np.uint64((1 << bits) - 1), data.shape[1], len(deltas), sizes[0]
    for place in range(k):
        key = key_of(deltas[place], np.int64(drawn[0, place] & mask), bits)
        penalties[0] += max(_rank(key, data, sizes) - k, 0)
    point, reached = 0, 0.0
    for rung in range(len(sizes)):
        size, listed = sizes[rung], min(sizes[rung], head)
        scale = others / max(size, 1)
        counts = np.zeros((3, head + 2))  # by max(rho, r), within this rung's sample
        for place in range(listed):
            item, square = np.int64(data[rung, place] & mask), 0.0
            for axis in range(y.shape[1]):
                square += (y[item, axis] - y[query, axis]) ** 2
            key, rho = key_of(square, item, bits), place + 1
            r = 1 + np.searchsorted(drawn[rung], key)
            counts[0, max(rho, r)] += 1
            counts[1, max(rho, r)] += (r < rho) - (r > rho)
            counts[2, min(max(rho, math.ceil((item + (item < query)) / scale)), head + 1)] += 1
            weight = min(rho * scale - reached, scale)
            if weight > 0:
                rank = _rank(key, drawn, sizes)
                row = np.searchsorted(edges, max(rho * scale - weight + 1, 1.0), "right") - 1
                coranking[min(row, len(coranking) - 1), np.searchsorted(edges, rank, "right") - 1] += weight
                if not rung and rho <= k:
                    penalties[1] += max(rank - k, 0)
        for rho in range(1, head + 1):
            for curve in range(3):
                counts[curve, rho] += counts[curve, rho - 1]
        reached = max(reached, listed * scale)
        while point < len(grid) and (grid[point] <= reached or rung == len(sizes) - 1):
            within = max(min(round(grid[point] / scale), listed, size - 1), 1)
            curves[1, point] = counts[1, within] / within
            for curve in (0, 2):
                curves[curve, point] = (size * counts[curve, within] / within - within) / max(
                    size - within, 1
                )
            point += 1
