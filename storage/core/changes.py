"""Which items two banks hold alike."""

import math

import numpy as np
from scipy import sparse

from nearfar.storage.core.bank import Bank

BLOCK_VALUES = 2**24


def unchanged(old: Bank, here: np.ndarray, new: Bank, there: np.ndarray) -> np.ndarray:
    """For each pair of items, whether their rows are equal. Rows that the banks share are not read."""
    a, b = old.index, new.index
    numbers = {ref: at for at, ref in enumerate(b.segments)}
    renumbered = np.array([numbers.get(ref, -1) for ref in a.segments])
    same = (renumbered[a.segment[here]] == b.segment[there]) & (a.offset[here] == b.offset[there])
    if old.rows.shape[1:] == new.rows.shape[1:]:
        doubtful = np.flatnonzero(~same)
        for block in np.array_split(
            doubtful, 1 + len(doubtful) * math.prod(old.rows.shape[1:]) // BLOCK_VALUES
        ):
            if len(block):
                differ = old.rows[here[block]] != new.rows[there[block]]
                same[block] = (differ if sparse.issparse(differ) else differ.reshape(len(block), -1)).sum(
                    axis=1
                ) == 0
    return same
