"""The files under a store's root, in a folder or on S3. A write is whole or absent."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from nearfar.errors import BadInput, StoreError

PARTIAL = ".partial"
# With botocore's backoff, this rides out about half a minute of errors.
S3_OPTIONS = {
    "use_listings_cache": False,
    "config_kwargs": {"retries": {"max_attempts": 6, "mode": "standard"}},
}


class ReadOnly(StoreError):
    """A write to files that were opened for reading."""


@dataclass(frozen=True)
class Stat:
    size: int
    modified: float


@dataclass(frozen=True)
class Files:
    url: str  # an absolute path, or s3://bucket/prefix
    read_only: bool = False

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Files":
        text = os.fspath(location).removeprefix("file://")
        if text.startswith("s3://"):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise BadInput(f"A store is a folder or an s3:// URL, not {text}.")
        return cls(str(Path(text).expanduser().resolve()))

    @property
    def local(self) -> bool:
        return not self.url.startswith("s3://")

    @property
    def _fs(self) -> Any:
        if self.local:
            return fsspec.filesystem("file")
        try:
            return fsspec.filesystem("s3", **S3_OPTIONS)
        except ImportError:
            raise BadInput("A store on S3 needs s3fs. Install it with: pip install s3fs") from None

    def url_of(self, path: str) -> str:
        return f"{self.url}/{path}" if path else self.url

    def read(self, path: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return self._fs.cat_file(self.url_of(path))
        return None

    def write(self, path: str, data: bytes) -> None:
        with self._explained("write to"):
            self._put(path, data, "overwrite")

    def create(self, path: str, data: bytes) -> bool:
        """Write unless the file exists. Of several callers with different data, exactly one wins."""
        with self._explained("write to"), suppress(FileExistsError):
            self._put(path, data, "create")
            return True
        return self.read(path) == data  # a retried request may have met its own first attempt

    def stats(self, folder: str) -> dict[str, Stat]:
        """Every file below a folder, by its path from there."""
        root = self.url_of(folder).removeprefix("s3://")
        found = {}
        with self._explained("list"):
            if self.local:
                for parent, _, names in os.walk(root):
                    for name in names:
                        with suppress(FileNotFoundError):
                            stat = Path(parent, name).stat()
                            found[Path(parent, name).relative_to(root).as_posix()] = Stat(
                                stat.st_size, stat.st_mtime
                            )
            else:
                for name, info in self._fs.find(f"{root}/", detail=True).items():
                    # Some servers keep a folder that was emptied, and some clients write a marker for one.
                    if info["type"] == "file" and not name.endswith("/"):
                        found[name[len(root) + 1 :]] = Stat(info["size"], info["LastModified"].timestamp())
        return found

    def names(self, folder: str) -> list[str]:
        """What stands directly in a folder."""
        with self._explained("list"), suppress(FileNotFoundError):
            url = self.url_of(folder)
            paths = os.listdir(url) if self.local else self._fs.ls(url, detail=False)  # noqa: PTH208
            names = (path.rstrip("/").rpartition("/")[2] for path in paths)
            return sorted(name for name in names if not name.endswith(PARTIAL))
        return []

    def remove(self, path: str) -> None:
        with self._explained("delete from"), suppress(FileNotFoundError):
            self._fs.rm_file(self.url_of(path))

    def remove_folder(self, folder: str) -> None:
        with self._explained("delete from"), suppress(FileNotFoundError):
            if self.local:
                shutil.rmtree(self.url_of(folder))
            elif paths := [self.url_of(f"{folder}/{name}") for name in self.stats(folder)]:
                self._fs.rm(paths)

    def _put(self, path: str, data: bytes, mode: str) -> None:
        if not self.local:
            self._fs.pipe_file(self.url_of(path), data, mode=mode)
            return
        target = Path(self.url_of(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"{uuid.uuid4().hex}{PARTIAL}")
        try:
            partial.write_bytes(data)
            if mode == "create":
                target.hardlink_to(partial)
            else:
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        if self.read_only and action not in ("read", "list"):
            raise ReadOnly(f"The store {self.url} is open for reading only.")
        try:
            yield
        except BadInput:
            raise
        except Exception as error:  # botocore's errors share no base with the system's
            reason = getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot {action} the store {self.url}: {reason}") from error
