"""The inner loops of the cell search: short lists from matrix products, and sorted lists of neighbours."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nearfar.dr_tasks.numerics.integer_products import multiply
from nearfar.dr_tasks.numerics.simd import LANES, TILE_ROWS, lanes_below, squared_bytes

QUERIES = 16 * TILE_ROWS  # in one matrix product
# Vectors are scaled to this length and rounded to 16 bits. Their dot products then fit 31 bits.
LENGTH = 30_000
# A heap's key is a float32 above a position. This one, infinity above -1, marks an empty place.
EMPTY = np.uint64(0x7F800000_FFFFFFFF)


@dataclass(frozen=True)
class Grouped:
    """Points cell by cell. Each is taken from its cell's centre, so that 16 bits are enough."""

    centres: np.ndarray  # float32, (cells, width)
    starts: np.ndarray  # each cell's first tile, and the number of tiles
    tiles: np.ndarray  # int16, as `multiply` takes them
    terms: np.ndarray  # float32, (tiles, 2, LANES): half the squared length, and the size of an integer step
    points: np.ndarray  # which point is in each lane; and a last entry of -1

    @classmethod
    def of(cls, centres: np.ndarray, homes: np.ndarray, offsets: np.ndarray) -> "Grouped":
        """From each point's cell, and its float32 offset from that cell's centre."""
        sizes, order = np.bincount(homes, minlength=len(centres)), np.argsort(homes, kind="stable")
        starts = np.r_[0, np.cumsum(-(-sizes // LANES))]
        lanes = np.arange(len(homes)) + np.repeat(LANES * starts[:-1] - np.cumsum(sizes) + sizes, sizes)
        points = np.full(LANES * starts[-1] + 1, -1, np.int32)
        points[lanes] = order
        tiles = np.zeros((starts[-1], (centres.shape[1] + 1) // 2, LANES, 2), np.int16)
        terms = np.zeros((starts[-1], 2, LANES), np.float32)
        terms[:, 0] = np.inf
        _fill_tiles(offsets, order, lanes, tiles, terms)
        return cls(centres, starts, tiles, terms, points)

    def shortlists(
        self, queries: np.ndarray, counts: np.ndarray, probes: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's `size` nearest points in the cells that it probes, nearest first and then -1; and
        half their squared distances. `probes` lists `counts[i]` cells for query i, nearest first.
        """
        heaps = np.full((len(queries), size), EMPTY)
        asking = np.repeat(np.arange(len(queries), dtype=np.int32), counts)
        first = np.zeros(len(probes), bool)
        first[np.cumsum(counts, dtype=np.int64) - counts] = True
        for wave in (first, ~first):  # the nearest cell sets a bound that few others pass
            cells = probes[wave].astype(np.uint16)
            bounds = np.r_[0, np.cumsum(np.bincount(cells, minlength=len(self.centres)))]
            by_cell = asking[wave][np.argsort(cells, kind="stable")]
            _scan(queries, by_cell, bounds, self.centres, self.starts, self.tiles, self.terms, heaps)
        heaps.sort(axis=1)
        halves = (heaps >> np.uint64(32)).astype(np.uint32).view(np.float32)
        return self.points[heaps.astype(np.uint32).view(np.int32)], halves


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _rounded(vector: np.ndarray, out: np.ndarray) -> tuple[Any, Any]:
    """Fills `out` with whole numbers. Gives half the vector's squared length, and the size of a step."""
    total = np.float32(0)
    for axis in range(len(vector)):
        total += vector[axis] * vector[axis]
    step = np.float32(max(np.sqrt(total), 1e-18) / LENGTH)
    scale = np.float32(1 / step)
    for axis in range(len(vector)):
        out[axis] = np.int32(np.rint(vector[axis] * scale))
    return total * np.float32(0.5), step


@numba.njit(nogil=True, cache=True)
def _fill_tiles(offsets: np.ndarray, order: np.ndarray, lanes: np.ndarray, tiles: Any, terms: Any) -> None:
    whole = np.zeros(2 * tiles.shape[1], np.int16)
    for at in range(len(order)):
        tile, lane = lanes[at] // LANES, lanes[at] % LANES
        terms[tile, 0, lane], terms[tile, 1, lane] = _rounded(offsets[order[at]], whole)
        for pair in range(tiles.shape[1]):
            tiles[tile, pair, lane, 0], tiles[tile, pair, lane, 1] = whole[2 * pair], whole[2 * pair + 1]


@numba.njit(nogil=True, cache=True)
def _scan(
    queries: np.ndarray,
    asking: np.ndarray,
    bounds: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    tiles: np.ndarray,
    terms: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """The queries that probe a cell meet it in one product, and its points are pushed on their max-heaps."""
    shifted, block = np.empty(queries.shape[1], np.float32), np.zeros((QUERIES, 2 * tiles.shape[1]), np.int16)
    own, steps = np.empty(QUERIES, np.float32), np.empty(QUERIES, np.float32)
    one, shift, last = np.uint64(1), np.uint64(32), np.uint64(heaps.shape[1] - 1)
    for cell in range(len(centres)):
        low, high = starts[cell], starts[cell + 1]
        dots = np.empty((QUERIES, LANES * (high - low)), np.int32)
        for first in range(bounds[cell], bounds[cell + 1], QUERIES):
            count = min(QUERIES, bounds[cell + 1] - first)
            for row in range(count):
                query = asking[first + row]
                for axis in range(len(shifted)):
                    shifted[axis] = queries[query, axis] - centres[cell, axis]
                own[row], steps[row] = _rounded(shifted, block[row])
            multiply(block, count, tiles[low:high], dots, None)
            for row in range(count):
                query, step = asking[first + row], steps[row]
                for tile in range(low, high):
                    column, worst = LANES * (tile - low), np.uint32(heaps[query, 0] >> shift).view(np.float32)
                    at = row * dots.shape[1] + column
                    passing = lanes_below(terms, 2 * LANES * tile, dots, at, step, worst - own[row])
                    while passing:
                        lane = trailing_zeros(passing)  # type: ignore
                        passing &= passing - 1
                        product = terms[tile, 1, lane] * np.float32(dots[row, column + lane]) * step
                        half = np.float32(max(terms[tile, 0, lane] - product + own[row], np.float32(0)))
                        key = np.uint64(half.view(np.uint32)) << shift | np.uint64(LANES * tile + lane)
                        if key >= heaps[query, 0]:
                            continue
                        place, child = np.uint64(0), one
                        while child <= last:
                            right = min(child + one, last)
                            child = right if heaps[query, right] > heaps[query, child] else child
                            if heaps[query, child] <= key:
                                break
                            heaps[query, place] = heaps[query, child]
                            place, child = child, child + child + one
                        heaps[query, place] = key


def empty_lists(items: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((items, k), -1, np.int32), np.full((items, k), np.inf)


def squared_distances(queries: np.ndarray, order: np.ndarray, rows: np.ndarray, listed: np.ndarray) -> Any:
    """From each query to the rows that are listed for it; infinite for -1. Exact for 8-bit pixels.

    The queries are taken in `order`, which should keep those with the same rows together.
    """
    out = np.full(listed.shape, np.inf)
    queries, rows = np.ascontiguousarray(queries), np.ascontiguousarray(rows)
    (_squared_pixels if rows.dtype == np.uint8 else _squared)(queries, order, rows, listed, out)
    return out


@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _squared(queries: np.ndarray, order: np.ndarray, rows: np.ndarray, listed: np.ndarray, out: Any) -> None:
    for i in order:
        a = queries[i]
        for n in range(listed.shape[1]):
            if listed[i, n] >= 0:
                b, total = rows[listed[i, n]], 0.0
                for c in range(len(a)):
                    difference = np.float64(a[c]) - np.float64(b[c])
                    total += difference * difference
                out[i, n] = total


@numba.njit(nogil=True, cache=True)
def _squared_pixels(
    queries: np.ndarray, order: np.ndarray, rows: np.ndarray, listed: np.ndarray, out: np.ndarray
) -> None:
    width, last = rows.shape[1], listed.shape[1] - 1
    for i in order:
        for n in range(last + 1):
            j, coming, total = listed[i, n], listed[i, min(n + 2, last)], 0
            if j < 0:
                continue
            for at in range(0, width - 15, 2**19):
                runs = min((width - at) // 16, 2**15)
                total += squared_bytes(
                    queries, i * width + at, rows, j * width + at, coming * width + at, runs
                )
            for c in range(width // 16 * 16, width):
                difference = int(np.int64(queries[i, c]) - np.int64(rows[j, c]))
                total += difference * difference
            out[i, n] = total


@numba.njit(nogil=True, cache=True)
def insert(
    places: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    found: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Offer `others[i]`, at the distances `found[i]`, to the sorted list in row `places[i]`.

    The item `own[i]` and those that are listed already are passed over. Ties go to the lower index.
    """
    last = indices.shape[1] - 1
    for i in range(len(places)):
        row, filled = places[i], 0
        while filled <= last and indices[row, filled] >= 0:
            filled += 1
        fresh = filled == 0
        for n in range(others.shape[1]):
            other, distance = others[i, n], found[i, n]
            if other < 0 or other == own[i] or distance > distances[row, last] or distance == np.inf:
                continue
            present = 0
            for at in range(0 if fresh else last + 1):
                present += indices[row, at] == other
            if present:
                continue
            at = filled
            while at and (
                distance < distances[row, at - 1]
                or (distance == distances[row, at - 1] and other < indices[row, at - 1])
            ):
                if at <= last:
                    indices[row, at], distances[row, at] = indices[row, at - 1], distances[row, at - 1]
                at -= 1
            if at <= last:
                indices[row, at], distances[row, at] = other, distance
                filled = min(filled + 1, last + 1)
