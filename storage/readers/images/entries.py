"""Where a picture's bytes lie: in a file, a zip or tar archive, or a Parquet column."""

import io
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

from nearfar.storage.readers.locations import File

TARS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True, slots=True)
class Entry:
    file: File
    container: str = ""  # zip, tar or parquet
    # zip: (number,); tar: (offset, size); parquet: (row group, row, column)
    place: tuple[Any, ...] = ()
    page: int = 0

    @property
    def address(self) -> str:
        """Changes when the bytes may have. The pages of a file share it."""
        return f"{self.file.url} {self.file.stamp} {self.place}"

    @property
    def in_stream(self) -> bool:
        """In a compressed tar, which is quick to read only from front to back."""
        return self.container == "tar" and not self.file.name.lower().endswith(".tar")

    def open(self) -> IO[bytes]:
        if not self.container:
            return self.file.open()
        if self.container == "parquet":
            group, row, column = self.place
            value = _row_group(self.file, group, column)[row].as_py()
            return io.BytesIO((value.get("bytes") if isinstance(value, dict) else value) or b"")
        archive = _archive(self.file, self.container, threading.get_ident())
        if self.container == "zip":
            return io.BytesIO(archive.read(archive.filelist[self.place[0]]))
        archive.fileobj.seek(self.place[0])
        return io.BytesIO(archive.fileobj.read(self.place[1]))


def container_of(file: File) -> str:
    return "zip" if file.name.lower().endswith(".zip") else "tar" if file.name.lower().endswith(TARS) else ""


def open_archive(stream: IO[bytes], container: str) -> Any:
    """Members are only ever read into memory, so none can be written anywhere."""
    return zipfile.ZipFile(stream) if container == "zip" else tarfile.open(fileobj=stream)


@lru_cache(maxsize=8)
def _archive(file: File, container: str, thread: int) -> Any:
    """Kept open, so that a block neither lists a zip again nor unpacks a tar from its start."""
    return open_archive(file.open(), container)


@lru_cache(maxsize=2)
def _row_group(file: File, group: int, column: str) -> Any:
    import pyarrow.parquet

    with file.open() as stream:
        return pyarrow.parquet.ParquetFile(stream).read_row_group(group, [column], use_threads=False)[column]
