"""A value for each pair of items: square or a triangle, with names or without."""

import math
import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import in_memory, read_plain_array
from nearfar.storage.readers.items import TEXT, Items, composed, distinct, listed, naming, row_ids
from nearfar.storage.readers.labels import places_of
from nearfar.storage.readers.locations import check_memory, explained, require_file
from nearfar.storage.readers.pairs.triangles import matrix_table
from nearfar.storage.readers.tables.cells import read_grid
from nearfar.storage.readers.tables.features import Known, described, set_aside
from nearfar.storage.readers.tables.frames import TYPED_TABLES, read_table
from nearfar.storage.readers.tables.table import Table
from nearfar.storage.reading import Reading

MOST_ITEMS = 50_000  # 20 GB
COPIES = 3  # of a matrix, while it is checked and made symmetric
# Completing a matrix takes time in the cube of its side. A larger one with gaps is a neighbour graph.
MOST_INCOMPLETE = 5000


@dataclass(frozen=True)
class _Matrix:
    source: str
    values: np.ndarray  # float64, NaN where unknown
    rows: list[str] | None = None
    columns: list[str] | None = None
    notes: tuple[Note, ...] = ()
    warnings: tuple[Note, ...] = ()


def matrix_from_array(array: Any, source: str, kind: str, known: Known | None) -> Items:
    """A vector holds the pairs in the order of SciPy's pdist. What a sparse matrix omits is unknown."""
    shape = tuple(array.shape)
    if array.dtype.kind not in "biuf" or len(shape) not in (1, 2) or 0 in shape:
        raise BadInput(f"{source} must be a matrix of numbers, and is {array.dtype} with the shape {shape}.")
    if sparse.issparse(array) and kind == "dissimilarity" and not known and shape[0] > MOST_INCOMPLETE:
        return neighbour_items(array, source).noting(too_large_to_complete(shape[0]))
    check_side(math.isqrt(math.prod(shape) * (3 - len(shape))), source)
    array = in_memory(array)
    if sparse.issparse(array):
        entries, values = (
            sparse.csr_array(array).tocoo(),
            np.full(shape, np.nan if kind == "dissimilarity" else 0.0),
        )
        values[entries.row, entries.col] = entries.data
    else:
        values = np.atleast_2d(array).astype(np.float64)
    return _items(_Matrix(source, values), kind, known)


def neighbour_items(matrix: Any, source: str) -> Items:
    """Row i holds the distances to item i's neighbours. It stays as it is, with any stored zeros."""
    if not sparse.issparse(matrix) or matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise BadInput(
            f"A neighbour graph is a sparse matrix of distances or a list of pairs, and {source} is neither. "
            "For a whole matrix give --input dissimilarity."
        )
    if matrix.shape[0] != matrix.shape[1]:
        raise BadInput(f"A neighbour graph is square, and {source} is {matrix.shape[0]} x {matrix.shape[1]}.")
    return Items("neighbours", sparse.csr_array(matrix, dtype=np.float64), row_ids(matrix.shape[0]))


def too_large_to_complete(count: int) -> Note:
    sentence = (
        f"The known pairs were taken as a neighbour graph, since unknown ones are estimated for at most "
        f"{MOST_INCOMPLETE} items, and there are {count}."
    )
    return Note("as-neighbours", sentence)


def matrix_from_table(table: Table, reading: Reading, kind: str, known: Known | None) -> Items:
    aside = set_aside(table, reading)
    numbers = {at: table.numbers(at) for at in range(len(table.names)) if at not in aside}
    texts = [at for at, found in numbers.items() if found.text.any() and not found.is_numeric]
    key = 0 if table.has_index else texts[0] if texts else None
    if key is None and 0 in numbers and len(numbers) - 1 == (len(known.names) if known else table.length):
        whole = numbers[max(numbers)].is_numeric  # not a triangle that lacks its first row
        key = 0 if whole and len(set(table.text(0).tolist())) == table.length else None
    axes = [at for at in numbers if at != key and at not in texts]
    if not axes:
        raise BadInput(f"{table.source} has no numbers. A {kind} matrix has a column for each item.")
    rows = None if key is None else table.text(key).tolist()
    names = [table.names[at] for at in axes]
    values = np.stack([table.checked(at, numbers[at]) for at in axes], axis=1)
    matrix = _Matrix(table.source, values, rows, names if all(names) else None, table.notes, table.warnings)
    items = _items(matrix, kind, known)
    if others := [at for at in (*texts, *aside) if at != key]:
        if len(items.ids) != table.length:
            raise BadInput(f"{table.source} has no row for some items, so its columns cannot describe them.")
        found = described(table, reading, kind, key, others)
        items = replace(items, labels=found.labels, columns=found.columns)
        return items.noting(
            naming("columns-kept", "Not part of the matrix", [table.titles[at] for at in others])
        )
    return items


