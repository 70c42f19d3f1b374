"""The inner loops that fill ladders. A rung gathers the keys that lie below its bound; when it is full, it
keeps the least of them and lowers the bound. That touches less memory than a heap does.

A key is a distance's leading bits, and then the item's index.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

EMPTY = np.uint64(2**64 - 1)
CHUNK = 64  # distances that are compared with the bound at once


class Rungs(NamedTuple):
    """Of several queries. Each array is (queries, rungs), and `keys` has a third axis, longer than `head`."""

    head: int
    keys: np.ndarray
    filled: np.ndarray
    bounds: np.ndarray
    sizes: np.ndarray  # the items that each rung's sample has


class Askers(NamedTuple):
    """An item is in a rung's sample if its hash lies within the rung's limit beyond the query's offset."""

    items: np.ndarray
    hashes: np.ndarray
    offsets: np.ndarray


class Run(NamedTuple):
    """Consecutive items in the order of their hashes, in which every sample is one stretch, or two."""

    start: int
    items: np.ndarray
    hashes: np.ndarray
    limits: np.ndarray  # of the rungs
    bits: int  # of a key, below the distance


@numba.njit(nogil=True, cache=True)
def key_of(value: float, item: Any, bits: int) -> Any:
    """The value is rounded, so that noise in its last digits does not decide a rank."""
    raw = (np.float64(value).view(np.uint64) << np.uint64(1)) + np.uint64(1 << (bits - 1))
    return raw >> np.uint64(bits) << np.uint64(bits) | np.uint64(item)


@numba.njit(nogil=True, cache=True)
def _keep_least(keys: np.ndarray, count: int, head: int) -> Any:
    """Quickselect: move the `head` least of the first `count` keys to the front, and give the largest."""
    one, low, high, last = np.uint64(1), np.uint64(0), np.uint64(count), np.uint64(head - 1)
    while high - low > one:
        middle, end = (low + high) >> one, high - one
        pivot, keys[middle], at = keys[middle], keys[end], low
        for j in range(low, end):
            key = keys[j]
            keys[j] = keys[at]
            keys[at] = key
            at += np.uint64(key < pivot)
        keys[end] = keys[at]
        keys[at] = pivot
        if at == last:
            break
        low, high = (at + one, high) if at < last else (low, at)
    return keys[last]


@numba.njit(nogil=True, cache=True)
def _offer(values: np.ndarray, query: int, run: Run, low: Any, high: int, rungs: Rungs, at: Any) -> None:
    """The items from `low` to `high` of the run, to the rung `at`."""
    raw, items, bits, keys = values.view(np.int64), run.items, run.bits, rungs.keys[at]
    filled, bound = rungs.filled[at], rungs.bounds[at]
    for first in range(low, high, CHUNK):
        largest, passing = np.int64((bound | np.uint64((1 << bits) - 1)) >> np.uint64(1)), np.uint64(0)
        for step in range(np.uint64(min(CHUNK, high - first))):
            passing |= np.uint64(raw[np.uint64(first) + step] <= largest) << step
        while passing:
            j = np.uint64(first) + trailing_zeros(passing)  # type: ignore
            passing &= passing - np.uint64(1)
            keys[filled] = key = key_of(values[j], items[j], bits)
            filled += (key < bound) & (items[j] != query)
            if filled == len(keys):
                filled, bound = rungs.head, _keep_least(keys, filled, rungs.head)
    rungs.filled[at], rungs.bounds[at] = filled, bound


@numba.njit(nogil=True, cache=True)
def _add_row(values: np.ndarray, askers: Askers, i: int, run: Run, rungs: Rungs) -> None:
    query, offset, count = askers.items[i], askers.offsets[i], len(run.items)
    low, among = np.searchsorted(run.hashes, offset), 0 <= query - run.start < count
    for rung in range(len(run.limits)):
        stop = offset + run.limits[rung]
        high = np.searchsorted(run.hashes, stop) if stop < 2**32 else count
        wrapped = np.searchsorted(run.hashes, stop - 2**32) if stop > 2**32 else 0
        _offer(values, query, run, low, high, rungs, (i, rung))
        if wrapped:
            _offer(values, query, run, np.int64(0), wrapped, rungs, (i, rung))
        itself = among and (askers.hashes[i] - offset) & 0xFFFFFFFF < run.limits[rung]
        rungs.sizes[i, rung] += high - low + wrapped - itself


@numba.njit(nogil=True, cache=True)
def add_distances(values: np.ndarray, first: int, askers: Askers, run: Run, rungs: Rungs) -> None:
    """From the queries that begin with number `first`, to the run's items."""
    for row in range(len(values)):
        _add_row(values[row], askers, first + row, run, rungs)


@numba.njit(nogil=True, cache=True)
def add_places(points: np.ndarray, axes: np.ndarray, askers: Askers, run: Run, rungs: Rungs) -> None:
    """By squared distances on a map, from the queries' `points` to the run's items, (dims, items)."""
    leading, squares, across, down = np.zeros(axes.shape[1]), np.empty(axes.shape[1]), axes[-2], axes[-1]
    for i in range(len(points)):
        leading_squares(points[i], axes, leading)
        x, y = points[i, -2], points[i, -1]
        for j in range(len(squares)):
            squares[j] = leading[j] + (across[j] - x) ** 2 + (down[j] - y) ** 2
        _add_row(squares, askers, i, run, rungs)


@numba.njit(nogil=True, cache=True)
def leading_squares(point: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """Summed over all axes but the last two, which the caller's own loop adds. In 2-D, `out` is left at 0."""
    for axis in range(len(axes) - 2):
        values, at = axes[axis], point[axis]
        for j in range(len(out)):
            out[j] = (out[j] if axis else 0.0) + (values[j] - at) ** 2


@numba.njit(nogil=True, cache=True)
def merge(keys: np.ndarray, sizes: np.ndarray, rungs: Rungs) -> None:
    """Take in another segment's ladders, of which `keys` lists the filled places."""
    at, room = 0, rungs.keys.shape[2]
    for i in range(len(sizes)):
        for rung in range(sizes.shape[1]):
            own, filled, bound = rungs.keys[i, rung], rungs.filled[i, rung], rungs.bounds[i, rung]
            for _ in range(min(sizes[i, rung], rungs.head)):
                own[filled] = keys[at]
                filled, at = filled + (keys[at] < bound), at + 1
                if filled == room:
                    filled, bound = rungs.head, _keep_least(own, filled, rungs.head)
            rungs.filled[i, rung], rungs.bounds[i, rung] = filled, bound
            rungs.sizes[i, rung] += sizes[i, rung]


@numba.njit(nogil=True, cache=True)
def trim(rungs: Rungs) -> None:
    """Leave each rung's least keys in its first `head` places, and EMPTY in those that are left."""
    for i in range(len(rungs.keys)):
        for rung in range(rungs.keys.shape[1]):
            keys, filled = rungs.keys[i, rung], rungs.filled[i, rung]
            if filled > rungs.head:
                _keep_least(keys, filled, rungs.head)
            for place in range(filled, rungs.head):
                keys[place] = EMPTY
