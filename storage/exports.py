"""Maps and rows as files for other programs."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput

SUFFIXES = (".npy", ".csv", ".parquet")
BLOCK_VALUES = 2**22


def check_target(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise BadInput(f"Cannot write {path}: the name must end in {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}: there is no folder {path.parent}.")


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula. Plain negative numbers are left alone."""
    return f"'{text}" if re.match(r"[=+\-@\t\r]", text) and not re.fullmatch(r"-\d+(\.\d+)?", text) else text


def export_rows(
    path: Path, rows: Any, ids: np.ndarray, labels: np.ndarray | None, names: Sequence[str] | None = None
) -> None:
    """Block by block, so that `rows` may be a stored bank. A table has the columns id, label and `names`."""
    check_target(path)
    items, width = rows.shape
    size = max(1, BLOCK_VALUES // width)
    spans = (slice(at, at + size) for at in range(0, items, size))
    blocks = ((span, block.toarray() if sparse.issparse(block := rows[span]) else block) for span in spans)
    texts = {"id": ids} if labels is None else {"id": ids, "label": labels}
    columns = [
        f"{name}_" if name in texts else name for name in names or (f"dim{n + 1}" for n in range(width))
    ]
    with _whole_or_absent(path) as partial:
        if path.suffix.lower() == ".npy":
            out = np.lib.format.open_memmap(partial, "w+", rows.dtype, (items, width))
            for span, block in blocks:
                out[span] = block
            out.flush()
        else:
            (_write_csv if path.suffix.lower() == ".csv" else _write_parquet)(partial, blocks, texts, columns)


def _write_csv(
    path: Path, blocks: Iterator[tuple[slice, Any]], texts: dict[str, Any], columns: list[str]
) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, [*texts, *columns]))
        for span, block in blocks:
            for *words, values in zip(
                *(column[span] for column in texts.values()), block.tolist(), strict=True
            ):
                writer.writerow([*map(spreadsheet_text, words), *values])


def _write_parquet(
    path: Path, blocks: Iterator[tuple[slice, Any]], texts: dict[str, Any], columns: list[str]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (
        pa.table([*(column[span].tolist() for column in texts.values()), *block.T], names=[*texts, *columns])
        for span, block in blocks
    )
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
