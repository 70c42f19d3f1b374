"""A look over the values for what would spoil every map: far values, and a column that outweighs the rest.

A value's size is its distance from its column's median. Values are far if an empty stretch parts them from
the others: they are over `FAR` times the size of any other value, and of the typical item's distance from
the medians. A long tail has no such stretch, and is left alone.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.spaces.checks import Names, value_blocks
from nearfar.dr_tasks.spaces.distances import BINARY_METRICS, Rows, centre_full_columns, dense, full_columns
from nearfar.dr_tasks.spaces.gaps import Gaps
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

FAR = 100
DOMINANT = 0.95  # of the variance
SAMPLE_RUNS, SAMPLE_ITEMS, SAMPLE_VALUES = 16, 4096, 2**22
# Gaps are narrowed for a few items, or for many that share a few codes. Many items with scattered far values
# are the data itself, beside a heap of near copies.
FEW_ITEMS, FEW_CODES, MOST_GAPS = 0.02, 3, 10_000


@dataclass(frozen=True)
class FarValues:
    reach: float  # no other value is of a larger size
    columns: np.ndarray  # those that hold a far value
    medians: np.ndarray  # theirs
    items: int  # how many do
    first: tuple[int, int, float]  # row, column, value

    def note(self, names: Names, consequence: str) -> Note:
        row, column, value = self.first
        others = f" {self.items} items hold such values." if self.items > 1 else ""
        sentence = (
            f"The value {value:.10g} in {names.item(row)}, {names.feature(column)}, is far from all the "
            f"others. Is it a code for a missing value?{others} {consequence}"
        )
        return Note("far-value", sentence, row=row, column=column, value=value, items=self.items)


def surveyed(space: Space, executor: Executor, names: Names) -> tuple[Space, list[Note]]:
    """The space with its `gaps`, and the warnings."""
    pairs = space.metric == "precomputed"
    if space.metric in BINARY_METRICS or not (pairs or space.has_coordinates):
        return space, []
    sample = _sample(space.rows)
    far = far_values(space.rows, executor, pairs, sample)
    if far is None:
        return space, [] if pairs else _dominance(sample, names)
    gaps = None
    if space.metric not in ("cosine", "correlation"):  # these distances are bounded
        gaps = _gaps(space.rows, far, pairs, executor)
    consequence = "Maps and scores take it as it is."
    if gaps:
        consequence = (
            "So that it does not crush the other items, methods are fitted with the gap narrowed. "
            "pca, cmds, your own methods and the scores take it as it is."
        )
    return replace(space, gaps=gaps), [far.note(names, consequence)]


def far_values(rows: Rows, executor: Executor, pairs: bool = False, sample: Any = None) -> FarValues | None:
    """With `pairs`, the rows are distances, and a size is the distance itself."""
    if rows.dtype.itemsize == 1:  # 8 bits leave no room for a gap that would matter
        return None
    sample = _sample(rows) if sample is None else sample
    centre = np.zeros(rows.shape[1]) if pairs else _medians(sample)
    sizes = sample if pairs else _radii(sample, centre)
    if not sizes.any():
        return None
    reach = float(np.quantile(sizes[sizes > 0], 0.5, method="lower"))
    blocks = value_blocks(rows, executor.block_bytes)
    while True:
        within, found = zip(*executor.map(_beyond, blocks, rows, centre, reach), strict=True)
        if not (far := [part for part in found if part]):
            return None
        if max(within) <= reach:
            columns = np.unique(np.concatenate([part.columns for part in far]))
            return FarValues(reach, columns, centre[columns], sum(part.items for part in far), far[0].first)
        reach = max(within)


def _sample(rows: Rows) -> Any:
    """float64. Runs of consecutive items, so that few chunks of a stored bank are read."""
    items, width = rows.shape
    is_sparse = sparse.issparse(rows[:1])
    most = SAMPLE_ITEMS if is_sparse else int(np.clip(SAMPLE_VALUES // width, SAMPLE_RUNS, SAMPLE_ITEMS))
    if items <= most:
        return rows[:].astype(np.float64)
    length = most // SAMPLE_RUNS
    runs = [rows[at : at + length] for at in np.linspace(0, items - length, SAMPLE_RUNS).astype(int).tolist()]
    return (sparse.vstack(runs, format="csr") if is_sparse else np.vstack(runs)).astype(np.float64)


def _medians(sample: Any) -> np.ndarray:
    """Each is a value of its column, so it does not lie in a gap."""
    columns = full_columns(sample) if sparse.issparse(sample) else slice(None)
    medians = np.zeros(sample.shape[1])
    medians[columns] = np.sort(dense(sample[:, columns]), axis=0)[(sample.shape[0] - 1) // 2]
    return medians


def _radii(sample: Any, medians: np.ndarray) -> np.ndarray:
    if sparse.issparse(sample):
        return np.sqrt(centre_full_columns(sample, medians)[0].power(2).sum(axis=1))
    return np.linalg.norm(sample - medians, axis=1)


def _beyond(block: slice, rows: Rows, centre: np.ndarray, reach: float) -> tuple[float, FarValues | None]:
    """The largest size above `reach` that is not far from it, and the values that are."""
    found = rows[block]
    low, high = dense(found.min(axis=0)).ravel(), dense(found.max(axis=0)).ravel()
    largest = np.maximum(high - centre, centre - low)
    columns = np.flatnonzero(largest > FAR * reach)
    within = float(np.max(largest, where=largest <= FAR * reach, initial=0))
    if not len(columns):
        return within, None
    values = dense(found[:, columns])
    sizes = np.abs(values - centre[columns])
    far = sizes > FAR * reach
    row, column = divmod(int(far.argmax()), len(columns))
    first = (block.start + row, int(columns[column]), float(values[row, column]))
    within = float(np.max(sizes, where=~far, initial=within))
    return within, FarValues(reach, columns, centre[columns], int(far.any(axis=1).sum()), first)


def _gaps(rows: Rows, far: FarValues, pairs: bool, executor: Executor) -> Gaps | None:
    columns, widest = None if pairs else far.columns, 2 * far.reach
    parts = executor.map(_block_stretches, value_blocks(rows, executor.block_bytes), rows, columns, widest)
    stretches = [_joined(np.vstack(column), widest) for column in zip(*parts, strict=True)]
    counts = [len(column) - 1 for column in stretches]
    # In a matrix of distances, one far item puts a far value in every row.
    few = (sum(counts) if pairs else far.items) <= max(FEW_ITEMS * rows.shape[0], 1)
    if sum(counts) > MOST_GAPS or not (few or max(counts) <= FEW_CODES):
        return None
    gaps, numbers = [], [None] if pairs else far.columns.tolist()
    for column, median, ends in zip(numbers, far.medians, stretches, strict=False):
        # All the gaps together are about as wide as the rest of the data.
        width = far.reach / (len(ends) - 1) / np.sqrt(len(stretches))
        steps = np.diff(ends.ravel(), prepend=ends[0, 0])
        steps[2::2] = width
        moved = np.cumsum(steps)
        fixed = np.abs(ends.ravel() - median).argmin()  # the stretch of the ordinary values stays
        gaps.append((column, ends.ravel().tolist(), (moved - moved[fixed] + ends.flat[fixed]).tolist()))
    return gaps


def _block_stretches(block: slice, rows: Rows, columns: np.ndarray | None, widest: float) -> list[np.ndarray]:
    values = dense(rows[block]).reshape(1, -1) if columns is None else dense(rows[block][:, columns]).T
    return [_joined(np.repeat(np.unique(column)[:, None], 2, axis=1), widest) for column in values]


def _joined(stretches: np.ndarray, widest: float) -> np.ndarray:
    """(stretches, 2), from lowest to highest value, with those joined that at most `widest` parts."""
    lows, highs = np.sort(stretches, axis=0).T
    parted = lows[1:] - highs[:-1] > widest
    return np.column_stack([lows[np.r_[True, parted]], highs[np.r_[parted, True]]])


def _dominance(sample: Any, names: Names) -> list[Note]:
    if sparse.issparse(sample):
        rows = centre_full_columns(sample, _medians(sample))[0]
        variances = rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2
    else:
        variances = (sample - sample[0]).var(axis=0)
    column = int(variances.argmax())
    share = float(variances[column] / (variances.sum() or 1))
    if share < DOMINANT or (variances > 0).sum() < 2:
        return []
    sentence = (
        f"The {names.feature(column)} holds {min(share, 0.999):.1%} of the variance, so the maps will show "
        "little else. If it is an id or has a unit of its own, drop it, or scale the columns with the step z."
    )
    return [Note("dominant-column", sentence, column=column, share=share)]
