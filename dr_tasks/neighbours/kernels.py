"""The inner loops of the cell search: short lists from matrix products, and sorted lists of neighbours."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nearfar.dr_tasks.neighbours.simd import LANES, lanes_below, squared_bytes

QUERIES = 256  # in one matrix product
# A heap's key is a float32 above a position. This one, infinity above -1, marks an empty place.
EMPTY = np.uint64(0x7F800000_FFFFFFFF)


@dataclass(frozen=True)
class Grouped:
    """Points cell by cell. Each is taken from its cell's centre, so that float32 loses no digits."""

    centres: np.ndarray  # float32, (cells, width)
    starts: np.ndarray  # (cells + 1,)
    offsets: np.ndarray  # float32, (points, width)

    def shortlists(
        self, queries: np.ndarray, counts: np.ndarray, probes: np.ndarray, size: int
    ) -> np.ndarray:
        """Each query's `size` nearest points in the cells that it probes, nearest first; then -1.

        `probes` lists `counts[i]` cells for query i, nearest first.
        """
        heaps = np.full((len(queries), size), EMPTY)
        halves = np.zeros(len(self.offsets) + LANES, np.float32)
        halves[:-LANES] = np.einsum("ij,ij->i", self.offsets, self.offsets) / 2
        asking = np.repeat(np.arange(len(queries), dtype=np.int32), counts)
        first = np.zeros(len(probes), bool)
        first[np.cumsum(counts, dtype=np.int64) - counts] = True
        for wave in (first, ~first):  # the nearest cell sets a bound that few others pass
            cells = probes[wave].astype(np.uint16)
            bounds = np.r_[0, np.cumsum(np.bincount(cells, minlength=len(self.centres)))]
            by_cell = asking[wave][np.argsort(cells, kind="stable")]
            _scan(queries, by_cell, bounds, self.centres, self.starts, self.offsets, halves, heaps)
        heaps.sort(axis=1)
        return heaps.astype(np.uint32).view(np.int32)


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _scan(
    queries: np.ndarray,
    asking: np.ndarray,
    bounds: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    halves: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """All queries that probe a cell meet it in one product. A key is half a squared distance."""
    width, largest = queries.shape[1], 0
    for cell in range(len(centres)):
        largest = max(largest, starts[cell + 1] - starts[cell])
    block, own = np.empty((QUERIES, width), np.float32), np.empty(QUERIES, np.float32)
    products = np.zeros(QUERIES * largest + LANES, np.float32)
    for cell in range(len(centres)):
        low, size, centre = starts[cell], starts[cell + 1] - starts[cell], centres[cell]
        for first in range(bounds[cell], bounds[cell + 1] if size else 0, QUERIES):
            count = min(QUERIES, bounds[cell + 1] - first)
            for row in range(count):
                query, shifted, total = queries[asking[first + row]], block[row], np.float32(0)
                for axis in range(width):
                    value = query[axis] - centre[axis]
                    shifted[axis] = value
                    total += value * value
                own[row] = total / 2
            np.dot(block[:count], offsets[low : low + size].T, products[: count * size].reshape(count, size))
            for row in range(count):
                _offer(heaps, asking[first + row], own[row], halves, low, size, products, row * size)


@numba.njit(nogil=True, cache=True)
def _offer(
    heaps: np.ndarray,
    query: int,
    own: Any,
    halves: np.ndarray,
    low: int,
    size: int,
    products: np.ndarray,
    at: int,
) -> None:
    """Push one row of a product on the query's max-heap."""
    one, shift, last = np.uint64(1), np.uint64(32), np.uint64(heaps.shape[1] - 1)
    for lane in range(0, size, LANES):
        worst = np.uint32(heaps[query, 0] >> shift).view(np.float32)
        passing = lanes_below(halves, low + lane, products, at + lane, worst - own)
        while passing:
            column = lane + trailing_zeros(passing)  # type: ignore
            passing &= passing - 1
            if column >= size:
                break
            half = np.float32(max(halves[low + column] - products[at + column] + own, np.float32(0)))
            key = np.uint64(half.view(np.uint32)) << shift | np.uint64(low + column)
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
