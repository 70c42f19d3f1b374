"""Which new items are exact copies of a space's items."""

import numpy as np
import xxhash
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.spaces.distances import PANEL_VALUES, Rows, dense
from nearfar.dr_tasks.spaces.space import Space


def copies_of(space: Space, rows: Rows, executor: Executor) -> np.ndarray:
    """For each row, the first item that it equals, or -1. By hashes, so the cost is linear."""
    if not space.has_coordinates:
        return np.concatenate(list(executor.map(_first_zero, _panels(rows), rows)))
    known, new = (
        [value for part in executor.map(_hashes, _panels(these), these) for value in part]
        for these in (space.rows, rows)
    )
    first = {value: at for at, value in reversed(list(enumerate(known)))}
    return np.array([first.get(value, -1) for value in new])


def _panels(rows: Rows) -> list[slice]:
    return row_blocks(rows.shape[0], 4096 if sparse.issparse(rows[:1]) else 2 * PANEL_VALUES // rows.shape[1])


def _first_zero(block: slice, rows: Rows) -> np.ndarray:
    zero = dense(rows[block]) == 0
    return np.where(zero.any(axis=1), zero.argmax(axis=1), -1)


def _hashes(block: slice, rows: Rows) -> list[int]:
    found = rows[block]
    if sparse.issparse(found):
        starts = found.indptr[1:-1]
        found = map(
            np.append, np.split(found.data.astype(np.float64), starts), np.split(found.indices, starts)
        )
    else:
        found = dense(found)
    return [xxhash.xxh3_128_intdigest(row) for row in found]
