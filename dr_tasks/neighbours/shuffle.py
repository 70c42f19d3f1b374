"""Rows and lists on their way between tasks, as plain arrays on a shelf."""

from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Shelf

Arrays = dict[str, Any]


class LostPart(RuntimeError):
    """Something that a finished step left on the shelf is gone, so the work must start again."""


def within(items: np.ndarray, span: slice) -> np.ndarray:
    """Those of the ascending items that lie in the span."""
    return items[slice(*np.searchsorted(items, [span.start, span.stop]))]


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
