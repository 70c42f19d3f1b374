"""What `--input` makes of an array, of a file's several arrays, of a table, and of a grid of cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput, unknown
from nearfar.notes import Note
from nearfar.storage.readers import texts
from nearfar.storage.readers.arrays.annotated import Annotated, with_cells
from nearfar.storage.readers.arrays.arrays import array_items, in_memory
from nearfar.storage.readers.arrays.variables import Variables, choose_variable, sides, with_vectors
from nearfar.storage.readers.images import manifests
from nearfar.storage.readers.items import SQUARE_KINDS, Items, as_text, listed
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.pairs import edges, graphs
from nearfar.storage.readers.pairs.matrices import (
    matrix_from_array,
    matrix_from_table,
    neighbour_items,
    spelling,
)
from nearfar.storage.readers.pairs.triangles import matrix_table
from nearfar.storage.readers.tables.cells import Grid
from nearfar.storage.readers.tables.features import Known, feature_items
from nearfar.storage.readers.tables.frames import frame_table
from nearfar.storage.readers.tables.numbers import has_fractions, is_word
from nearfar.storage.readers.tables.table import Table, grid_table
from nearfar.storage.readers.tables.vectors import with_vectors_read
from nearfar.storage.reading import Reading

MATRICES = ("dissimilarity", "similarity")
SQUARE_HINT = "looks like a matrix of pairs. If it is one, give --input dissimilarity or --input similarity."
COUNTS_HINT = Note("like-counts", "If the values are counts of words, --input text weights them by TF-IDF.")
MOST_INSPECTED = 2000  # the side of an array that is read only to see whether it is symmetric


def from_array(array: Any, source: str, reading: Reading, known: Known | None, *used: str) -> Items:
    """`used`: the options that the caller obeys."""
    if array.dtype.names:
        import pandas as pd

        table = frame_table(pd.DataFrame(in_memory(array)), source)
        return from_table(table, reading.model_copy(update={"variable": None}) if used else reading, known)
    usable = ["input", *used, *_edges_option(reading)]
    if known:  # a map's way with gaps passes to the items placed on it, whatever their format
        usable.append("missing")
    reading.only(f"{source}, which is an array", *usable)
    if reading.input == "neighbours":
        return neighbour_items(array, source)
    if reading.input in MATRICES:
        return matrix_from_array(array, source, reading.input, known)
    if reading.input == "graph":
        return graphs.graph_items(graphs.array_edges(array, source), reading.edges)
    if reading.input == "text" and array.dtype.kind in "OSUT" and len(array.shape) == 1:
        return texts.list_texts(as_text(in_memory(array)), reading, known)
    items = array_items(array, source)
    if reading.input == "text":
        return texts.count_items(items, source, reading.strict)
    return items if known else with_hints(items, source)


def from_variables(variables: Variables, source: str, reading: Reading, known: Known | None) -> Items:
    if list(variables) == [""]:
        return from_array(variables[""].load(), source, reading, known)
    name = choose_variable(variables, source, reading.variable, reading.input in SQUARE_KINDS)
    items = _from_variable(variables, name, source, reading, known)
    return items if variables[name].dtype.names else with_vectors(items, variables, name, reading.label)


def from_annotated(data: Annotated, source: str, reading: Reading, known: Known | None) -> Items:
    if reading.variable or reading.input in SQUARE_KINDS or "X" not in data.variables:
        name = choose_variable(data.variables, source, reading.variable, reading.input in SQUARE_KINDS)
    else:
        name = "X"
    items = with_cells(
        _from_variable(data.variables, name, source, reading, known), data.obs, source, reading
    )
    items = replace(items, notes=(*(n for n in items.notes if n.code != COUNTS_HINT.code), *data.notes))
    if reading.input in SQUARE_KINDS or not (genes := data.feature_names(name)):
        return items
    if known and genes != known.names:
        places = {gene: at for at, gene in enumerate(genes)}
        if absent := [gene for gene in known.names if gene not in places]:
            raise BadInput(f"{source} lacks features that the map was made from: {listed(absent)}.")
        genes, items = (
            known.names,
            replace(items, rows=in_memory(items.rows)[:, [places[g] for g in known.names]]),
        )
    return replace(items, feature_names=genes)


def from_grid(grid: Grid, file: File, reading: Reading, known: Known | None) -> Items:
    header, decimal, kind = reading.header, reading.decimal, reading.input
    if kind not in SQUARE_KINDS:
        table = grid_table(grid, file.name, header, decimal)
    elif kind == "neighbours" or _lists_pairs(grid, kind):
        table = edges.edge_table(grid, file.name, header, decimal)
        return _from_pairs(table, reading, known, "header", "decimal")
    else:
        table = matrix_table(
            grid, file.name, header, decimal, known.names if known and kind != "graph" else None
        )
        return _from_matrix(table, reading, known, "header", "decimal")
    return from_table(table, reading, known, {file.name: file}, "header", "decimal")


def from_table(
    table: Table, reading: Reading, known: Known | None, files: Mapping[str, File] | None = None, *used: str
) -> Items:
    """`files`: the table's own, beside which the images of a manifest lie."""
    if reading.input in SQUARE_KINDS:
        named = table.named(edges.STARTS) is not None and table.named(edges.ENDS) is not None
        width = len(table.names) - table.has_index
        narrow = width <= 3 or (reading.input == "graph" and table.length not in (width - 1, width))
        pairs = named or reading.input == "neighbours" or (narrow and table.length > 3)
        return (_from_pairs if pairs else _from_matrix)(table, reading, known, *used)
    usable = ["input", "label", "drop", *used]
    if reading.input == "text" and (documents := texts.column_texts(table, reading, known)):
        reading.only(f"{table.source}, which holds documents", *usable, "variable")
        return documents
    may_list = reading.input == "features" and not known
    if may_list and files and (pictures := manifests.manifest_items(table, files, reading)):
        reading.only(f"{table.source}, which lists images", *usable, "variable")
        return pictures
    table = _with_vectors(table, reading)
    reading.only(f"{table.source}, which is a table of features", *usable, "missing", "variable")
    square = not known and reading.input == "features" and _names_match(table)
    try:
        items = feature_items(table, reading, known)
    except BadInput as error:
        raise BadInput(f"{error} {table.source} {SQUARE_HINT}") if square else error from None
    if reading.input == "text":
        return texts.count_items(items, table.source, reading.strict)
    if known:
        return items
    if files and table.vectors:
        items = manifests.with_listed_thumbnails(items, table, files, reading)
    if edges.is_edge_list(table):
        sentence = f"{table.source} looks like a list of edges. If it is one, give --input graph."
        return items.warning(Note("like-edges", sentence))
    return items.warning(_like_matrix(table.source)) if square else with_hints(items, table.source)


