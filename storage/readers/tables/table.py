"""A table: named columns, found among the titles, footers and blanks of a file."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfar.errors import BadInput, unknown
from nearfar.storage.readers.items import TEXT, as_text, distinct, listed
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.tables.cells import Grid, check_width, read_grid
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
RULE = re.compile(r"[-\u2013\u2014=:_]*")  # under a header; also stands for no unit
AMBIGUOUS = "where the mark may be decimal or group thousands. Give --decimal point or --decimal comma."
PARQUET = (".parquet", ".pq")
TYPED_TABLES = (*PARQUET, ".feather", ".arrow", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]  # empty where a column has none
    columns: list[np.ndarray]  # of text, or of numbers where the format has types
    lines: np.ndarray | None = None
    mark: str | None = "point"
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    files: np.ndarray | None = None  # each row's, where the table is in parts
    categories: frozenset[int] = frozenset()  # the columns that are text by their type, whatever they spell

    @property
    def length(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def titles(self) -> list[str]:
        """A distinct name for every column."""
        names = [name or f"column {at + 1}" for at, name in enumerate(self.names)]
        return distinct(np.array(names, TEXT)).tolist()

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
        return Numbers(values.astype(np.float64), *np.zeros((2, len(values)), bool))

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
        """Numbers, if that is all the column holds; otherwise text."""
        found = self.numbers(column)
        plain = found.is_numeric and not found.text.any() and not found.ambiguous.any()
        return found.values if plain else self.text(column)


def read_table(
    file: File, header: str = "auto", decimal: str = "auto", sheet: str | None = None, usual: bool = True
) -> Table:
    """`usual`: whether to expect a header where the cells cannot tell."""
    if file.suffix in TYPED_TABLES:
        with file.seekable() as stream:
            return frame_table(_arrow_table(stream, file).to_pandas(), file.name)
    return grid_table(read_grid(file, sheet), file.name, header, decimal, usual)


def _arrow_table(stream: Any, file: File) -> Any:
    if file.suffix in PARQUET:
        import pyarrow.parquet

        parquet = pyarrow.parquet.ParquetFile(stream)
        check_width(len(parquet.schema_arrow), file.name)
        file.check_expansion(parquet.metadata.num_rows * parquet.metadata.num_columns)
        return parquet.read()
    import pyarrow.ipc
    import pyarrow.json

    if file.suffix in (".jsonl", ".ndjson"):
        return pyarrow.json.read_json(stream, pyarrow.json.ReadOptions(block_size=2**24))
    is_file = file.head(6) == b"ARROW1"
    return (pyarrow.ipc.open_file if is_file else pyarrow.ipc.open_stream)(stream).read_all()


def frame_table(frame: Any, source: str) -> Table:
    """From a pandas data frame. A column of equally long vectors becomes as many columns."""
    import pandas as pd

    check_width(len(frame.columns), source)
    names: list[str] = []
    columns, categories = [], set()
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        names, columns = [""], [as_text(frame.index.to_flat_index().to_numpy(object))]
    for name, values in frame.infer_objects().items():
        found = _frame_columns(str(name), values)
        categories |= {len(names)} if isinstance(values.dtype, pd.CategoricalDtype) else set()
        names += found
        columns += found.values()
    if not columns or not len(frame):
        raise BadInput(f"{source} is empty.")
    if names[0] == "Unnamed: 0":  # an index that pandas wrote and read again
        names[0] = ""
    return Table(source, names, columns, categories=frozenset(categories))


def _frame_columns(name: str, values: Any) -> dict[str, np.ndarray]:
    if values.dtype.kind in "biuf":
        dtype = np.float64 if values.hasnans else getattr(values.dtype, "numpy_dtype", None)
        return {name: values.to_numpy(dtype, **({"na_value": np.nan} if values.hasnans else {}))}
    present = values.dropna()
    first = present.iloc[0] if len(present) else None
    if (
        not isinstance(first, np.ndarray | list)
        or np.asarray(first).dtype.kind not in "iuf"
        or not len(first)
    ):
        return {name: as_text(values.astype(object).where(values.notna(), "").to_numpy())}
    if len(set(map(len, present))) > 1:
        return {name: as_text(values.map(str).to_numpy())}
    vectors = np.full((len(values), np.size(first)), np.nan)
    vectors[values.notna().to_numpy()] = np.stack(present.tolist()).reshape(len(present), -1)
    return {f"{name}[{at}]": part for at, part in enumerate(vectors.T)}


def grid_table(grid: Grid, source: str, header: str, decimal: str, usual: bool = True) -> Table:
    grid, notes = without_margins(grid)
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
            notes.append(
                "The numbers in the first row were taken for the columns' names. If not: --header no"
            )
        if top > 1:
            notes.append(
                f"Line {head.lines[chosen]} names the columns; the other lines of headings were skipped."
            )
        repeats = np.flatnonzero(body.cells[:, 0] == head.cells[chosen, 0])
        if len(repeats := repeats[(body.cells[repeats] == head.cells[chosen]).all(axis=1)]):
            notes.append(f"Repeats of the header were skipped: line {listed(body.lines[repeats])}.")
            body = body.take(np.delete(np.arange(len(body.lines)), repeats))
    warnings = []
    if len(body.cells) > 1 and TOTALS.fullmatch(word := body.cells[-1, 0]) and word not in body.cells[:-1, 0]:
        warnings.append(f"The last row, {word!r}, was taken for a summary and skipped.")
        body = body.take(slice(-1))
    used = np.flatnonzero((body.cells != "").any(axis=0) | (np.array(names, TEXT) != ""))
    columns = range(used[0], used[-1] + 1)
    mark = decimal_mark(body.cells, grid.separator) if decimal == "auto" else decimal
    table = Table(
        source, [names[at] for at in columns], [body.cells[:, at] for at in columns], body.lines, mark
    )
    return replace(table, notes=tuple(notes), warnings=tuple(warnings))


def without_margins(grid: Grid) -> tuple[Grid, list[str]]:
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
    if keep.all():
        return grid, []
    return grid.take(keep), [f"Skipped as a title or a remark: line {listed(grid.lines[~keep])}."]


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
