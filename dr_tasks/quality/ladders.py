"""A query's ranks of all items, from a few short lists that segments of the bank fill on their own.

A ladder has the query's HEAD nearest items of the whole bank on its first rung, the HEAD nearest of a
random sample on the second, and so on through ever thinner samples, the last of which it lists whole.
Ranks up to HEAD are exact. An item in place p of a rung whose sample has n of the N items has about the
rank pN/n. Each query has its own samples, and they are the same in the data and in every map.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np

from nearfar.dr_tasks.numerics.ordering import MANTISSA_BITS, index_bits
from nearfar.dr_tasks.quality.curves import rank_edges

HEAD, THINNING = 512, 8  # a rung's length; the most by which a sample is smaller than the one before
POINTS_IN_E = 32  # values of K beyond HEAD at which the curves are found, for each factor of e
CHUNK = 64  # distances that are compared with the bound at once
EMPTY = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Ladders:
    """Of several queries. A key is a distance's leading bits, and then the item's index."""

    items: int
    queries: np.ndarray
    keys: np.ndarray  # uint64, (queries, rungs, HEAD): max-heaps while they are filled, and then sorted
    sizes: np.ndarray  # (queries, rungs): the items that each rung's sample has

    @classmethod
    def empty(cls, items: int, queries: np.ndarray) -> "Ladders":
        shape = len(queries), len(_limits(items))
        return cls(items, queries, np.full((*shape, HEAD), EMPTY), np.zeros(shape, np.int64))

    @cached_property
    def _offsets(self) -> np.ndarray:
        return _hashed(self.queries, 2)

    def samples(self, panel: slice) -> tuple[Any, ...]:
        """What `add` has to know of a run of items. Runs must come in order."""
        hashes = _hashed(np.arange(panel.start, panel.stop), 1)
        order = np.argsort(hashes)
        return panel.start, _bits(self.items), hashes[order], order, _limits(self.items)

    def add(self, rows: slice, values: np.ndarray, samples: tuple[Any, ...]) -> None:
        """The distances of the queries `rows` to a run of items, or their squares."""
        _add(values, self.queries[rows], self._offsets[rows], self.keys[rows], self.sizes[rows], *samples)

    def merge(self, keys: np.ndarray, sizes: np.ndarray) -> None:
        """Take in another segment's ladders, of which `keys` lists the filled places."""
        _merge(keys, sizes, self.keys)
        self.sizes[:] += sizes

    def nearest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Of sorted ladders: the nearest items, and their values to the digits that a key keeps."""
        keys, bits = self.keys[:, 0, :count], np.uint64(_bits(self.items))
        return (keys - (keys >> bits << bits)).astype(np.int32), (keys >> bits << bits >> 1).view(np.float64)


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
    """The sorted ladders of the data and of the map `y`. `deltas` are the data's distances to the k nearest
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
def _key(value: float, item: Any, bits: int) -> Any:
    """The value is rounded, so that noise in its last digits does not decide a rank."""
    raw = (np.float64(value).view(np.uint64) << np.uint64(1)) + np.uint64(1 << (bits - 1))
    return raw >> np.uint64(bits) << np.uint64(bits) | np.uint64(item)


@numba.njit(nogil=True, cache=True)
def _replace_largest(heaps: np.ndarray, query: int, rung: int, key: Any) -> None:
    one, last = np.uint64(1), np.uint64(heaps.shape[2] - 1)
    place, child = np.uint64(0), one
    while child <= last:
        right = min(child + one, last)
        child = right if heaps[query, rung, right] > heaps[query, rung, child] else child
        if heaps[query, rung, child] <= key:
            break
        heaps[query, rung, place] = heaps[query, rung, child]
        place, child = child, child + child + one
    heaps[query, rung, place] = key


@numba.njit(nogil=True, cache=True)
def _add(
    values: np.ndarray,
    queries: np.ndarray,
    offsets: np.ndarray,
    heaps: np.ndarray,
    sizes: np.ndarray,
    start: int,
    bits: int,
    hashes: np.ndarray,
    order: np.ndarray,
    limits: np.ndarray,
) -> None:
    """An item is in a rung's sample if its hash lies within the rung's limit beyond the query's offset."""
    columns, raw = values.shape[1], values.view(np.int64)
    for i in range(len(queries)):
        own = queries[i] - start
        sizes[i, 0] += columns - (0 <= own < columns)
        for first in range(0, columns, CHUNK):
            stop, passing = min(first + CHUNK, columns), 0
            bound = np.int64((heaps[i, 0, 0] >> np.uint64(bits) << np.uint64(bits)) >> np.uint64(1))
            for column in range(np.uint64(first), np.uint64(stop)):
                passing += raw[i, column] < bound  # items come in order, so a later tie loses
            for j in range(first, stop if passing else first):
                if raw[i, j] < bound and j != own:
                    key = _key(values[i, j], start + j, bits)
                    if key < heaps[i, 0, 0]:
                        _replace_largest(heaps, i, 0, key)
        at = np.searchsorted(hashes, offsets[i])
        for _ in range(columns if len(limits) > 1 else 0):
            at = at if at < columns else 0
            j, beyond = order[at], (hashes[at] - offsets[i]) & 0xFFFFFFFF
            if beyond >= limits[1]:
                break
            at, rung, key = at + 1, 1, _key(values[i, j], start + j, bits)
            while j != own and rung < len(limits) and beyond < limits[rung]:
                sizes[i, rung] += 1
                if key < heaps[i, rung, 0]:
                    _replace_largest(heaps, i, rung, key)
                rung += 1


@numba.njit(nogil=True, cache=True)
def _merge(keys: np.ndarray, sizes: np.ndarray, heaps: np.ndarray) -> None:
    at = 0
    for i in range(len(sizes)):
        for rung in range(sizes.shape[1]):
            for _ in range(min(sizes[i, rung], heaps.shape[2])):
                if keys[at] < heaps[i, rung, 0]:
                    _replace_largest(heaps, i, rung, keys[at])
                at += 1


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
        key = _key(deltas[place], np.int64(drawn[0, place] & mask), bits)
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
            key, rho = _key(square, item, bits), place + 1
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