def _with_vectors(table: Table, reading: Reading) -> Table:
    """With the vectors in its text read. `--variable` must name a column of vectors."""
    wanted = reading.variable
    if (
        wanted
        and (at := table.find(wanted)) is not None
        and (table.numbers(at).is_numeric or wanted.isdecimal())
    ):
        raise BadInput(
            f"--variable {wanted} does not apply to {table.source}: it takes the name of a column of "
            "vectors, images or documents."
        )
    table = with_vectors_read(table, wanted)
    if wanted and not table.vector(wanted):
        raise unknown("column of vectors", wanted, table.vectors)
    return table


def _like_matrix(source: str) -> Note:
    return Note("like-matrix", f"{source} {SQUARE_HINT}")


def _edges_option(reading: Reading) -> list[str]:
    return ["edges"] if reading.input == "graph" else []


def _names_match(table: Table) -> bool:
    """Whether the first column names the other columns."""
    if not 3 < table.length <= len(table.names) <= table.length + 2:
        return False
    shared = set(map(spelling, table.names[1:])) & set(map(spelling, table.text(0).tolist()))
    return len(shared) >= table.length - 1


def _from_variable(
    variables: Variables, name: str, source: str, reading: Reading, known: Known | None
) -> Items:
    found = variables[name]
    items = from_array(found.load(), f"{name!r} in {source}", reading, known, "label", "variable")
    if reading.variable:
        return items
    others = [other for other, variable in variables.items() if variable.is_matrix and other != name]
    advice = f" --variable chooses another: {listed(others, 8)}." if others else ""
    sentence = f"The array is {name!r} ({sides(found.shape)}).{advice}"
    return items.noting(Note("array-chosen", sentence, name=name, others=others[:8]))


def _lists_pairs(grid: Grid, kind: str) -> bool:
    """Whether the lines name pairs. A matrix has about as many lines as its widest has fields."""
    counts = (grid.cells != "").sum(axis=1)
    top = {cell.lower() for cell in grid.cells[0].tolist()}
    if top & set(edges.STARTS[:3]) and top & set(edges.ENDS[:3]):
        return True
    lower = counts[len(counts) // 2 :]
    if kind != "graph":
        names = grid.cells[:, 0].tolist()
        repeated = len(set(names)) < len(names) and (
            len(counts) > 5 or any(map(is_word, grid.cells[-1, 1:2]))
        )
        return bool(counts.max() <= 4 and np.median(lower) >= 3 and repeated)
    if np.strings.startswith(grid.cells[-1], "{").any():
        return True
    return bool(lower.max() <= 3 or (len(counts) > lower.max() + 6 and np.median(lower) < len(counts) / 2))


def _from_pairs(table: Table, reading: Reading, known: Known | None, *used: str) -> Items:
    usable = ["input", "variable", *used, *_edges_option(reading)]
    reading.only(f"{table.source}, which lists pairs", *usable)
    found = edges.table_edges(table, reading.variable)
    if reading.input == "graph":
        return graphs.graph_items(found, reading.edges)
    return edges.pair_items(found, reading.input, bool(known))


def _from_matrix(table: Table, reading: Reading, known: Known | None, *used: str) -> Items:
    usable = ["input", "label", "drop", *used, *_edges_option(reading)]
    reading.only(f"{table.source}, which is a matrix", *usable)
    if reading.input != "graph":
        return matrix_from_table(table, reading, reading.input, known)
    matrix = matrix_from_table(table, reading, "adjacency", None)
    found = graphs.adjacency_edges(matrix.rows, matrix.ids, table.source)
    items = graphs.graph_items(replace(found, notes=matrix.notes, warnings=matrix.warnings), reading.edges)
    return replace(items, labels=matrix.labels, columns=matrix.columns)


def with_hints(items: Items, source: str) -> Items:
    """Features that look like something else."""
    rows, shape = items.rows, items.rows.shape
    if sparse.issparse(rows):
        if shape[0] == shape[1] and not (rows != rows.T).nnz:
            sentence = f"{source} is symmetric. If it is an adjacency matrix, give --input graph."
            return items.warning(Note("like-adjacency", sentence))
        if rows.nnz and rows.data.min() >= 0 and not has_fractions(rows.data):
            return items.noting(COUNTS_HINT)
    elif len(shape) == 2 and 3 < shape[0] == shape[1] <= MOST_INSPECTED:
        matrix = in_memory(rows)
        if np.allclose(matrix, matrix.T, atol=0, equal_nan=True):
            return items.warning(_like_matrix(source))
    return items
