"""A table: named columns, found among the titles, footers and blanks of a file."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearfar.errors import BadInput, unknown
from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT, as_column, as_text, distinct, each, naming
from nearfar.storage.readers.tables.cells import Grid
from nearfar.storage.readers.tables.dates import read_dates
from nearfar.storage.readers.tables.numbers import (
    Numbers,
    decimal_mark,
    has_fractions,
    is_missing,
    is_number,
    read_numbers,
)

ID_NAMES = ("id", "ids", "rownames", "row.names", "row_id", "index", "name", "node", "unnamed: 0")
LABEL_NAMES = ("label", "labels", "class", "classes", "target", "category", "group", "cluster")
HEADER_WORDS = {*ID_NAMES, *LABEL_NAMES, "source", "from", "src", "node1", "sample", "text", "path", "file"}
TOTALS = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|summe|gesamt):?", re.IGNORECASE)
WHOLE = re.compile(r"(-?\d{1,15}(\.0+|\.\d+[eE]\+0\d)?)?", re.ASCII)
INTEGER = re.compile(r"[-+]?\d+", re.ASCII)
RULE = re.compile(r"[-\u2013\u2014=:_]*")  # under a header; also stands for no unit
AMBIGUOUS = "where the mark may be decimal or group thousands. Give --decimal point or --decimal comma."


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]  # empty where a column has none
    columns: list[np.ndarray]  # of text, or of numbers where the format has types
    lines: np.ndarray | None = None
    mark: str | None = "point"
    notes: tuple[Note, ...] = ()
    warnings: tuple[Note, ...] = ()
    files: np.ndarray | None = None  # each row's, where the table is in parts
    categories: frozenset[int] = frozenset()  # the columns that are text by their type, whatever they spell

    @property
    def length(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @cached_property
    def titles(self) -> list[str]:
        """A distinct name for every column."""
        names = [name or f"column {at + 1}" for at, name in enumerate(self.names)]
        return distinct(np.array(names, TEXT)).tolist()

    @cached_property
    def vectors(self) -> dict[str, list[int]]:
        """The columns NAME[0], NAME[1], ... that a column of vectors became, by NAME."""
        found: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            if match := re.fullmatch(r"(.+)\[\d+\]", name):
                found.setdefault(match[1], []).append(at)
        return found

    def vector(self, wanted: str | None) -> list[int]:
        """The columns of the vectors of this name, in any letter case. Empty if there are none."""
        lower = {name.lower(): places for name, places in self.vectors.items()}
        return self.vectors.get(wanted or "") or lower.get((wanted or "").lower(), [])

    @property
    def has_index(self) -> bool:
        """Whether the first column is unnamed among named ones, as pandas and R write the ids."""
        return not self.names[0] and any(self.names)

    def find(self, wanted: str) -> int | None:
        """A column by its name in any letter case, or by its number from 1."""
        titles = self.titles
        for names, name in ((titles, wanted), ([title.lower() for title in titles], wanted.strip().lower())):
            if name in names:
                return names.index(name)
        return int(wanted) - 1 if wanted.isdecimal() and 1 <= int(wanted) <= len(titles) else None

    def require(self, wanted: str) -> int:
        if (found := self.find(wanted)) is None:
            raise unknown("column", wanted, self.titles[:40])
        return found

    def named(self, names: tuple[str, ...]) -> int | None:
        lower = [name.lower() for name in self.names]
        return next((lower.index(name) for name in names if name in lower), None)

    def where(self, row: int, column: int) -> str:
        line = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        name = repr(self.names[column]) if self.names[column] else column + 1
        source = self.source if self.files is None or self.lines is None else self.files[row]
        return f"{source}, {line}, column {name}"

    def text(self, column: int) -> np.ndarray:
        """Whole numbers are plain, also where a spreadsheet or numpy.savetxt wrote 7.0 or 7.00e+00."""
        cells = as_text(self.columns[column])
        if not any("." in cell for cell in cells[:20].tolist()) or not all(
            map(WHOLE.fullmatch, cells.tolist())
        ):
            return cells
        values = read_numbers(cells, "point").values
        return cells if has_fractions(values) else as_text(values)

    def numbers(self, column: int) -> Numbers:
        values = self.columns[column]
        if column in self.categories:
            return Numbers(np.full(len(values), np.nan), values != "", np.zeros(len(values), bool))
        if values.dtype.kind == "T":
            return read_numbers(values, self.mark)
        none = np.broadcast_to(False, len(values))
        return Numbers(values.astype(np.float64, copy=False), none, none)

    def checked(self, column: int, found: Numbers, advice: str = "") -> np.ndarray:
        """The column's numbers, unless a cell holds text or could be read in two ways."""
        for cells, problem in ((found.ambiguous, AMBIGUOUS), (found.text, f"which is not a number.{advice}")):
            if cells.any():
                row = int(cells.argmax())
                raise BadInput(
                    f"{self.where(row, column)}, holds {self.columns[column][row][:60]!r}, {problem}"
                )
        return found.values

    def colouring(self, column: int) -> np.ndarray:
        """In the column's own type. Text becomes numbers or dates, if that is all it holds."""
        cells, found = self.columns[column], self.numbers(column)
        if column in self.categories or not (found.is_numeric or found.text.any()):
            return self.text(column)
        if cells.dtype.kind != "T":
            return as_column(cells)
        if found.text.any() or found.ambiguous.any():
            return self.text(column) if (dates := read_dates(cells)) is None else dates
        if not all(map(INTEGER.fullmatch, each(cells))):
            return found.values
        return cells.astype(np.int64) if np.abs(found.values).max() < 2**63 else cells


