"""Rows and lists on their way between tasks, as plain arrays on a shelf."""

from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, Shelf, row_blocks
from nearfar.dr_tasks.spaces.space import Space

Arrays = dict[str, Any]

SWEPT_ITEMS = 2**16  # of a space, among which one task reads those of a sample


class LostPart(RuntimeError):
    """Something that a finished step left on the shelf is gone, so the work must start again."""


def within(items: np.ndarray, span: slice) -> np.ndarray:
    """Those of the ascending items that lie in the span."""
    return items[slice(*np.searchsorted(items, [span.start, span.stop]))]


def stacked(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    return sparse.vstack(arrays, format="csr") if sparse.issparse(arrays[0]) else np.concatenate(arrays)


def rows_at(space: Space, items: np.ndarray, executor: Executor) -> Any:
    """In memory. A sample of a large space touches every chunk, so the workers share the reading."""
    blocks = row_blocks(len(items), -(-len(items) // (1 + space.items // SWEPT_ITEMS)))
    return stacked(list(executor.map(_rows, [items[block] for block in blocks], space)))


def _rows(items: np.ndarray, space: Space) -> Any:
    return space.rows[items]


def packed(rows: Any) -> Arrays:
    """Dense or sparse rows, as plain arrays for a shelf."""
    if not sparse.issparse(rows):
        return {"rows": rows}
    return {name: np.asarray(getattr(rows, name)) for name in ("data", "indices", "indptr", "shape")}


def bytes_in_row(rows: Any) -> int:
    """Of these dense or sparse rows, on average."""
    return sum(part.nbytes for part in packed(rows).values()) // rows.shape[0]


def unpacked(part: Arrays) -> Arrays:
    if "indptr" in part:
        arrays = part.pop("data"), part.pop("indices"), part.pop("indptr")
        part["rows"] = sparse.csr_array(arrays, shape=tuple(part.pop("shape")))
    return part


def required(shelf: Shelf, key: str) -> Arrays:
    if (found := shelf.get(key)) is None:
        raise LostPart(f"The part {key} of unfinished work is gone.")
    return found
