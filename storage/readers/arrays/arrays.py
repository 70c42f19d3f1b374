"""Single arrays: IDX and .npy files, and what any array means as items."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import Items, LazyRows, row_ids, transformed
from nearfar.storage.readers.locations import File

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}

Header = tuple[tuple[int, ...], bool, np.dtype]  # the shape, whether it lies by columns, and the type
Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class _Raw:
    """Rows that lie one after another in a file."""

    stream: IO[bytes]
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        first, stop, _ = rows.indices(self.shape[0])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        self.stream.seek(self.start + first * size)
        data = self.stream.read((stop - first) * size)
        if len(data) < (stop - first) * size:
            raise EOFError(f"it is cut short, and should hold {self.shape[0]} rows")
        return np.frombuffer(data, self.dtype).reshape(stop - first, *self.shape[1:])


@contextmanager
def _open_raw(opener: Opener, start: int, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[_Raw]:
    with opener() as stream:
        yield _Raw(stream, start, shape, dtype)


def is_idx(file: File) -> bool:
    return file.suffix == ".idx" or any(f"idx{rank}-" in file.name.lower() for rank in "1234")


def open_plain_array(file: File) -> LazyRows | np.ndarray:
    """An IDX or .npy file."""
    with file.unpacked() as stream:
        if file.suffix == ".npy":
            shape, by_columns, dtype = npy_header(stream)
        else:
            zeros, code, rank = struct.unpack(">HBB", stream.read(4))
            if zeros or code not in IDX_TYPES:
                raise BadInput(f"{file.name} is not an IDX file.")
            shape, by_columns = struct.unpack(f">{rank}I", stream.read(4 * rank)), False
            dtype = np.dtype(IDX_TYPES[code])
        refuse_objects(dtype, file.name)
        size, start = math.prod(shape) * dtype.itemsize, stream.tell()
        if not shape or (not file.gzipped and start + size > (file.size or math.inf)):
            raise BadInput(f"{file.name} is cut short, or holds no rows: its header gives the shape {shape}.")
        file.check_expansion(size)
    return stored_rows(file.unpacked, start, (shape, by_columns, dtype), not file.gzipped)


def npy_header(stream: IO[bytes]) -> Header:
    first = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(stream)


def refuse_objects(dtype: np.dtype, source: str) -> None:
    if dtype.hasobject:
        raise BadInput(
            f"{source} holds pickled objects, which are never loaded. "
            "Save it after .astype(float), or .astype(str) for text."
        )


def stored_rows(opener: Opener, start: int, header: Header, seekable: bool) -> LazyRows | np.ndarray:
    """An array that lies in a stream from `start`. One that lies column by column is read at once."""
    shape, by_columns, dtype = header
    if by_columns:
        with _open_raw(opener, start, shape[::-1], dtype) as turned:
            return turned[:].T
    return LazyRows(shape, dtype, partial(_open_raw, opener, start, shape, dtype), seekable)


def read_plain_array(file: File) -> np.ndarray:
    return in_memory(open_plain_array(file))


def in_memory(rows: Any) -> Any:
    if not isinstance(rows, LazyRows):
        return rows if sparse.issparse(rows) else np.asarray(rows)
    with rows.open() as array:
        return in_memory(array[: rows.shape[0]])


def array_items(rows: Any, source: str) -> Items:
    """Two axes are features, three are grey images, and four are images with channels first or last."""
    shape = tuple(rows.shape)
    if rows.dtype.kind not in "biuf":
        hint = " For documents, give --input text." if rows.dtype.kind in "OSUT" and len(shape) == 1 else ""
        raise BadInput(f"{source} must hold real numbers, and holds {rows.dtype}.{hint}")
    if len(shape) < 2 or 0 in shape:
        raise BadInput(f"{source} must have a row of numbers for each item, and has the shape {shape}.")
    picture = shape[2:] if len(shape) == 4 and shape[1] == 1 else shape[1:]
    if len(shape) == 4 and shape[1] == 3 and shape[3] > 4:
        note = Note("channels-first", "The second axis was taken for the colours.")
        return array_items(_channels_last(rows), source).noting(note)
    picture = (*picture, 1) if len(picture) == 2 else picture
    if len(picture) == 3 and picture[2] in (1, 3):
        return Items("images", rows, row_ids(shape[0]), image_shape=picture)
    items = Items("features", sparse.csr_array(rows) if sparse.issparse(rows) else rows, row_ids(shape[0]))
    if len(shape) == 2:
        return items
    return items.noting(Note("flattened", f"Each item's {shape[1:]} values were flattened.", shape=shape[1:]))


def _channels_last(rows: Any) -> Any:
    """From PyTorch's (items, 3, height, width)."""
    if not isinstance(rows, LazyRows):
        return np.moveaxis(rows if hasattr(rows, "dask") else np.asarray(rows), 1, -1)
    shape = (rows.shape[0], *rows.shape[2:], 3)
    return transformed(rows, partial(np.moveaxis, source=1, destination=-1), shape, rows.dtype)