def grid_table(grid: Grid, source: str, header: str, decimal: str, usual: bool = True) -> Table:
    grid = without_margins(grid)
    notes = grid.notes
    top = _header_rows(grid.cells[:60, :200], usual) if header == "auto" else int(header == "yes")
    head, body = grid.take(slice(top)), grid.take(slice(top, None))
    if not len(body.cells):
        raise BadInput(f"{source} has a header and no rows.")
    names = [""] * grid.cells.shape[1]
    if top:
        chosen = int((head.cells != "").sum(axis=1).argmax())  # not a row of units, or of groups
        names = head.cells[chosen].tolist()
        names[0] = names[0].removeprefix("#").strip() or names[0]
        if (body.lengths == head.lengths[chosen] + 1).all() and (body.cells[:, -1] != "").any():
            names = ["", *names[:-1]]  # R's write.table gives the ids no field in the header
        elif (extra := (body.cells[:, head.lengths[chosen] :] != "").any(axis=1)).any():
            at = int(extra.argmax())
            raise BadInput(
                f"{source}, line {body.lines[at]}, has {body.lengths[at]} fields, and the header has "
                f"{head.lengths[chosen]}. A value that holds the separator must be in quotes."
            )
        if header == "auto" and 2 * sum(map(is_number, names)) > len(names):
            sentence = "The numbers in the first row were taken for the columns' names. If not: --header no"
            notes.append(Note("numbers-as-header", sentence))
        if top > 1:
            line, other = int(head.lines[chosen]), int(head.lines[1 - chosen])
            sentence = f"Line {line} names the columns; line {other}, of more headings, was skipped."
            notes.append(Note("headings-skipped", sentence, header=line, skipped=other))
        repeats = np.flatnonzero(body.cells[:, 0] == head.cells[chosen, 0])
        if len(repeats := repeats[(body.cells[repeats] == head.cells[chosen]).all(axis=1)]):
            lines = [f"line {line}" for line in body.lines[repeats]]
            notes.append(naming("header-repeated", "Repeats of the header were skipped", lines))
            body = body.take(np.delete(np.arange(len(body.lines)), repeats))
    warnings = []
    if len(body.cells) > 1 and TOTALS.fullmatch(word := body.cells[-1, 0]) and word not in body.cells[:-1, 0]:
        sentence = f"The last row, {word!r} in line {body.lines[-1]}, was taken for a summary and skipped."
        warnings.append(Note("summary-skipped", sentence, name=word, line=int(body.lines[-1])))
        body = body.take(slice(-1))
    used = np.flatnonzero((body.cells != "").any(axis=0) | (np.array(names, TEXT) != ""))
    columns = range(used[0], used[-1] + 1)
    mark = decimal_mark(body.cells, grid.separator) if decimal == "auto" else decimal
    table = Table(
        source, [names[at] for at in columns], [body.cells[:, at] for at in columns], body.lines, mark
    )
    return replace(table, notes=tuple(notes), warnings=tuple(warnings))


