"""Some items of a space, in memory. A sample touches every chunk, so the workers share the reading."""

from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.spaces.space import Space

SWEPT_ITEMS = 2**16  # of a space, among which one task reads those of a sample


def subset_of(space: Space, items: np.ndarray, executor: Executor) -> Space:
    """The space of these items alone."""
    if space.has_coordinates:
        return Space(rows_at(space, items, executor), space.metric)
    (part,) = executor.map(space.subset, [items])
    return part


def rows_at(space: Space, items: np.ndarray, executor: Executor) -> Any:
    blocks = row_blocks(len(items), -(-len(items) // (1 + space.items // SWEPT_ITEMS)))
    return stacked(list(executor.map(_rows, [items[block] for block in blocks], space)))


def stacked(arrays: list[Any]) -> Any:
    """Dense or sparse rows, one part below the other."""
    if len(arrays) == 1:
        return arrays[0]
    return sparse.vstack(arrays, format="csr") if sparse.issparse(arrays[0]) else np.concatenate(arrays)


def _rows(items: np.ndarray, space: Space) -> Any:
    return space.rows[items]
