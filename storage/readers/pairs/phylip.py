"""PHYLIP's distance matrices: the number of items, then each one's name and values, on one or more lines."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product

import numpy as np

from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT, Items, distinct
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.pairs.matrices import check_side
from nearfar.storage.readers.tables.cells import decoded
from nearfar.storage.readers.tables.numbers import is_number

NAME_WIDTH = 10
_COUNT = re.compile(rb"(?:\xef\xbb\xbf)?\s*([1-9]\d*)[ \t]*[\r\n]")
# The columns for which a row has values.
LAYOUTS: dict[str, Callable[[int, int], range]] = {
    "a square": lambda row, count: range(count),
    "a lower triangle": lambda row, count: range(row),
    "an upper triangle": lambda row, count: range(row + 1, count),
    "a lower triangle with its diagonal": lambda row, count: range(row + 1),
    "an upper triangle with its diagonal": lambda row, count: range(row, count),
}

Row = tuple[str, np.ndarray]


def phylip_items(file: File, head: bytes, kind: str) -> Items | None:
    """None unless one of the layouts accounts for every line."""
    if not (first := _COUNT.match(head)) or (count := int(first[1])) < 3:
        return None
    lines = [line for line in re.split(r"[\r\n]+", decoded(file.read(), file.name)) if line.strip()][1:]
    if len(lines) < count:
        return None
    for split, (layout, columns) in product((_by_blanks, _by_width), LAYOUTS.items()):
        rows = _rows(lines, split, [len(columns(row, count)) for row in range(count)])
        if not rows or not _are_names([name for name, _ in rows]):
            continue
        check_side(count, file.name)
        matrix = np.full((count, count), np.nan)
        for at, (_, values) in enumerate(rows):
            matrix[at, columns(at, count)] = values
        if "diagonal" in layout and np.abs(matrix.diagonal() - (kind == "similarity")).max() > 1e-6:
            continue  # the names may end in numbers
        note = Note("phylip", f"The first line counts the items, and the matrix is {layout}.", layout=layout)
        return Items(kind, matrix, distinct(np.array([name for name, _ in rows], TEXT)), notes=(note,))
    return None


def _rows(lines: list[str], split: Callable[[str], tuple[str, list[str]]], lengths: list[int]) -> list[Row]:
    """Empty unless each row starts a line and has its length."""
    rest, rows = iter(lines), []
    with suppress(StopIteration, ValueError):
        for length in lengths:
            name, cells = split(next(rest))
            while len(cells) < length:
                cells += next(rest).split()
            if len(cells) > length:
                return []
            rows.append((name, np.array(cells, np.float64)))
        return [] if any(rest) else rows
    return []


def _by_blanks(line: str) -> tuple[str, list[str]]:
    """The name is the first word, and any after it that are no numbers."""
    cells = line.split()
    end = next((at for at in range(1, len(cells)) if is_number(cells[at]) or cells[at] == "nan"), len(cells))
    return " ".join(cells[:end]), cells[end:]


def _by_width(line: str) -> tuple[str, list[str]]:
    return line[:NAME_WIDTH].strip(), line[NAME_WIDTH:].split()


def _are_names(names: list[str]) -> bool:
    """As opposed to the first column of a matrix that has none. That starts with 0, or has fractions."""
    if not all(all(map(is_number, name.split())) for name in names):
        return all(names)
    return len(set(names)) == len(names) and all(map(str.isdecimal, names)) and names[0] != "0"