def without_margins(grid: Grid) -> Grid:
    """Without the titles above a table, the remarks below it and the comments within."""
    filled = grid.cells != ""
    counts, first = filled.sum(axis=1), grid.cells[np.arange(len(filled)), filled.argmax(axis=1)]
    usual = np.median(counts[len(counts) // 4 :])

    def is_remark(row: int) -> bool:
        corner = counts[row] == usual - 1 and not filled[row, filled[len(filled) // 2].argmax()]
        return counts[row] <= usual / 2 and not corner and not is_number(first[row])

    start, stop = 0, len(counts)
    while start < stop - 1 and is_remark(start):
        start += 1
    while stop > start + 1 and is_remark(stop - 1) and not any(map(is_number, grid.cells[stop - 1])):
        stop -= 1
    keep = ~((counts < usual) & np.strings.startswith(first, "# ") & (counts == 1))
    keep[:start] = keep[stop:] = False
    return grid if keep.all() else grid.keeping(keep)


def _header_rows(cells: np.ndarray, usual: bool) -> int:
    number = np.vectorize(is_number, [bool])(cells.astype(object))
    text = ~number & ~np.vectorize(is_missing, [bool])(cells.astype(object))
    rest = slice(len(cells) // 3 or 1, None)
    numeric = number[rest].sum(axis=0) > text[rest].sum(axis=0)
    if text[0, numeric].sum() > number[0, numeric].sum():
        wordy = text[:, numeric].sum(axis=1) > number[:, numeric].sum(axis=1)
        if len(cells) <= 2 or number[1].any():
            return 1
        return 2 if wordy[1] or all(map(RULE.fullmatch, cells[1].tolist())) else 1
    first, below = cells[0].tolist(), cells[1:]
    own = [name for name, column in zip(first, below.T, strict=True) if name not in column.tolist()]
    if any(name.lower() in HEADER_WORDS for name in own):
        return 1
    if not first[0] and len(below) and (below[:, 0] != "").all() and all(first[1:]):
        # An empty corner, unless it is a gap in a column of measurements.
        square = sorted(first[1:]) == sorted(below[:, 0].tolist()) or first[1:60] == below[:, 0].tolist()
        return int(not numeric[0] or square or _is_axis(below[:, 0]) or _is_axis(cells[0, 1:]))
    if not numeric.any():  # a file's name or a sentence is no heading
        return int(
            usual
            and len(own) == len(first)
            and not any(re.search(r"\.\w{3,4}$|(\w+\W+){4}", n) for n in first)
        )
    # Columns are often named by numbers: 0, 1, 2 from pandas, or years, or wavelengths.
    axes = [_is_axis(row[numeric & number[0]]) for row in cells[:6]]
    counted = first[:2] == ["0", "1"] and any("." in cell for cell in below[:, :2].ravel().tolist())
    return int(axes[0] and not any(axes[1:]) and (_is_long_axis(cells[0, numeric & number[0]]) or counted))


def _is_axis(cells: np.ndarray) -> bool:
    """Whether these are numbers that rise in equal steps, or are years or a long scale in order."""
    values = read_numbers(cells, "point").values
    if not len(steps := np.diff(values)):
        return False
    ordered = (steps > 0).all() or (steps < 0).all()
    years = ((values >= 1900) & (values < 2100)).all() and not has_fractions(values)
    return bool((ordered and (years or len(steps) >= 11)) or (steps[0] > 0 and np.allclose(steps, steps[0])))


def _is_long_axis(cells: np.ndarray) -> bool:
    """Too regular for chance: a short run of data may well rise in equal steps."""
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells.tolist())
    return len(cells) >= 5 or years or (len(cells) >= 3 and cells[:2].tolist() == ["0", "1"])
