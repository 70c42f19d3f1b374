"""A text file or a spreadsheet as a grid of text cells."""

import csv
import io
import re
import threading
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from nearfar.errors import BadInput, unknown
from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT, naming
from nearfar.storage.readers.libraries import library
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.tables.numbers import is_number, is_vector

MOST_COLUMNS = 250_000
SPREADSHEETS = (".xlsx", ".xlsm")
# In order of preference. A space stands for any run of blanks.
SEPARATORS = ("\t", ";", "|", ",", " ")
_CONTROLS = re.compile("[\x01-\x08\x0e-\x19]")
_field_limit = threading.Lock()

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray  # (rows, columns) of stripped text, without the empty rows
    lines: np.ndarray  # each row's line in the file, from 1
    lengths: np.ndarray  # how many fields each row had, before it was padded
    separator: str
    skipped: tuple[int, ...] = ()  # the lines that are not empty and were left out
    joined: tuple[int, ...] = ()  # the lines that go on with a quoted value of the row before

    def take(self, rows: np.ndarray | slice) -> "Grid":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows], lengths=self.lengths[rows])

    def keeping(self, rows: np.ndarray | slice) -> "Grid":
        """These rows. The others are skipped, and so named in the notes."""
        left = np.delete(self.lines, rows).tolist()
        return replace(self.take(rows), skipped=tuple(sorted([*self.skipped, *left])))

    @property
    def notes(self) -> list[Note]:
        """They name every line that is neither empty nor the start of a row."""
        kinds = (
            ("lines-skipped", "Skipped as a title or a remark", self.skipped),
            ("lines-joined", "Read as more of a quoted value from the line before", self.joined),
        )
        return [naming(code, start, [f"line {n}" for n in lines]) for code, start, lines in kinds if lines]


