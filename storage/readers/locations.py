"""Files by path or URL: listing them, telling whether they changed, and opening them."""

import glob
import gzip
import io
import os
import stat
import unicodedata
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from nearfar.errors import BadInput
from nearfar.storage.core.files import S3_OPTIONS
from nearfar.storage.readers.items import library

WEB_TIMEOUT = 60  # seconds
# A compressed file may hold this many times its size, or the floor if that is more.
MOST_EXPANSION, EXPANSION_FLOOR = 200, 2**30
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup", ".zattrs")


@dataclass(frozen=True, slots=True)
class File:
    url: str  # an absolute path, or a URL
    size: int
    stamp: str  # changes when the content does

    @property
    def name(self) -> str:
        path = self.url.partition("?")[0] if is_web(self.url) else self.url
        return path.rpartition("/")[2]

    @property
    def gzipped(self) -> bool:
        return self.name.lower().endswith(".gz")

    @property
    def suffix(self) -> str:
        """In lower case, and before any .gz."""
        return suffix_of(self.name.lower().removesuffix(".gz"))

    @property
    def most_bytes(self) -> int:
        return max(MOST_EXPANSION * self.size, EXPANSION_FLOOR)

    def check_expansion(self, size: int) -> None:
        if size > self.most_bytes:
            raise BadInput(
                f"{self.name} expands to over {self.most_bytes:,} bytes. The limit is {MOST_EXPANSION} times "
                "a file's size, or 1 GiB if that is more. If the data is real, unpack it first."
            )

    def open(self) -> IO[bytes]:
        if self.url.startswith("s3://"):
            return _s3().open(self.url, "rb", size=self.size, block_size=2**22)
        return io.BytesIO(_downloaded(self)) if is_web(self.url) else Path(self.url).open("rb")

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        with self.open() as raw:
            yield gzip.GzipFile(fileobj=raw) if self.gzipped else raw  # type: ignore[misc]

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For the formats that are not read from front to back."""
        with io.BytesIO(self.read()) if self.gzipped else self.open() as stream:
            yield stream

    def head(self, size: int) -> bytes:
        with self.unpacked() as stream:
            return stream.read(size)

    def read(self) -> bytes:
        if not self.gzipped:
            with self.open() as raw:
                return raw.read()
        parts: list[bytes] = []
        with self.unpacked() as stream:
            while part := stream.read(2**24):
                parts.append(part)
                self.check_expansion(len(parts) * 2**24)
        return b"".join(parts)


def suffix_of(name: str) -> str:
    _, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_hidden(path: str) -> bool:
    """Within a folder or an archive: what systems and editors leave there."""
    parts = [part for part in path.split("/") if part not in ZARR_MARKS]
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "@eaDir") for part in parts)


def absolute(path: str) -> str:
    text = path.removeprefix("file://")
    if is_web(text) or text.startswith("s3://"):
        return text.rstrip("/")
    if "://" in text:
        raise BadInput(f"A source is a path, or an s3://, http:// or https:// URL, not {path}.")
    return Path(os.path.abspath(Path(text).expanduser())).as_posix()  # noqa: PTH100  (links keep their names)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Each library has its own errors for a file that it cannot read."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise BadInput(f"Cannot read {name}: {reason}") from error


def find_file(url: str) -> File | None:
    """None for a folder, or for nothing."""
    with explained(url):
        if is_web(url):
            with urllib.request.urlopen(url, timeout=WEB_TIMEOUT) as reply:  # signed URLs refuse HEAD
                size, headers = int(reply.headers.get("Content-Length", 0)), reply.headers
            return File(url, size, f"{size} {headers['ETag'] or headers['Last-Modified'] or uuid.uuid4()}")
        try:
            if url.startswith("s3://"):
                info = _s3().info(url)
                return _s3_file(info) if info["type"] == "file" else None
            return _local_file(url)
        except (FileNotFoundError, NotADirectoryError):
            return None


def require_file(path: str) -> File:
    if (file := find_file(absolute(path))) is None:
        raise BadInput(f"There is no file {path}.")
    return file


def files_under(url: str) -> dict[str, File]:
    """The files in a folder, or that a glob matches, by their paths from the folder."""
    with explained(url):
        if url.startswith("s3://"):
            infos = (
                _s3().glob(url, detail=True) if glob.has_magic(url) else _s3().find(f"{url}/", detail=True)
            )
            files = [_s3_file(info) for info in infos.values() if info["type"] == "file"]
            root = _glob_root(url)
        elif Path(url).is_dir():
            files, root = list(_walk(url, set())), url
        else:
            root, files = _glob_root(url), []
            for match in glob.glob(url, recursive=True):  # noqa: PTH207
                if file := _local_file(match):
                    files.append(file)
                elif "**" not in url:
                    files += _walk(match, set())
    named = ((file.url[len(root) :].lstrip("/"), file) for file in files)
    return {printable(name): file for name, file in named if not is_hidden(name)}


def printable(name: str) -> str:
    """The same name from macOS and elsewhere, with bytes that are not UTF-8 escaped."""
    if name.isascii():
        return name
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def _glob_root(url: str) -> str:
    parts = url.split("/")
    return "/".join(parts[: next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))])


def _walk(folder: str, above: set[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in above or not Path(folder).is_dir():  # a link back up, or to nothing
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(f"{folder}/{entry.name}", above | {real})
            elif entry.is_file() and (file := _local_file(f"{folder}/{entry.name}")):
                yield file


def _local_file(path: str) -> File | None:
    found = os.stat(path)  # noqa: PTH116  (a Path for each of a million files is slow)
    if not stat.S_ISREG(found.st_mode):
        return None
    # Copying can keep a file's size and time, but not the time of its inode's change.
    return File(path, found.st_size, f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")


def _s3() -> Any:
    return library("s3fs", "nearfar[s3]", "from S3").S3FileSystem(**S3_OPTIONS)


def _s3_file(info: dict[str, Any]) -> File:
    return File(f"s3://{info['name']}", info["size"], f"{info['size']} {info['ETag']}")


@lru_cache(maxsize=1)
def _downloaded(file: File) -> bytes:
    with urllib.request.urlopen(file.url, timeout=WEB_TIMEOUT) as reply:
        return reply.read()