def read_weights(path: str | os.PathLike[str], ids: np.ndarray) -> np.ndarray:
    """Square, in the order of the ids, with NaN where the file has no value."""
    file, ids = require_file(os.fspath(path)), np.asarray(ids, TEXT)
    with explained(file.name):
        if file.suffix == ".npy":
            items = matrix_from_array(read_plain_array(file), file.name, "weights", None)
        else:
            table = (
                read_table(file) if file.suffix in TYPED_TABLES else matrix_table(read_grid(file), file.name)
            )
            items = matrix_from_table(table, Reading(path=file.url), "weights", None)
    weights, names = items.rows, items.ids
    if np.array_equal(names, row_ids(len(names))):
        if len(names) == len(ids) - 1 and _is_triangle(weights):
            weights = _with_diagonal(weights)
        if len(weights) == len(ids):
            return weights
    places = places_of(ids, names)
    if (places >= 0).all():
        return weights[np.ix_(places, places)]
    if len(names) == len(ids) and np.array_equal(ids, row_ids(len(ids))):
        return weights  # the items have no names to match
    raise BadInput(
        f"{file.name} has weights for {len(names)} items, and there are {len(ids)}. "
        f"It has none for {listed(ids[places < 0], 5)}."
    )


def check_side(count: int, source: str) -> None:
    if count > MOST_ITEMS:
        raise BadInput(
            f"{source} is a matrix of {count:,} items, and the limit is {MOST_ITEMS:,}. "
            "Give the items' features, or the near pairs with --input neighbours or --input graph."
        )
    check_memory(
        COPIES * 8 * count**2, source, "give the items' features, or the near pairs with --input neighbours"
    )


def spelling(name: str) -> str:
    """What R leaves of a name in a header: 'Hook of Holland' is Hook.of.Holland, and 434 is X434."""
    return re.sub(r"^x(?=\d)|\.0+$|[\W_]", "", composed(name).casefold()) or name


def _items(matrix: _Matrix, kind: str, known: Known | None) -> Items:
    matrix = matrix if known else _squared(matrix, kind)
    ids = row_ids(len(matrix.values)) if matrix.rows is None else distinct(np.array(matrix.rows, TEXT))
    names = _respelled(matrix.columns, known.names) if known and matrix.columns else None
    return Items(kind, matrix.values, ids, feature_names=names, notes=matrix.notes, warnings=matrix.warnings)


def _respelled(names: list[str], others: list[str]) -> list[str]:
    """The names, as the others spell them."""
    exact, spelled = set(others), {spelling(name): name for name in others}
    if len(spelled) < len(exact):
        return names
    return [name if name in exact else spelled.get(spelling(name), name) for name in names]


def _squared(matrix: _Matrix, kind: str) -> _Matrix:
    if matrix.rows and matrix.columns:
        matrix = replace(matrix, columns=_respelled(matrix.columns, matrix.rows))
        if aligned := _by_names(matrix):
            return aligned
    values, names, notes = matrix.values, matrix.rows or matrix.columns, list(matrix.notes)
    if 1 in values.shape:
        values, names = _from_condensed(values.ravel(), matrix.source), None
        sentence = "The values were read as the pairs 1-2, 1-3, ..., 2-3, ..., as pdist orders them."
        notes.append(Note("condensed", sentence))
    elif values.shape[0] != values.shape[1] or _is_triangle(values):
        found = ~np.isnan(values)
        core = values[np.ix_(found.any(axis=1), found.any(axis=0))]
        if len(core) == core.shape[1] and _is_triangle(core) and len(core) >= max(values.shape) - 1:
            whole = len(core) == max(values.shape) and _has_diagonal(core, kind)
            values = core if whole else _with_diagonal(core)
            sentence = f"The matrix is a triangle {'with' if whole else 'without'} its diagonal."
            notes.append(Note("triangle", sentence, diagonal=bool(whole)))
    if values.shape[0] != values.shape[1]:
        raise BadInput(
            f"{matrix.source} must be a square matrix or a triangle, and has {values.shape[0]} rows and "
            f"{values.shape[1]} columns of numbers. Leave out a column that is no item with --drop."
        )
    if names and len(names) != len(values):
        raise BadInput(f"{matrix.source} has values for {len(values)} items, but names for {len(names)}.")
    return replace(matrix, values=values, rows=names, notes=tuple(notes))