def decoded(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    found = min(matches, key=lambda match: match.encoding != "utf_8", default=None)  # valid UTF-8 is UTF-8
    text = str(found or "")
    head = text[: 2**16]
    if found is None or len(_CONTROLS.findall(head)) > len(head) / 100 or head.count("\0") > len(head) / 3:
        raise BadInput(
            f"{name} is neither in a format that nearfar reads, nor text in UTF-8, UTF-16 or Windows-1252."
        )
    return text.replace("\0", "")  # exports of fixed width pad with it


def read_grid(file: File, sheet: str | None = None, blanks: bool = True) -> Grid:
    """`blanks`: whether they may be what separates the fields."""
    if file.suffix in SPREADSHEETS:
        return _grid(_sheet_lines(file, sheet), "", file.name)
    text = decoded(file.read(), file.name).rstrip("\x1a")
    with _long_fields():
        separator = _separator(text[: 2**20], SEPARATORS if blanks else SEPARATORS[:-1])
        text, comments = _without_comments(text) if separator == " " else (text, ())
        quoted, joined = _quoting(text, separator, file.name)
        grid = _grid(_split(text, separator, quoted), separator, file.name)
    return replace(grid, skipped=comments, joined=joined)


@contextmanager
def _long_fields() -> Iterator[None]:
    """A cell may be a whole document. The limit belongs to the process, so it is put back."""
    with _field_limit:
        before = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(before)


def check_width(width: int, name: str) -> None:
    if width > MOST_COLUMNS:
        raise BadInput(
            f"{name} has {width:,} columns, and the limit for a table is {MOST_COLUMNS:,}. "
            "Save it as an array (.npy, zarr or HDF5)."
        )


def _lines(text: str, separator: str) -> Iterable[str]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    return lines if separator != " " else (line.replace("\t", " ").strip() + "\n" for line in lines)


def _without_comments(text: str) -> tuple[str, tuple[int, ...]]:
    """With the comments' lines emptied, and their numbers. In rows that begin with a name, # may be one."""
    if "#" not in text and "%" not in text:
        return text, ()

    def numbers(line: str) -> list[bool]:
        return [is_number(cell) for cell in line.split()]

    lines = list(_lines(text, ""))
    plain = (line for line in lines if line.strip() and not line.startswith(("#", "%")))
    usual = Counter(tuple(numbers(line)) for line in islice(plain, 20)).most_common(1)
    row = list(usual[0][0]) if usual else []
    comments = [at for at, line in enumerate(lines) if line.startswith(("#", "%")) and numbers(line) != row]
    for at in comments:
        lines[at] = "\n"
    return "".join(lines), tuple(at + 1 for at in comments)


def _quoting(text: str, separator: str, name: str) -> tuple[bool, tuple[int, ...]]:
    """Whether quotes enclose values, and the lines that go on with such a value.

    Text between blanks or tabs is often raw, so that a quote is just a character and must join no lines.
    """
    if '"' not in text:
        return True, ()
    lines, joined = list(_lines(text, separator)), list[int]()
    reader = csv.reader(lines, delimiter=separator or "\0", skipinitialspace=True, strict=True)
    while (first := reader.line_num + 1) <= len(lines):
        try:
            next(reader)
        except csv.Error:
            if separator in ("\t", " ", ""):
                return False, ()
            if reader.line_num > first:
                raise BadInput(f"{name}, line {first}, opens a quote that is not closed.") from None
        joined += [at + 1 for at in range(first, reader.line_num) if lines[at].strip()]
    if joined and _are_rows([line for line in lines if line.strip()], separator):
        return False, ()
    return True, tuple(joined)


def _are_rows(lines: list[str], separator: str) -> bool:
    """Whether each line is a whole row, though quotes seem to join some. Prose may hold a comma, too."""
    if separator in ("", " ") or len({line.count(separator) for line in lines}) > 1:
        return separator == " "
    numbers = {tuple(map(is_number, line.split(separator))) for line in lines[1:]}
    return separator == "\t" or any(map(all, zip(*numbers, strict=True)))


def _split(text: str, separator: str, quoted: bool = True) -> Iterator[Line]:
    quote = '"' if quoted else None
    reader = csv.reader(
        _lines(text, separator), delimiter=separator or "\0", quotechar=quote, skipinitialspace=True
    )
    first = 1
    for row in reader:
        if "".join(row).strip():
            yield first, row
        first = reader.line_num + 1


def _separator(head: str, separators: tuple[str, ...]) -> str:
    """Of those that split most lines, the one that leaves the most numbers. Empty for one column."""
    best, most = "", (-1, False)
    for separator, quoted in [(s, q) for s in separators for q in (True, False) if q or s.isspace()]:
        lines = islice(_split(head, separator, quoted), 200)
        marks = ("#", "%") if separator == " " else "# "
        rows = [row for _, row in lines if not row[0].startswith(marks)][:60]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            continue
        cells = [cell.strip() for row in rows for cell in row[:200]]
        numbers = sum(map(is_number, cells))
        regular = Counter(map(len, rows)).most_common(1)[0][1] >= 0.9 * len(rows) - 1
        if regular and any(map(is_vector, cells)):
            return separator
        wordy = 2 * numbers < len(cells) and (best or not (regular or 3 * numbers > len(cells)))
        # Blanks also stand between words, and within the cells of a table that another separator explains.
        within = wordy or (most[1] and numbers <= 2 * most[0])
        if (numbers, regular) > most and not (separator == " " and within):
            best, most = separator, (numbers, regular)
    return best


def _grid(lines: Iterator[Line], separator: str, name: str) -> Grid:
    numbers, lengths, parts = [], [], []
    for number, row in lines:
        check_width(len(row), name)
        numbers.append(number)
        lengths.append(len(row))
        parts.append(row if len(row) < 16 else np.array(row, TEXT))  # Python strings are 4 times the size
    if not parts:
        raise BadInput(f"{name} is empty.")
    if len(parts) * max(lengths) > 10 * sum(lengths) + 2**22:
        line = numbers[int(np.argmax(lengths))]
        raise BadInput(f"{name}, line {line}, has {max(lengths):,} fields, far more than the other lines.")
    cells = np.zeros((len(parts), max(lengths)), TEXT)
    for at in reversed(range(len(parts))):
        cells[at, : lengths[at]] = parts.pop()
    for at in range(0, len(cells), 1024):
        cells[at : at + 1024] = np.strings.strip(cells[at : at + 1024], " \t\r\n\u00a0\u200b\ufeff")
    return Grid(cells, np.array(numbers), np.array(lengths), separator)


def sheet_names(file: File) -> list[str]:
    """Of the sheets that hold anything."""
    return _used(_sheets(file))


def _sheets(file: File) -> dict[str, Any]:
    data = io.BytesIO(file.read())
    file.check_expansion(sum(member.file_size for member in zipfile.ZipFile(data).infolist()))
    openpyxl = library("openpyxl", "a spreadsheet")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        sheets = openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets
    for one in sheets:
        one.reset_dimensions()  # some writers state them wrongly
    return {one.title: one for one in sheets}


def _used(sheets: dict[str, Any]) -> list[str]:
    return [name for name, one in sheets.items() if any(any(row) for row in one.values)]


def _sheet_lines(file: File, sheet: str | None) -> Iterator[Line]:
    sheets = _sheets(file)
    if sheet is None:
        if len(used := _used(sheets)) > 1:
            raise BadInput(f"{file.name} has several sheets. Choose one with --variable: {', '.join(used)}.")
        sheet = (used or list(sheets))[0]
    if sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    for number, row in enumerate(sheets[sheet].values, 1):
        cells = ["" if value is None else str(value) for value in row]
        if "".join(cells).strip():
            yield number, cells
