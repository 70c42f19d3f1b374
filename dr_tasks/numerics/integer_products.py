"""Matrix products of 16-bit integers, which are exact and on x86 twice as fast as those of float32."""

from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features

from nearfar.dr_tasks.numerics.simd import LANES, TILE_ROWS, tile_products

# Elsewhere, as on ARM, BLAS is the faster way to exact products of pixels.
FASTER_THAN_BLAS = bool(get_host_cpu_features().get("avx2"))
COLUMNS, OTHERS = 1024, 256  # of pixels in one product, so that its parts stay in the cache
CACHED_BYTES = 2**18  # of the left side, which meets every tile of the right


@numba.njit(nogil=True, cache=True)
def multiply(a: np.ndarray, count: int, tiles: np.ndarray, out: np.ndarray, used: Any) -> None:
    """Fill the int32 `out` with the dot products of the first `count` rows of `a` and the tiles' rows.

    `a` is int16, with an even number of columns, and like `out` has rows up to a multiple of TILE_ROWS.
    `tiles` is int16, (tiles, pairs of columns, LANES, 2). All three are contiguous. `used` is None, or what
    `_used_pairs` gives for `a`.
    """
    pairs, width, length = tiles.shape[1], a.shape[1], out.shape[1]
    step = TILE_ROWS * max(CACHED_BYTES // (2 * TILE_ROWS * width), 4)
    for first in range(0, count, step):
        for tile in range(len(tiles)):
            for row in range(first, min(first + step, count), TILE_ROWS):
                tile_at, out_at = tile * pairs * 2 * LANES, row * length + tile * LANES
                sizes = (pairs if used is None else used[row // TILE_ROWS, pairs], width, length)
                used_at = row // TILE_ROWS * (pairs + 1)
                tile_products(a, row * width, tiles, tile_at, out, out_at, sizes, used, used_at)


def _used_pairs(a: np.ndarray) -> np.ndarray:
    """For each TILE_ROWS rows: the pairs of columns that are not all 0, as a black background is; and last,
    their number."""
    lit = a.view(np.int32).reshape(-1, TILE_ROWS, a.shape[1] // 2).any(axis=1)
    return np.column_stack([np.argsort(~lit, axis=1, kind="stable"), lit.sum(axis=1)])


def pixel_distances(a: np.ndarray, b: np.ndarray, out: np.ndarray, at: int) -> None:
    """Write the Euclidean distances between two sets of uint8 rows to `out`, from column `at` on."""
    for start in range(0, a.shape[1], COLUMNS):
        part = a[:, start : start + COLUMNS]
        wide = np.zeros((len(a) + -len(a) % TILE_ROWS, part.shape[1] + part.shape[1] % 2), np.int16)
        wide[: len(a), : part.shape[1]] = part
        norms = np.einsum("ij,ij->i", wide, wide, dtype=np.int32)
        _add_squares(wide, norms, _used_pairs(wide), b, start, start + COLUMNS >= a.shape[1], out, at)


@numba.njit(nogil=True, cache=True)
def _add_squares(
    a: np.ndarray,
    a_norms: np.ndarray,
    used: np.ndarray,
    b: np.ndarray,
    start: int,
    last: bool,
    out: np.ndarray,
    at: int,
) -> None:
    """Over the columns of `b` from `start` on, as many as `a` has. The last call takes the roots."""
    pairs, columns = a.shape[1] // 2, min(a.shape[1], b.shape[1] - start)
    tiles, dots = np.zeros((OTHERS // LANES, pairs, LANES, 2), np.int16), np.empty((len(a), OTHERS), np.int32)
    wide, norms = np.zeros(2 * pairs, np.int16), np.empty(OTHERS, np.int32)
    paired, places = wide.view(np.int32), tiles.reshape(-1).view(np.int32)
    for first in range(0, len(b), OTHERS):
        count = min(OTHERS, len(b) - first)
        for j in range(count):
            row, norm = b[first + j, start : start + columns], np.int32(0)
            for c in range(len(row)):
                wide[c] = row[c]
                norm = np.int32(norm + np.int32(np.int32(row[c]) * np.int32(row[c])))
            norms[j], place = norm, np.uint64(j // LANES * pairs * LANES + j % LANES)
            for pair in range(len(paired)):
                places[place + np.uint64(LANES * pair)] = paired[pair]
        multiply(a, len(out), tiles[: (count + LANES - 1) // LANES], dots, used)
        for i in range(len(out)):
            target, own, dot = out[i, at + first : at + first + count], a_norms[i], dots[i]
            for j in range(len(target)):
                total = np.float64(np.int32(own + norms[j] - 2 * dot[j])) + (target[j] if start else 0.0)
                target[j] = np.sqrt(total) if last else total
