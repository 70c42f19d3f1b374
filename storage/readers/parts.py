"""One source in several files: the parts of a table, or of an array."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import in_memory, open_plain_array
from nearfar.storage.readers.items import LazyRows, as_text, in_file, listed, naming
from nearfar.storage.readers.locations import File, explained
from nearfar.storage.readers.tables.frames import TYPED_TABLES, read_table
from nearfar.storage.readers.tables.table import Table
from nearfar.storage.reading import Reading

PARTS = (".npy", *TYPED_TABLES, ".csv", ".tsv")
TOLD = 5  # the parts whose notes are given in full


def find_parts(files: dict[str, File], source: str) -> dict[str, File]:
    """In natural order."""
    from natsort import natsorted

    parts = {name: files[name] for name in natsorted(files)}
    if len({file.suffix for file in parts.values()}) > 1:
        raise BadInput(
            f"{source} holds files of several formats: {listed(list(parts), 6)}. "
            "Name one file, or the parts of one source with a pattern such as '*.csv'."
        )
    return parts


def joined_table(parts: dict[str, File], source: str, reading: Reading) -> Table:
    tables = {}
    for name, file in parts.items():
        with explained(name):
            tables[name] = read_table(file, reading.header, reading.decimal)
    (first_name, first), *_ = tables.items()
    columns: list[list[np.ndarray]] = [[] for _ in first.names]
    for name, table in tables.items():
        if sorted(table.titles) != sorted(first.titles):
            raise BadInput(
                f"The parts of a table must have the same columns. {first_name} has {listed(first.titles)}; "
                f"{name} has {listed(table.titles)}."
            )
        places = {title: at for at, title in enumerate(table.titles)}
        for found, title in zip(columns, first.titles, strict=True):
            found.append(table.columns[places[title]])
    marks = {table.mark for table in tables.values()}
    joined = [_stacked(found) for found in columns]
    names = np.repeat(as_text(list(tables)), [table.length for table in tables.values()])
    lines = [np.arange(t.length) + 1 if t.lines is None else t.lines for t in tables.values()]
    return replace(
        first,
        source=source,
        columns=joined,
        lines=None if first.lines is None else np.concatenate(lines),
        mark=marks.pop() if len(marks) == 1 else None,
        notes=(_note(parts), *_of_all({name: table.notes for name, table in tables.items()})),
        warnings=_of_all({name: table.warnings for name, table in tables.items()}),
        files=names,
    )


def joined_array(parts: dict[str, File]) -> tuple[LazyRows, np.ndarray, Note]:
    """The rows, each row's file, and a note. A file that holds a vector is one item."""
    arrays = {}
    for name, file in parts.items():
        with explained(name):
            arrays[name] = open_plain_array(file)
    (first_name, first), *_ = arrays.items()
    side = int(len(first.shape) > 1)
    for name, array in arrays.items():
        if array.shape[side:] != first.shape[side:]:
            raise BadInput(
                f"The parts of an array must have rows of one shape. {first_name} is {first.shape}, "
                f"and {name} is {array.shape}."
            )
    counts = [array.shape[0] if side else 1 for array in arrays.values()]
    dtype = np.result_type(*{array.dtype for array in arrays.values()})
    joined = _Joined(list(arrays.values()), np.cumsum([0, *counts]), dtype)
    seekable = all(isinstance(array, LazyRows) and array.seekable for array in arrays.values())
    rows = LazyRows((sum(counts), *first.shape[side:]), dtype, partial(_open_joined, joined), seekable)
    return rows, np.repeat(as_text(list(arrays)), counts), _note(parts)


def _note(parts: dict[str, File]) -> Note:
    return naming("files-joined", f"The rows of {len(parts)} files were joined", list(parts), 3)


def _of_all(notes: dict[str, tuple[Note, ...]]) -> tuple[Note, ...]:
    """The first files' notes, and the names of the other files that have some."""
    names = [name for name, found in notes.items() if found]
    first = [note for name in names[:TOLD] for note in in_file(notes[name], name)]
    if len(names) <= TOLD:
        return tuple(first)
    return *first, naming("more-files", "Read alone, these files tell the like", names[TOLD:])


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    text = any(part.dtype.kind == "T" for part in parts)
    return np.concatenate([as_text(part) for part in parts] if text else parts)


@dataclass(frozen=True)
class _Joined:
    parts: list[Any]
    starts: np.ndarray
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        first, stop, _ = rows.indices(self.starts[-1])
        places = range(np.searchsorted(self.starts, first, "right") - 1, np.searchsorted(self.starts, stop))
        found = [self._rows(at, max(first - self.starts[at], 0), stop - self.starts[at]) for at in places]
        return np.concatenate(found, dtype=self.dtype)

    def _rows(self, at: int, first: int, stop: int) -> np.ndarray:
        part = self.parts[at]
        if len(part.shape) == 1:
            return in_memory(part)[None]
        if not isinstance(part, LazyRows):
            return part[first:stop]
        with part.open() as array:
            return array[first:stop]


@contextmanager
def _open_joined(joined: _Joined) -> Iterator[_Joined]:
    yield joined
