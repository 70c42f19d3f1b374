"""Where pictures' bytes lie: in files, zip or tar archives, or a Parquet column."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO, Any

import numpy as np
import xxhash

from nearfar.errors import BadInput
from nearfar.storage.readers.images.archives import container_of, is_stream, member_bytes
from nearfar.storage.readers.listings import DIGEST, Listing
from nearfar.storage.readers.locations import ABSENT, File, explained

WHOLE_UP_TO = 2**26  # bytes. A larger file, such as a stack of pages, is read where it is needed


@dataclass(frozen=True, slots=True)
class Entry:
    file: File
    place: tuple[int, ...] = ()  # in an archive, as `list_members` gives it; in Parquet, (row group, row)
    column: str = ""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """A failed read is BadInput, even if a decoder hid it. Any other error is a fault of the picture."""
        if self.place or self.file.size <= WHOLE_UP_TO:
            yield io.BytesIO(self._bytes())
            return
        with explained(self.file.url):
            raw = self.file.open()
        watched = _Watched(raw)
        try:
            with raw, io.BufferedReader(watched) as stream:
                yield stream
        finally:
            if watched.error:
                raise BadInput(f"Cannot read {self.file.url}: {watched.error}") from watched.error

    def _bytes(self) -> bytes:
        if self.file.size == ABSENT:
            raise ValueError("there is no such file")
        if self.place and not self.column:
            return member_bytes(self.file, self.place)
        with explained(self.file.url):
            if not self.column:
                return self.file.read()
            value = _row_group(self.file, self.place[0], self.column)[self.place[1]].as_py()
        return (value.get("bytes") if isinstance(value, dict) else value) or b""


@dataclass(frozen=True, eq=False)
class Entries:
    """Many entries, in arrays."""

    files: Listing
    file: np.ndarray  # each entry's place in `files`
    places: np.ndarray  # (entries, 0) for loose files
    column: str = ""

    @classmethod
    def loose(cls, files: Listing) -> "Entries":
        return cls(files, np.arange(len(files), dtype=np.int32), np.empty((len(files), 0), np.int64))

    def __len__(self) -> int:
        return len(self.file)

    def __getitem__(self, at: int) -> Entry:
        return Entry(self.files.file(self.file[at]), tuple(self.places[at].tolist()), self.column)

    def take(self, chosen: np.ndarray) -> "Entries":
        return replace(self, file=self.file[chosen], places=self.places[chosen])

    def block(self, chosen: np.ndarray) -> "Entries":
        """Like `take`, but without the other entries' files, so that it is small to send to a worker."""
        used, file = np.unique(self.file[chosen], return_inverse=True)
        return Entries(self.files.take(used), file, self.places[chosen], self.column)

    @property
    def are_loose(self) -> bool:
        return not self.places.shape[1]

    @property
    def are_remote(self) -> bool:
        return bool(len(self.files)) and not self.files.file(0).is_local

    @property
    def need_order(self) -> bool:
        """Whether they are quick to read only in `reading_order`."""
        if self.are_loose:
            return False
        archives = map(self.files.file, range(len(self.files)))
        return self.are_remote or any(container_of(file.name) and is_stream(file) for file in archives)

    def reading_order(self) -> np.ndarray:
        """Front to back in each file."""
        return np.arange(len(self)) if self.are_loose else np.lexsort((*self.places.T[1::-1], self.file))

    def addresses(self) -> np.ndarray:
        """For each entry a digest that changes when its bytes may have: its file's stamp, and its place."""
        words = self.files.stamps[self.file].view(np.uint64).reshape(-1, 2)
        if not self.are_loose:
            words ^= self.places[:, :2].astype(np.uint64)
            words ^= np.uint64(xxhash.xxh3_64_intdigest(self.column.encode()))
        return words.view(DIGEST).ravel()


class _Watched(io.RawIOBase):
    """Keeps the error of a failed read."""

    def __init__(self, raw: IO[bytes]) -> None:
        self.raw = raw
        self.error: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.raw.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            data = self.raw.read(len(buffer))
        except Exception as error:
            self.error = error
            raise
        buffer[: len(data)] = data
        return len(data)


@lru_cache(maxsize=2)
def _row_group(file: File, group: int, column: str) -> Any:
    import pyarrow.parquet

    with file.open() as stream:
        return pyarrow.parquet.ParquetFile(stream).read_row_group(group, [column], use_threads=False)[column]
