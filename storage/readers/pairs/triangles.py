"""The cells of a matrix as a table. Its lines may be ragged, and its names may be numbers."""

from dataclasses import replace

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT
from nearfar.storage.readers.tables.cells import Grid
from nearfar.storage.readers.tables.numbers import (
    decimal_mark,
    has_fractions,
    is_number,
    is_word,
    read_numbers,
)
from nearfar.storage.readers.tables.table import RULE, TOTALS, Table, without_margins

TOP = 20  # the lines among which the header is sought


def matrix_table(
    grid: Grid, source: str, header: str = "auto", decimal: str = "auto", known: list[str] | None = None
) -> Table:
    """`known`: the names that the columns may have, where the rows are other items."""
    whole, grid = grid, _without_comments(grid)
    if not any(any(map(is_number, row)) for row in grid.cells[:TOP, :200].tolist()):
        raise BadInput(f"{source} has no numbers. A matrix has a row and a column for each item.")
    counts = (grid.cells != "").sum(axis=1)
    ragged = not known and abs(counts[len(counts) // 4] - counts[3 * len(counts) // 4]) >= len(counts) / 4
    grid = _triangle_lines(grid) if ragged else without_margins(grid)
    used = np.flatnonzero((grid.cells != "").any(axis=0))
    grid = replace(grid, cells=grid.cells[:, used[0] : used[-1] + 1])
    grid = grid if ragged else _names_first(grid)
    top = _header_line(grid.cells, source, header, known)
    head, body = (None, grid) if top is None else (grid.cells[top], grid.take(slice(top + 1, None)))
    while head is not None and len(body.cells) > 1 and _is_heading(body.cells[0]):
        body = body.take(slice(1, None))
    if not len(body.cells):
        raise BadInput(f"{source} has a header and no rows.")
    kept = np.isin(whole.lines, body.lines if top is None else [grid.lines[top], *body.lines])
    notes = whole.keeping(kept).notes
    named = _has_row_names(body.cells, head, ragged, known)
    names = _column_names(head, body.cells, named)
    cells = np.pad(body.cells, ((0, 0), (0, max(len(names) - body.cells.shape[1], 0))), constant_values="")
    if ragged:
        cells = _right_aligned(cells, int(named), names)
    names += [""] * (cells.shape[1] - len(names))
    mark = decimal_mark(cells, grid.separator) if decimal == "auto" else decimal
    table = Table(source, names, list(cells.T), body.lines, mark, tuple(notes))
    return _without_totals(table) if named else table


def _without_comments(grid: Grid) -> Grid:
    remarks = np.strings.startswith(grid.cells[:, 0], "# ") & ((grid.cells != "").sum(axis=1) == 1)
    # A first line may give the number of items, as PHYLIP's does.
    first = [cell for cell in grid.cells[0].tolist() if cell]
    remarks[0] |= first == [str(len(remarks) - 1)] and is_word(grid.cells[-1, 0])
    return grid.take(~remarks) if remarks.any() and not remarks.all() else grid


def _names_first(grid: Grid) -> Grid:
    """The names of the rows may stand in the last column."""
    head, first, last = grid.cells[0].tolist(), grid.cells[1:, 0].tolist(), grid.cells[1:, -1].tolist()
    named = len(set(last)) == len(last) > 2 and (all(map(is_word, last)) or set(last) == set(head[:-1]))
    if named and not any(map(is_word, first)) and set(first) != set(head[1:]):
        return replace(grid, cells=np.roll(grid.cells, 1, axis=1))
    return grid


def _is_heading(row: np.ndarray) -> bool:
    """Units or a rule, below the header."""
    cells = row[:200].tolist()
    return not any(map(is_number, cells)) and (
        all(map(RULE.fullmatch, cells)) or sum(map(is_word, cells)) > 2
    )


def _triangle_lines(grid: Grid) -> Grid:
    """Without titles and remarks. The item at a triangle's tip may have a line with only its name."""
    counts = (grid.cells != "").sum(axis=1)
    rising = counts[len(counts) // 4] < counts[3 * len(counts) // 4]

    def holds_values(row: int) -> bool:
        cells = [cell for cell in grid.cells[row].tolist() if cell][:200]
        return any(map(is_number, cells)) and sum(map(is_word, cells[1:])) <= (len(cells) > 3)

    rows = range(len(counts))
    start, stop = next(filter(holds_values, rows), 0), next(filter(holds_values, rows[::-1]), 0) + 1
    headers = [row for row in range(start) if counts[row] >= max(counts.max() - 2, 2)][-1:]
    tip, edge = (start - 1, start) if rising else (stop, stop - 1)
    own = [cell for cell in grid.cells[edge].tolist() if cell]
    # Where the diagonal is there, the tip's line has a value.
    bare = (
        is_word(own[0]) and is_number(own[-1]) and read_numbers(np.array(own[-1:], TEXT), None).values[0] != 0
    )
    if (
        bare
        and tip in rows
        and counts[tip] == 1
        and grid.lines[max(tip, edge)] - grid.lines[min(tip, edge)] == 1
    ):
        start, stop = min(start, tip), max(stop, tip + 1)
    return grid.take(np.array([*headers, *range(start, stop)]))


def _header_line(cells: np.ndarray, source: str, header: str, known: list[str] | None) -> int | None:
    if header != "auto":
        return 0 if header == "yes" else None
    words = [sum(map(is_word, row)) for row in cells[: min(TOP, len(cells) - 1), 1:200].tolist()]
    if (
        words
        and max(words) >= max((min(cells.shape[1], 200) - 2) / 2, 1)
        and max(words) > _usual_words(cells)
    ):
        return int(np.argmax(words))
    first, side = [cell for cell in cells[0].tolist() if cell], cells[1:, 0].tolist()
    if len(cells) < 2 or 1 in cells.shape or len(set(first)) < len(first):
        return None
    if known:
        return 0 if set(first[1:]) <= set(known) and len(first) > 2 else None
    if is_word(cells[0, 0]) and is_word(side[0]):  # named rows, below numbered columns or none
        counted = [str(number) for number in range(len(cells))]
        return 0 if first[1:] in (counted[1:], counted[:-1]) and (cells[-1, 1:] != "").any() else None
    if not cells[0, 0] and is_word(side[0]):
        return 0
    if is_number(cells[0, 0]):  # a line more than there are columns; or R's header, which has no corner
        return (
            0 if len(first) == len(cells) - 1 and (cells[1:] != "").sum(axis=1).max() >= len(first) else None
        )
    if is_word(cells[0, 0]) or any(map(is_number, cells.diagonal()[1:].tolist())):
        return 0
    # With a blank diagonal, the first line and column may be names, or the first item's values.
    numbers = read_numbers(cells[0, 1:], "point").values
    if not all(side) or has_fractions(numbers) or len(first) < len(cells) - 1:
        return None
    if has_fractions(read_numbers(cells[1:200, 1:200].ravel(), "point").values):
        return 0
    if (np.diff(numbers) > 0).all():
        raise BadInput(
            f"The first line of {source} may be names or values. Give --header yes or --header no."
        )
    return None


def _usual_words(cells: np.ndarray) -> int:
    return sum(map(is_word, cells[-1, 1:200].tolist()))


def _has_row_names(cells: np.ndarray, head: np.ndarray | None, ragged: bool, known: list[str] | None) -> bool:
    side = cells[:, 0].tolist()
    if 2 * sum(map(is_word, side)) > len(side):
        return True
    if cells.shape[1] == 1 or not all(side) or len(set(side)) < len(side):
        return False
    if head is not None and (not head[0] or len(set(side) - set(head.tolist())) <= (len(side) > 3)):
        return True
    width = int((cells != "").any(axis=0).sum())
    if known:
        return width == (len(known) if head is None else int((head != "").sum())) + 1
    return not ragged and width == len(side) + 1


def _column_names(head: np.ndarray | None, cells: np.ndarray, named: bool) -> list[str]:
    """With an empty name above the names of the rows."""
    if head is None:
        return []
    names = head.tolist()
    while names and not names[-1]:
        names.pop()
    if not named or not names[0]:
        return names
    width = int(np.flatnonzero((cells != "").any(axis=0))[-1]) + 1
    no_corner = names[0] in cells[:, 0].tolist() or len(names) < width
    return ["", *names] if no_corner else ["", *names[1:]]


def _right_aligned(cells: np.ndarray, first: int, names: list[str]) -> np.ndarray:
    """An upper triangle whose lines all start at the left, moved to its place."""
    filled = cells[:, first:] != ""
    ends = np.where(filled.any(axis=1), filled.shape[1] - filled[:, ::-1].argmax(axis=1), 0)
    if len(cells) < 2 or (ends > ends[0] - np.arange(len(cells))).any():
        return cells
    moved, gap = np.zeros_like(cells), max(len(names) - first - ends[0], 0)
    moved[:, :first] = cells[:, :first]
    for row, end in enumerate(ends):
        moved[row, first + gap + row :][:end] = cells[row, first : first + end]
    return moved


def _without_totals(table: Table) -> Table:
    last, side = table.names[-1], table.columns[0]
    row, column = bool(TOTALS.fullmatch(side[-1])), bool(TOTALS.fullmatch(last))
    if not row and not column:
        return table
    name = side[-1] if row else last
    rows, columns = slice(table.length - row), slice(len(table.names) - column)
    return replace(
        table,
        names=table.names[columns],
        columns=[values[rows] for values in table.columns[columns]],
        lines=None if table.lines is None else table.lines[rows],
        warnings=(Note("summary-skipped", f"{name!r} was taken for a summary and skipped.", name=name),),
    )
