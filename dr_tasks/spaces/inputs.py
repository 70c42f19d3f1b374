"""From what a Python user has in memory to a space."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.spaces.checks import Names, check_rows, check_values, first_fault
from nearfar.dr_tasks.spaces.dissimilarities import (
    MOST_INCOMPLETE_ITEMS,
    NewNeighbours,
    check_dissimilarities,
    matrix_space,
    neighbour_space,
    pair_weights,
)
from nearfar.dr_tasks.spaces.distances import METRICS, Rows, dense
from nearfar.dr_tasks.spaces.space import Space
from nearfar.dr_tasks.spaces.survey import surveyed
from nearfar.errors import BadInput, unknown
from nearfar.notes import Note


def space_from(x: Any, metric: str = "euclidean", weights: Any = None) -> tuple[Space, list[str]]:
    """The space of an array, a list, a data frame, a Dask array or a sparse matrix, and warnings."""
    if metric not in (*METRICS, "precomputed", "neighbours"):
        raise unknown("metric", str(metric), (*METRICS, "precomputed", "neighbours"))
    rows, names, warnings = _numbers(x)
    large_and_sparse = sparse.issparse(rows) and rows.shape[0] > MOST_INCOMPLETE_ITEMS
    if metric == "neighbours" or (metric == "precomputed" and large_and_sparse):
        if weights is not None:
            raise BadInput("Weights are for all pairs, and a neighbour graph lists only some.")
        space, found, note = neighbour_space(rows, names)
        return space, [*found, note] if metric == "precomputed" else found
    if metric == "precomputed":
        space, found = matrix_space(_pairs(rows), names)
        warnings += found
    else:
        space = Space(_flat(rows), metric)
        check_rows(space.rows, metric, Threads(1), names)
    space, surprises = surveyed(space, Threads(1), names)
    warnings += surprises
    if weights is not None:
        space = replace(space, weights=pair_weights(_pairs(_numbers(weights)[0], 0), space, names))
    return space, warnings


def rows_from(x: Any, space: Space) -> Rows:
    """New items for a space. Where it has no coordinates, they are distances to its items."""
    rows, names, _ = _numbers(x)
    rows = _flat(rows[None] if rows.ndim == 1 else rows)
    if space.metric == "neighbours" and sparse.issparse(rows) and rows.shape[1] == space.items:
        return NewNeighbours.of(rows, space, names)
    if not space.has_coordinates:  # what a sparse matrix omits is unknown, and not 0
        return new_dissimilarities(
            _pairs(rows) if sparse.issparse(rows) and rows.shape[1] == space.items else rows,
            space.items,
            names,
        )
    check_width(rows, space.rows.shape[1])
    check_values(rows, space.metric, Threads(1), names)
    return sparse.csr_array(rows) if space.is_sparse else dense(rows, rows.dtype)


def check_width(rows: Rows, features: int) -> None:
    if rows.shape[1] != features:
        raise BadInput(f"The new items have {rows.shape[1]} features, and the map's items have {features}.")


def new_dissimilarities(rows: Any, items: int, names: Names) -> np.ndarray:
    if rows.shape[1] != items:
        raise BadInput(
            f"A new item needs its dissimilarity to each of the map's {items} items, and has {rows.shape[1]}."
        )
    found = dense(rows).copy()
    message = "The dissimilarity in {item}, {feature}, is missing. New items need all of theirs."
    if fault := first_fault(found, np.isnan(found), message, 0):
        raise fault.error(names)
    check_dissimilarities(found, names)
    return found


def _numbers(x: Any) -> tuple[Any, Names, list[str]]:
    names, warnings = Names(), list[str]()
    if hasattr(x, "compute"):  # Dask
        x = x.compute()
    if hasattr(x, "to_pandas") and hasattr(x, "columns"):  # Polars, Arrow
        x = x.to_pandas()
    if hasattr(x, "select_dtypes"):
        numeric = x.infer_objects().select_dtypes(["number", "bool"], exclude="timedelta")
        if others := [str(name) for name in x.columns if name not in numeric.columns]:
            sentence = f"Columns that do not hold numbers were left out: {', '.join(others)}."
            warnings.append(Note("columns-left-out", sentence, columns=others))
        names = Names(x.index, numeric.columns)
        plain = all(isinstance(dtype, np.dtype) for dtype in numeric.dtypes)
        x = numeric.to_numpy() if plain else numeric.to_numpy(np.float64, na_value=np.nan)
    if sparse.issparse(x):
        matrix = sparse.csr_array(x, dtype=_working_dtype(x.dtype), copy=True)
        matrix.sum_duplicates()
        return matrix, names, warnings
    try:
        array = np.ma.filled(x.astype(np.float64), np.nan) if np.ma.is_masked(x) else np.asarray(x)
        array = array.astype(np.float64) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        raise BadInput(f"The data must be rows of numbers, all of one length: {error}") from None
    return array.astype(_working_dtype(array.dtype), order="C", copy=False), names, warnings


def _working_dtype(dtype: np.dtype) -> np.dtype:
    if dtype.kind not in "biuf":
        what = "text. For a file or a folder use nearfar.compare" if dtype.kind in "UST" else dtype.name
        raise BadInput(f"The data must hold real numbers, and holds {what}.")
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def _flat(rows: Any) -> Any:
    if rows.ndim < 2:
        raise BadInput(
            f"The data must have a row for each item, and has the shape {rows.shape}. "
            "For a single feature, use x.reshape(-1, 1)."
        )
    if 0 in rows.shape:
        raise BadInput(f"The data holds no numbers: its shape is {rows.shape}.")
    return rows if rows.ndim == 2 else rows.reshape(len(rows), -1)


def _pairs(matrix: Any, absent: float = np.nan) -> np.ndarray:
    """Square, from SciPy's condensed form too. A pair that a sparse matrix omits gets `absent`."""
    if sparse.issparse(matrix):
        entries, found = matrix.tocoo(), np.full(matrix.shape, float(absent))
        found[entries.coords] = entries.data
        return found
    side = round((1 + np.sqrt(1 + 8 * matrix.size)) / 2)
    if matrix.ndim == 1 and side * (side - 1) // 2 == matrix.size:
        from scipy.spatial.distance import squareform

        return squareform(matrix.astype(np.float64))
    return matrix
