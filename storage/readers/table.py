"""A table: named columns, found among the titles, footers and blanks of a file."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfar.errors import BadInput, unknown
from nearfar.storage.readers.cells import Grid, check_width, read_grid
from nearfar.storage.readers.items import TEXT, as_text, distinct, listed
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.numbers import Numbers, decimal_mark, is_missing, is_number, read_numbers

ID_NAMES = ("id", "ids", "rownames", "row.names", "row_id", "index", "name", "node", "unnamed: 0")
LABEL_NAMES = ("label", "labels", "class", "classes", "target", "category", "group", "cluster")
HEADER_WORDS = {*ID_NAMES, *LABEL_NAMES, "source", "from", "src", "node1", "sample", "text", "path", "file"}
TOTALS = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|summe|gesamt):?", re.IGNORECASE)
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
        return as_text(self.columns[column])

    def numbers(self, column: int) -> Numbers:
        values = self.columns[column]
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

    names, columns = [], []
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        names, columns = [""], [as_text(frame.index.to_flat_index().to_numpy(object))]
    for name, values in frame.infer_objects().items():
        if values.dtype.kind in "biuf":
            found = {str(name): values.to_numpy(np.float64, na_value=np.nan) if values.hasnans else values}
        elif len(values) and isinstance(values.iloc[0], np.ndarray) and values.iloc[0].dtype.kind in "iuf":
            found = {f"{name}[{at}]": part for at, part in enumerate(np.stack(values.tolist()).T)}
        else:
            found = {str(name): as_text(values.astype(object).where(values.notna(), "").to_numpy())}
        names += found
        columns += [np.asarray(v, getattr(v.dtype, "numpy_dtype", None)) for v in found.values()]
    if not columns:
        raise BadInput(f"{source} has no columns.")
    return Table(source, names, columns)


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
        return 2 if len(cells) > 2 and wordy[1] and not number[1].any() else 1
    first, below = cells[0].tolist(), cells[1:]
    own = [name for name, column in zip(first, below.T, strict=True) if name not in column.tolist()]
    if any(name.lower() in HEADER_WORDS for name in own):
        return 1
    if not first[0] and len(below) and (below[:, 0] != "").all() and all(first[1:]):
        # An empty corner, unless it is a gap in a column of measurements.
        return int(not numeric[0] or _is_axis(below[:, 0]) or _is_axis(cells[0, 1:]))
    if not numeric.any():
        return int(usual and len(own) == len(first) and not any(re.search(r"\.\w{3,4}$", n) for n in first))
    # Columns are often named by numbers: 0, 1, 2 from pandas, or years, or wavelengths.
    axes = [_is_axis(row[numeric & number[0]]) for row in cells[:6]]
    counted = first[:2] == ["0", "1"] and any("." in cell for cell in below[:, :2].ravel().tolist())
    return int(axes[0] and not any(axes[1:]) and (_is_long_axis(cells[0, numeric & number[0]]) or counted))


def _is_axis(cells: np.ndarray) -> bool:
    """Whether these are numbers that rise in equal steps."""
    steps = np.diff(read_numbers(cells, "point").values)
    return bool(len(steps) and steps[0] > 0 and np.allclose(steps, steps[0]))


def _is_long_axis(cells: np.ndarray) -> bool:
    """Too regular for chance: a short run of data may well rise in equal steps."""
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells.tolist())
    return len(cells) >= 5 or years or (len(cells) >= 3 and cells[:2].tolist() == ["0", "1"])
