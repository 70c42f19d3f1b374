"""Columns of vectors. In text, one is a list as Python, JSON or pgvector writes it, or as NumPy prints it."""

import re
from dataclasses import replace

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import as_typed, listed
from nearfar.storage.readers.tables.numbers import is_missing, is_vector
from nearfar.storage.readers.tables.table import Table

_MARKS = re.compile(r"np\.\w+|array|dtype=\w+|[][(),]")


def with_vectors_read(table: Table, wanted: str | None) -> Table:
    """Each column of vectors in text becomes a column for each place. The one that is wanted must."""
    asked = table.find(wanted) if wanted else None
    for at, cells in reversed(list(enumerate(table.columns))):
        if cells.dtype.kind != "T" or not (at == asked or any(map(is_vector, cells[:20].tolist()))):
            continue
        try:
            vectors = _parsed(cells)
        except ValueError as error:
            fault = f"{table.where(error.args[0], at)}, {error.args[1]}."
            if at == asked:
                raise BadInput(fault) from None
            note = Note("not-vectors", f"{fault} The column is no feature.", name=table.titles[at])
            table = replace(table, warnings=(*table.warnings, note))
            continue
        names = [f"{table.titles[at]}[{place}]" for place in range(vectors.shape[1])]
        table = replace(
            table,
            names=[*table.names[:at], *names, *table.names[at + 1 :]],
            columns=[*table.columns[:at], *vectors.T, *table.columns[at + 1 :]],
            categories=frozenset(c if c < at else c + len(names) - 1 for c in table.categories - {at}),
        )
    return table


def _parsed(cells: np.ndarray) -> np.ndarray:
    """(cells, length), with NaN for a missing cell. A ValueError holds the row and what is wrong with it."""
    found = np.empty((len(cells), 0))
    for row, cell in enumerate(cells):
        if is_missing(cell):
            continue
        if "..." in cell:
            raise ValueError(row, "was shortened to '...' when NumPy printed it. Save lists, or Parquet")
        try:
            values = np.array(_MARKS.sub(" ", cell).split(), np.float64)
        except ValueError:
            raise ValueError(row, f"holds {cell[:60]!r}, which is not a vector of numbers") from None
        if not found.size:
            found = np.full((len(cells), len(values)), np.nan)
        if len(values) != found.shape[1]:
            raise ValueError(row, f"holds {len(values)} numbers, and the rows before it {found.shape[1]}")
        found[row] = values
    return found


def by_vector(table: Table, features: list[int]) -> list[str]:
    """The features' names, with one name for all the places of a vector."""
    used = set(features)
    whole = {at: name for name, places in table.vectors.items() if used.issuperset(places) for at in places}
    return list(dict.fromkeys(whole.get(at, table.titles[at]) for at in features))


def beside_vectors(table: Table, features: list[str]) -> list[Note]:
    """The numbers beside an embedding usually describe the items, and on a far larger scale."""
    vector = next((name for name in features if name in table.vectors), None)
    if vector is None or len(features) == 1:
        return []
    others = listed([name for name in features if name != vector], 5)
    sentence = (
        f"Beside the vectors of {vector!r}, the features include {others}, which may outweigh them. "
        f"To map the vectors alone: --variable {as_typed(vector)}"
    )
    return [Note("beside-vectors", sentence, name=vector)]
