"""Order by distance, with ties going to the lower index.

A distance and its index are packed into one 64-bit key, because NumPy sorts plain integers with
vector instructions, several times faster than a stable argsort. The key keeps 36 bits of the
mantissa: distances that agree to 11 digits tie, so rounding noise does not decide a rank, and
distinct distances of 8-bit images stay distinct. Beyond 4 million values it keeps one bit fewer for
each doubling.
"""

import numba
import numpy as np

MANTISSA_BITS, EXPONENT_BITS = 36, 6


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


def nearest(distances: np.ndarray, k: int, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k nearest columns in order, and their distances. Row i leaves out column `own[i]`."""
    rows, columns = distances.shape
    bits, skip = index_bits(columns), int(own is not None)
    keys, found = np.empty(columns, np.uint64), np.empty((rows, k), np.uint64)
    for i in range(rows):
        pack(distances[i], -1 if own is None else int(own[i]), bits, keys)
        keys.partition(k + skip - 1)
        found[i] = np.sort(keys[: k + skip])[skip:]
    indices = (found & np.uint64((1 << bits) - 1)).astype(np.int32)
    return indices, np.take_along_axis(distances, indices, axis=1)
