"""Rows in which the empty stretch between far values and the rest is made narrow.

Within a column no order changes, and neither does any difference that does not cross such a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.spaces.distances import Rows, dense

# As JSON: for each column that has gaps, its number (None: all columns of a matrix of distances), the
# values at which its stretches of data begin and end, and the values that those become.
Gaps = Sequence[tuple[int | None, Sequence[float], Sequence[float]]]


@dataclass(frozen=True)
class Narrowed:
    """float64 rows, narrowed as they are read."""

    rows: Rows
    gaps: Gaps

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    def __getitem__(self, items: Any) -> Any:
        found = self.rows[items].astype(np.float64)
        if self.gaps[0][0] is None:
            return _moved(found, *self.gaps[0][1:])
        columns = np.array([gap[0] for gap in self.gaps])
        moved = np.column_stack(
            [
                _moved(values, *gap[1:])
                for values, gap in zip(dense(found[:, columns]).T, self.gaps, strict=True)
            ]
        )
        if not sparse.issparse(found):
            found[:, columns] = moved
            return found
        found.data[np.isin(found.indices, columns)] = 0
        spread = sparse.eye_array(found.shape[1], format="csr")[columns]
        return sparse.csr_array(found + sparse.csr_array(moved) @ spread).sorted_indices()

    def lost_lengths(self, items: Any, metric: str) -> np.ndarray:
        """By how much each of these items has come nearer to the rest."""
        change = abs(self.rows[items] - self[items])
        if metric == "precomputed":
            return np.median(change, axis=1)
        if metric == "manhattan":
            return np.asarray(change.sum(axis=1)).ravel()
        return np.sqrt(np.asarray((change * change).sum(axis=1))).ravel()


def _moved(values: np.ndarray, before: Sequence[float], after: Sequence[float]) -> np.ndarray:
    return np.interp(values, before, after) + (values - values.clip(before[0], before[-1]))
