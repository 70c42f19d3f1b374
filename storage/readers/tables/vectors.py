"""Vectors written as text: a list as Python, JSON or pgvector writes it, or an array as NumPy prints it."""

import re

import numpy as np

from nearfar.storage.readers.tables.numbers import is_missing

_START = re.compile(r"(array\()?\[\s*(np\.\w+\()?(-?\.?\d|nan)[-+.\w)]*[\s,]+(np\.\w+\()?(-?\.?\d|nan)")
_MARKS = re.compile(r"np\.\w+|array|dtype=\w+|[][(),]")


def is_vector(cell: str) -> bool:
    return bool(_START.match(cell)) and cell.endswith(("]", ")"))


def read_vectors(cells: np.ndarray) -> np.ndarray:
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
