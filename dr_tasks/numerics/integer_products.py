"""Matrix products of 16-bit integers, which are exact and on x86 twice as fast as those of float32."""

import numba
import numpy as np

from nearfar.dr_tasks.numerics.simd import LANES, TILE_ROWS, tile_products

CACHED_BYTES = 2**18  # of the left side, which meets every tile of the right


@numba.njit(nogil=True, cache=True)
def multiply(a: np.ndarray, count: int, tiles: np.ndarray, out: np.ndarray) -> None:
    """Fill the int32 `out` with the dot products of the first `count` rows of `a` and the tiles' rows.

    `a` is int16, with an even number of columns, and like `out` has rows up to a multiple of TILE_ROWS.
    `tiles` is int16, (tiles, pairs of columns, LANES, 2). All three are contiguous.
    """
    pairs, width, length = tiles.shape[1], a.shape[1], out.shape[1]
    step = TILE_ROWS * max(CACHED_BYTES // (2 * TILE_ROWS * width), 4)
    for first in range(0, count, step):
        for tile in range(len(tiles)):
            for row in range(first, min(first + step, count), TILE_ROWS):
                tile_at, out_at = tile * pairs * 2 * LANES, row * length + tile * LANES
                tile_products(a, row * width, tiles, tile_at, out, out_at, (pairs, width, length))
