"""Maps, rows and tables as files for other programs. All are written a block at a time."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput

TABLES = (".csv", ".parquet")
SUFFIXES = (".npy", *TABLES)
BLOCK_VALUES, BLOCK_ROWS = 2**22, 2**16

# Spreadsheets skip blanks and invisible characters before a formula, and some take full-width signs.
FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\u200b\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# Some spreadsheets split a CSV file at tabs and semicolons too.
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def check_target(path: Path, suffixes: Sequence[str] = SUFFIXES) -> None:
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"Cannot write {path}: the name must end in {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}: there is no folder {path.parent}.")


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before text that a spreadsheet would run. A negative number is left alone."""
    return f"'{text}" if FORMULA.match(text) and not NEGATIVE_NUMBER.fullmatch(text) else text


def csv_line(cells: Iterable[Any]) -> str:
    """One row with its newline. Text stays text and stays in its cell; None is an empty cell."""
    return ",".join(map(_cell, cells)) + "\n"


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = spreadsheet_text(value)
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def export_rows(path: Path, rows: Any, ids: Any, labels: Any, names: Sequence[str] | None = None) -> None:
    """`rows`, `ids` and `labels` need only take slices. A table has the columns id, label and `names`."""
    check_target(path)
    items, width = rows.shape
    size = max(1, min(BLOCK_VALUES // width, BLOCK_ROWS))
    spans = (slice(at, min(at + size, items)) for at in range(0, max(items, 1), size))
    blocks = ((span, block.toarray() if sparse.issparse(block := rows[span]) else block) for span in spans)
    if path.suffix.lower() == ".npy":
        header = {
            "descr": np.dtype(rows.dtype).str,
            "fortran_order": False,
            "shape": (int(items), int(width)),
        }
        with _whole_or_absent(path) as partial, partial.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for _, block in blocks:
                file.write(np.asarray(block, rows.dtype).tobytes())
        return
    texts = {"id": ids} if labels is None else {"id": ids, "label": labels}
    own = [f"{name}_" if name in texts else name for name in names or (f"dim{n + 1}" for n in range(width))]
    columns = ([*(text[span] for text in texts.values()), *block.T] for span, block in blocks)
    _write_table(path, [*texts, *own], columns)


def export_table(path: Path, blocks: Iterable[Mapping[str, Any]]) -> None:
    """Each block holds the same columns. There must be one, if only of empty arrays, for their names.

    A column with two axes holds a vector in each cell.
    """
    check_target(path, TABLES)
    rest = iter(blocks)
    first = next(rest)
    _write_table(path, list(first), ([block[name] for name in first] for block in chain([first], rest)))


def _write_table(path: Path, names: list[str], blocks: Iterator[list[Any]]) -> None:
    arrays = ([np.asarray(column) for column in block] for block in blocks)
    with _whole_or_absent(path) as partial:
        (_write_csv if path.suffix.lower() == ".csv" else _write_parquet)(partial, names, arrays)


def _write_csv(path: Path, names: list[str], blocks: Iterator[list[np.ndarray]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(csv_line(names))
        for block in blocks:
            file.writelines(",".join(row) + "\n" for row in zip(*map(_cells, block), strict=True))


def _cells(column: np.ndarray) -> Iterator[str]:
    if column.ndim == 2:
        return (f'"{vector}"' for vector in column.tolist())
    if column.dtype.kind == "f" and np.isnan(column).any():
        return ("" if math.isnan(value) else str(value) for value in column.tolist())
    if column.dtype.kind == "M":
        column = np.where(np.isnat(column), "", column.astype(str))
    return map(str if column.dtype.kind in "biuf" else _cell, column.tolist())


def _write_parquet(path: Path, names: list[str], blocks: Iterator[list[np.ndarray]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def typed(column: np.ndarray) -> Any:
        if column.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
        # Stated, since a block in which every text is missing would get a type of its own.
        return pa.array(column.tolist(), pa.string()) if column.dtype.kind in "OUT" else column

    tables = (pa.table(list(map(typed, block)), names=names) for block in blocks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
