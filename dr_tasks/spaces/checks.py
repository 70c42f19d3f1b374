"""The refusals of data that no method can map, for arrays in memory and stored banks alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.spaces.distances import Rows, dense, on_sphere
from nearfar.errors import BadInput

FEWEST_ITEMS = 4
# Sums of squares over all features and pairs must stay within float64, whose range is about 1e±308.
LARGEST, SMALLEST = 1e140, 1e-140


@dataclass(frozen=True)
class Names:
    """What a message calls a row and a column: the user's names where there are any."""

    ids: Sequence[str] | np.ndarray | None = None
    features: Sequence[str] | np.ndarray | None = None

    def item(self, row: int) -> str:
        if self.ids is None or str(self.ids[row]) == str(row):
            return f"row {row} (counted from 0)"
        return f"item {str(self.ids[row])!r}"

    def feature(self, column: int) -> str:
        if self.features is None:
            return f"column {column} (counted from 0)"
        return f"column {str(self.features[column])!r}"


@dataclass(frozen=True)
class Fault:
    """Found in a block, and worded by the caller, who has the names."""

    message: str  # with {item} and perhaps {feature}
    row: int
    column: int = 0

    def error(self, names: Names) -> BadInput:
        return BadInput(self.message.format(item=names.item(self.row), feature=names.feature(self.column)))


def value_blocks(rows: Rows, block_bytes: int) -> list[slice]:
    """Row blocks of which several float64 copies fit the bytes."""
    items, width = rows.shape
    if sparse.issparse(first := rows[: min(items, 64)] if width > 256 else rows[:1]):
        width = 4 * max(first.nnz // first.shape[0], 64)
    return row_blocks(items, min(block_bytes // 8, 2**25) // (8 * width))


def first_fault(rows: Any, wrong: np.ndarray, message: str, start: int) -> Fault | None:
    """`wrong` marks values of dense rows, or stored values of sparse ones."""
    if not wrong.any():
        return None
    at = int(wrong.argmax())
    if sparse.issparse(rows):
        row, column, value = np.searchsorted(rows.indptr, at, "right") - 1, rows.indices[at], rows.data[at]
    else:
        (row, column), value = divmod(at, rows.shape[1]), rows.flat[at]
    shown = "NaN" if np.isnan(value) else f"{value:g}"
    return Fault(message.replace("{value}", shown), start + int(row), int(column))


def check_count(items: int) -> None:
    if items < FEWEST_ITEMS:
        raise BadInput(f"A map needs at least {FEWEST_ITEMS} items, and there are {items}.")


def check_values(rows: Rows, metric: str, executor: Executor, names: Names) -> None:
    """That each item has a distance to any other. This is all that is asked of new items."""
    if rows.dtype.kind != "f" and metric not in ("cosine", "correlation"):
        return
    for fault in executor.map(_fault, value_blocks(rows, executor.block_bytes), rows, metric):
        if fault:
            raise fault.error(names)


def check_rows(rows: Rows, metric: str, executor: Executor, names: Names) -> None:
    check_count(rows.shape[0])
    check_values(rows, metric, executor, names)
    first, widest = rows[:1], 0.0
    # Nearly always settled by the first few items.
    for block in [slice(0, FEWEST_ITEMS), *value_blocks(rows, executor.block_bytes)]:
        widest = max(widest, _spread(first, rows[block], metric))
        if widest > SMALLEST:
            return
    if widest:
        raise BadInput(f"The items differ by at most {widest:g}, too little to square. Rescale the data.")
    under = f" under the {metric} metric" if metric in ("cosine", "correlation", "jaccard") else ""
    raise BadInput(f"All {rows.shape[0]} items are equal{under}, so there is nothing to map.")


def _fault(block: slice, rows: Rows, metric: str) -> Fault | None:
    found = rows[block]
    values = found.data if sparse.issparse(found) else found
    if values.dtype.kind == "f":
        message = "There is {value} in {item}, {feature}. Remove or fill in such values."
        if fault := first_fault(found, ~np.isfinite(values), message, block.start):
            return fault
        message = "The value {value} in {item}, {feature}, is too large to square. Rescale the data."
        if fault := first_fault(found, np.abs(values) > np.float64(LARGEST), message, block.start):
            return fault
    if metric not in ("cosine", "correlation"):
        return None
    low, high = dense(found.min(axis=1)).ravel(), dense(found.max(axis=1)).ravel()
    if metric == "cosine":
        blank, what = np.maximum(-low, high) < SMALLEST, "all zeros"
    else:
        blank, what = high - low < SMALLEST, "the same in every column"
    message = f"The {metric} metric is undefined for {{item}}, which is {what}. Remove it, or change metric."
    return Fault(message, block.start + int(blank.argmax())) if blank.any() else None


def _spread(first: Any, rows: Any, metric: str) -> float:
    """The largest difference in any feature from the first item, as the metric sees them."""
    widest = 0.0
    origin = on_sphere(dense(first), metric)
    for block in row_blocks(rows.shape[0], 2**20 // rows.shape[1]):
        widest = max(widest, float(np.abs(on_sphere(dense(rows[block]), metric) - origin).max()))
    return 0.0 if metric in ("cosine", "correlation") and widest < 1e-14 else widest
