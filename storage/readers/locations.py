"""Files by path or URL: telling whether they changed, and opening them."""

import gzip
import io
import os
import re
import stat
import unicodedata
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import psutil
import xxhash

from nearfar.errors import BadInput
from nearfar.storage.readers import remote
from nearfar.storage.readers.remote import Options

WEB_TIMEOUT = 60  # seconds
# A compressed file may hold this many times its size, or the floor if that is more.
MOST_EXPANSION, EXPANSION_FLOOR = 200, 2**30
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup", ".zattrs")
ABSENT = -1  # the size of a file that a manifest names in vain
REMOTE_BLOCK = 2**22  # bytes that one request fetches
_HIDDEN = re.compile(r"(?:^|/)((?:\.|~\$)[^/]*|(?:__MACOSX|@eaDir)(?=/|$))")


@dataclass(frozen=True, slots=True)
class File:
    url: str  # an absolute path, or a URL
    size: int
    stamp: str  # 32 hex digits, which change when the content or the URL does
    options: Options = ()

    @classmethod
    def at(cls, url: str, size: int, version: str, options: Options = ()) -> "File":
        stamp = xxhash.xxh3_128_hexdigest(f"{url} {size} {version}".encode(errors="surrogateescape"))
        return cls(url, size, stamp, options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def path(self) -> str:
        """The URL without a query, which may be a signature."""
        return self.url.partition("?")[0] if is_web(self.url) else self.url

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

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

    def check_expansion(self, size: int, advice: str = "unpack it first") -> None:
        if size > self.most_bytes:
            raise BadInput(
                f"{self.name} expands to over {self.most_bytes:,} bytes. The limit is {MOST_EXPANSION} times "
                f"a file's size, or 1 GiB if that is more. If the data is real, {advice}."
            )

    def open(self) -> IO[bytes]:
        if remote.is_remote(self.url):
            system = remote.filesystem(self.url, self.options)
            if self.size <= REMOTE_BLOCK:
                return io.BytesIO(_fetched(system, self))
            known = {"size": self.size} if self.url.startswith("s3://") else {}  # saves a request
            return system.open(self.url, "rb", block_size=REMOTE_BLOCK, **known)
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
        if not self.gzipped and remote.is_remote(self.url):
            return _fetched(remote.filesystem(self.url, self.options), self)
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
    path = name.partition("?")[0] if is_web(name) else name
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_hidden(path: str) -> bool:
    """Within a folder or an archive: what systems and editors leave there."""
    return any(found not in ZARR_MARKS for found in _HIDDEN.findall(path))


def absolute(path: str) -> str:
    text = path.removeprefix("file://")
    if is_web(text) or remote.is_remote(text):
        return text.rstrip("/")
    if "://" in text:
        raise BadInput(f"A source is a path, or an s3://, gs://, az://, http:// or https:// URL, not {path}.")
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


def check_memory(size: int, name: str, advice: str) -> None:
    """Refuse to read whole what this process could not hold."""
    process, most = psutil.Process(), psutil.virtual_memory().total
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        most = min(most, cap - process.memory_info().vms)
    if size > most:
        raise BadInput(
            f"{name} expands to about {size / 1e9:.1f} GB as it is read, and there are {most / 1e9:.1f} GB "
            f"of memory. If the data is real, {advice}."
        )


def find_file(url: str, options: Options = ()) -> File | None:
    """None for a folder, or for nothing."""
    with explained(url):
        if is_web(url):
            with urllib.request.urlopen(url, timeout=WEB_TIMEOUT) as reply:  # signed URLs refuse HEAD
                size, headers = int(reply.headers.get("Content-Length", 0)), reply.headers
            return File.at(url, size, headers["ETag"] or headers["Last-Modified"] or uuid.uuid4().hex)
        if remote.is_remote(url):
            return remote.with_access(options, partial(_find_remote, url))
        return local_file(url)


def require_file(path: str) -> File:
    if (file := find_file(absolute(path))) is None:
        raise BadInput(f"There is no file {path}.")
    return file


def printable(name: str) -> str:
    """The same name from macOS and elsewhere, with bytes that are not UTF-8 escaped."""
    if name.isascii():
        return name
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def local_file(path: str) -> File | None:
    try:
        found = os.stat(path)  # noqa: PTH116  (a Path for each of a million files is slow)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    # Copying can keep a file's size and time, but not the time of its inode's change.
    return File.at(path, found.st_size, f"{found.st_mtime_ns} {found.st_ctime_ns}")


def remote_file(url: str, size: int, version: str, options: Options) -> File:
    """An object whose service tells no version is read again each time."""
    return File.at(url, size, version or uuid.uuid4().hex, options)


def _find_remote(url: str, options: Options) -> File | None:
    try:
        info = remote.filesystem(url, options).info(url)
    except FileNotFoundError:
        return None
    return (
        remote_file(url, info["size"], remote.version_of(info), options) if info["type"] == "file" else None
    )


def _fetched(system: Any, file: File) -> bytes:
    """In one request. Without the range, s3fs would first ask for the size."""
    data = system.cat_file(file.url, start=0, end=file.size + 1) if file.size else b""
    if len(data) != file.size:
        raise OSError("it changed, or was cut short, while it was being read")
    return data


@lru_cache(maxsize=1)
def _downloaded(file: File) -> bytes:
    with urllib.request.urlopen(file.url, timeout=WEB_TIMEOUT) as reply:
        return reply.read()
