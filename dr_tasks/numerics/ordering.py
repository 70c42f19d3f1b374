"""Order by distance, with ties going to the lower index.

A distance and its index are packed into one 64-bit key, because plain integers sort several times
faster than a stable argsort. The key keeps 36 bits of the
mantissa: distances that agree to 11 digits tie, so rounding noise does not decide a rank, and
distinct distances of 8-bit images stay distinct. Beyond 4 million values it keeps one bit fewer for
each doubling.
"""

from typing import Any

import numba
import numpy as np

MANTISSA_BITS, EXPONENT_BITS = 36, 6
# Keys in a row. Fewer are not worth a compilation, and more not the memory for as many again.
RADIX_FROM, RADIX_UP_TO = 2**11, 2**25
MOST_MOVES = 12  # for each key, in the insertion sort that ends it


def index_bits(count: int) -> int:
    return max(1, int(count - 1).bit_length())


@numba.njit(nogil=True, cache=True)
def pack(values: np.ndarray, own: int, bits: int, keys: np.ndarray) -> None:
    """Fill `keys` (uint64, may overlay `values`) from float64 distances. Index `own` sorts first."""
    mantissa = min(MANTISSA_BITS, 64 - EXPONENT_BITS - bits)
    dropped = 52 - mantissa
    raw, half = values.view(np.int64), 1 << (dropped - 1)
    largest = 0
    for j in range(len(raw)):
        largest = max(largest, raw[j])
    floor = ((largest + half) >> dropped) - ((2**EXPONENT_BITS - 1) << mantissa)
    for j in range(len(raw)):
        level = max(((raw[j] + half) >> dropped) - floor, 2) if raw[j] > 0 else 1
        keys[j] = (np.uint64(level) << np.uint64(bits)) | np.uint64(j)
    if own >= 0:
        keys[own] = own


def sort_keys(keys: np.ndarray, bits: int, in_place: bool = False) -> None:
    """Sort each row of keys from `pack` where it is. Unless `in_place`, that may take a spare row.

    The radix sort is up to ten times as fast as NumPy's on AMD processors. Both give the same order.
    """
    rows = np.atleast_2d(keys)
    radix = not in_place and RADIX_FROM <= rows.shape[1] <= RADIX_UP_TO
    if not (radix and _radix_sort(rows, bits)):
        rows.sort(axis=1)


@numba.njit(inline="always")
def _digits(key: Any, low: Any, shift: Any) -> Any:
    """0 is for the item itself and its duplicates, which lie below `low`."""
    return ((max(key, low) - low) >> shift) + np.uint64(key >= low)


@numba.njit(nogil=True, cache=True)
def _radix_sort(rows: np.ndarray, bits: int) -> bool:
    """Two stable passes over the leading digits, and insertion for the few keys that share both.
    Gives up, with all keys still there, where too many do."""
    count, width = rows.shape[1], np.uint64(min((bits + 6) // 2, 13))
    mask, zeros = np.uint64((1 << width) - 1), np.uint64(2 << bits)
    spare, starts = np.empty(count, np.uint64), np.empty((2, 1 << width), np.uint32)
    fine, coarse = starts[0], starts[1]
    for row in range(len(rows)):
        keys, low, high = rows[row], ~np.uint64(0), zeros
        for j in range(count):
            low, high = min(low, keys[j] if keys[j] >= zeros else low), max(high, keys[j])
        shift = np.uint64(bits)
        low = min(low, high) >> shift << shift
        while _digits(high, low, shift) >> width > mask:
            shift += np.uint64(1)
        for digit in range(len(fine)):
            fine[digit] = coarse[digit] = 0
        for j in range(count):
            digits = _digits(keys[j], low, shift)
            fine[digits & mask] += 1
            coarse[digits >> width] += 1
        below_fine = below_coarse = 0
        for digit in range(len(fine)):
            fine[digit], below_fine = below_fine, below_fine + fine[digit]
            coarse[digit], below_coarse = below_coarse, below_coarse + coarse[digit]
        for j in range(count):
            digits = _digits(keys[j], low, shift) & mask
            spare[fine[digits]] = keys[j]
            fine[digits] += 1
        for j in range(count):
            digits = _digits(spare[j], low, shift) >> width
            keys[coarse[digits]] = spare[j]
            coarse[digits] += 1
        moves, one = MOST_MOVES * count, np.uint64(1)
        for at in range(one, np.uint64(count)):
            key = keys[at]
            if key < keys[at - one]:
                place = np.uint64(at)
                while place > 0 and key < keys[place - one]:
                    keys[place] = keys[place - one]
                    place -= one
                    moves -= 1
                keys[place] = key
                if moves < 0:
                    return False
    return True


@numba.njit(nogil=True, cache=True)
def _group_minima(keys: np.ndarray, groups: int) -> np.ndarray:
    least = keys[:groups].copy()
    for start in range(groups, len(keys), groups):
        part = keys[start : start + groups]
        for j in range(len(part)):
            least[j] = min(least[j], part[j])
    return least


def nearest(distances: np.ndarray, k: int, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k nearest columns in order, and their distances. Row i leaves out column `own[i]`."""
    rows, columns = distances.shape
    bits, skip = index_bits(columns), int(own is not None)
    keys, found, last = np.empty(columns, np.uint64), np.empty((rows, k), np.uint64), k + skip - 1
    for i in range(rows):
        pack(distances[i], -1 if own is None else int(own[i]), bits, keys)
        # The minima of disjoint groups are so many keys, so their k-th bounds the k-th of all.
        bound = np.partition(_group_minima(keys, 3 * last + 64), last)[last]
        found[i] = np.sort(keys[keys <= bound])[skip : last + 1]
    indices = (found & np.uint64((1 << bits) - 1)).astype(np.int32)
    return indices, np.take_along_axis(distances, indices, axis=1)
