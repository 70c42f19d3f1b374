"""Spearman's correlation of the distances in the data and in a map, with tied ranks averaged."""

from collections.abc import Sequence

import numba
import numpy as np
from scipy.spatial.distance import pdist

from nearfar.dr_tasks.numerics.ordering import index_bits, pack, sort_keys
from nearfar.dr_tasks.quality.intervals import Interval, interval
from nearfar.dr_tasks.spaces.space import Space

EXACT_UP_TO = 10_000  # items
SAMPLED_PAIRS, GROUPS = 1_000_000, 20


def exact_memory(items: int) -> int:
    """A distance and a rank for each pair. The rest comes out of the block's share."""
    return 12 * (items * (items - 1) // 2)


def exact_spearman(maps: Sequence[np.ndarray], space: Space, block_bytes: int) -> list[float | None]:
    """Over every known pair once. The data's pairs are ranked once for all maps."""
    items = space.items
    deltas = np.empty(items * (items - 1) // 2)
    known = None if space.weights is None else np.empty(len(deltas), bool)
    at = 0
    for block in space.blocks(block_bytes):
        weights = None if space.weights is None else space.weights[block]
        for i, row in enumerate(space.distances(block), block.start):
            deltas[at : at + items - 1 - i] = row[i + 1 :]
            if known is not None and weights is not None:
                known[at : at + items - 1 - i] = weights[i - block.start, i + 1 :] > 0
            at += items - 1 - i

    def kept(values: np.ndarray) -> np.ndarray:
        return values if known is None else _compacted(values, known)

    in_place = deltas.nbytes > block_bytes
    ranks = _ranks(kept(deltas), in_place)
    return [_correlation(ranks, kept(pdist(y, out=deltas)), in_place) for y in maps]


@numba.njit(nogil=True, cache=True)
def _compacted(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values[known]`, in the memory of `values`."""
    count = 0
    for at in range(len(values)):
        values[count] = values[at]
        count += known[at]
    return values[:count]


def draw_partners(queries: np.ndarray, items: int, rng: np.random.Generator) -> np.ndarray:
    """Other items at random, for each query."""
    each = GROUPS * -(-SAMPLED_PAIRS // (GROUPS * len(queries)))
    return (queries[:, None] + rng.integers(1, items, (len(queries), each))) % items


def sampled_spearman(
    y: np.ndarray, queries: np.ndarray, partners: np.ndarray, deltas: np.ndarray
) -> tuple[float | None, Interval | None]:
    """`deltas` is NaN for unknown pairs. The interval comes from the spread of independent groups."""
    d = np.sqrt(sum((axis[queries, None] - axis[partners]) ** 2 for axis in y.T))

    def of(part: tuple) -> float | None:
        known = ~np.isnan(deltas[part])
        return _correlation(_ranks(deltas[part][known]), d[part][known])

    groups: list[tuple]
    if len(queries) == len(y):  # only the partners are a sample
        groups = [np.s_[:, group::GROUPS] for group in range(GROUPS)]
    else:  # pairs that share a query are alike, so they stay in one group
        shuffled = np.random.default_rng(0).permutation(len(queries))
        groups = [np.s_[shuffled[group::GROUPS], :] for group in range(GROUPS)]
    if (value := of(np.s_[:, :])) is None:
        return None, None
    return value, interval(value, np.array([of(group) or 0.0 for group in groups]), limits=(-1, 1))


def _sorted_keys(values: np.ndarray, in_place: bool) -> tuple[np.ndarray, int]:
    """In the memory of `values`."""
    keys, bits = values.view(np.uint64), index_bits(len(values))
    pack(values, -1, bits, keys)
    sort_keys(keys, bits, in_place)
    return keys, bits


def _ranks(values: np.ndarray, in_place: bool = False) -> tuple[np.ndarray, float]:
    """Twice each value's centred rank, and the sum of their squares. `values` is overwritten."""
    ranks = np.empty(len(values), np.int32 if len(values) < 2**31 else np.int64)
    return ranks, _walk_ties(*_sorted_keys(values, in_place), ranks, True)[1]


def _correlation(data: tuple[np.ndarray, float], values: np.ndarray, in_place: bool = False) -> float | None:
    """None when all distances are equal on either side. `values` is overwritten."""
    ranks, data_squares = data
    cross, squares = _walk_ties(*_sorted_keys(values, in_place), ranks, False)
    return float(np.clip(cross / np.sqrt(data_squares * squares), -1, 1)) if data_squares * squares else None


@numba.njit(nogil=True, cache=True)
def _walk_ties(keys: np.ndarray, bits: int, ranks: np.ndarray, fill: bool) -> tuple[float, float]:
    """Go through runs of equal values, and either fill `ranks` or correlate with them."""
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    cross = squares = 0.0
    start = 0
    while start < len(keys):
        stop = start + 1
        while stop < len(keys) and keys[stop] >> shift == keys[start] >> shift:
            stop += 1
        rank = start + stop - len(keys)
        squares += float(rank) * rank * (stop - start)
        for at in range(start, stop):
            if fill:
                ranks[keys[at] & mask] = rank
            else:
                cross += float(rank) * ranks[keys[at] & mask]
        start = stop
    return cross, squares