def _by_names(matrix: _Matrix) -> _Matrix | None:
    """The columns in the order of the rows. None where the two are named in different ways."""
    rows, columns, values = matrix.rows or [], matrix.columns or [], matrix.values
    if rows == columns:
        return matrix
    shared, every = set(rows) & set(columns), {*rows, *columns}
    # A triangle without its diagonal may lack the first row and the last column, or the reverse.
    for ids in (rows, columns, [columns[0], *rows], [*rows, columns[-1]]):
        unique = (
            len(set(ids)) == len(ids) and len(set(rows)) == len(rows) and len(set(columns)) == len(columns)
        )
        in_order = all(names in (ids, ids[1:], ids[:-1]) for names in (rows, columns))
        if unique and set(ids) == every and (shared == every or in_order):
            place = {name: at for at, name in enumerate(ids)}
            square = np.full((len(ids), len(ids)), np.nan)
            square[np.ix_([place[name] for name in rows], [place[name] for name in columns])] = values
            if shared == every or _is_triangle(square):
                return replace(matrix, values=square, rows=ids)
    if not shared or columns == row_ids(len(columns)).tolist():
        return None
    differing = [(row, column) for row, column in zip(rows, columns, strict=False) if row != column]
    if len(rows) == len(columns) and not any(row in shared or column in shared for row, column in differing):
        pairs = [f"{row!r} and {column!r}" for row, column in differing]
        start = "Some rows and columns have different names, and were matched by order"
        warning = naming("names-differ", start, pairs, 3)
        return replace(matrix, warnings=(*matrix.warnings, warning))
    raise BadInput(
        f"The {len(rows)} rows and {len(columns)} columns of {matrix.source} must name the same items, each "
        f"once. Only in the rows: {listed(sorted(every - set(columns)), 5) or 'none'}. "
        f"Only in the columns: {listed(sorted(every - set(rows)), 5) or 'none'}."
    )


def _from_condensed(pairs: np.ndarray, source: str) -> np.ndarray:
    count = (1 + math.isqrt(1 + 8 * len(pairs))) // 2
    if count * (count - 1) != 2 * len(pairs):
        raise BadInput(
            f"{source} is a vector of {len(pairs)} values, which is not one for each pair of items."
        )
    square = np.full((count, count), np.nan)
    square[np.triu(np.ones((count, count), bool), 1)] = pairs
    return square


def _is_triangle(values: np.ndarray) -> bool:
    found = ~np.isnan(values)
    return not np.triu(found, 1).any() or not np.tril(found, -1).any()


def _has_diagonal(triangle: np.ndarray, kind: str) -> bool:
    """Whether the longest diagonal compares each item with itself."""
    diagonal, rounding = (
        triangle.diagonal(),
        1e-6 * np.nanmax(np.abs(triangle[np.isfinite(triangle)]), initial=0),
    )
    if kind == "weights" or np.isnan(diagonal).all() or not (np.abs(diagonal) > rounding).any():
        return True
    # No similarity exceeds that of both its items to themselves.
    return kind == "similarity" and not (triangle > np.maximum.outer(diagonal, diagonal) + rounding).any()


def _with_diagonal(triangle: np.ndarray) -> np.ndarray:
    lower = not np.triu(~np.isnan(triangle), 1).any()
    return np.pad(triangle, ((1, 0), (0, 1)) if lower else ((0, 1), (1, 0)), constant_values=np.nan)
