"""The files under a store's root, in a folder or on S3. A write is whole or absent."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nearfar.errors import BadInput, StoreError

METADATA = "zarr.json"
PARTIAL = ".partial"
OPTIONS_VARIABLE = "NEARFAR_STORE_OPTIONS"
# With botocore's backoff, this rides out about half a minute of errors.
S3_OPTIONS: dict[str, Any] = {
    "use_listings_cache": False,
    "config_kwargs": {"retries": {"max_attempts": 6, "mode": "standard"}},
}
CONFLICT_WAITS = (0.05, 0.1, 0.2, 0.5, 1, 2, 4, 8)  # seconds, before each new try after a 409
KEYS_AT_ONCE = 1000  # S3's limit for listing and deleting


class ReadOnly(StoreError):
    """A write to files that were opened for reading."""


class StoreDeleted(StoreError):
    """The store is gone, and no retry brings it back."""


@dataclass(frozen=True)
class Stat:
    size: int
    modified: float


@dataclass(frozen=True)
class Files:
    url: str  # an absolute path, or s3://bucket/prefix
    read_only: bool = False
    # s3fs's options as JSON. They travel to workers with this object, and may hold secrets.
    options: str = field(default_factory=lambda: os.environ.get(OPTIONS_VARIABLE, ""), repr=False)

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

    def url_of(self, path: str) -> str:
        return f"{self.url}/{path}" if path else self.url

    def read(self, path: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError, NotADirectoryError):
            url = self.url_of(path)
            return Path(url).read_bytes() if self.local else self._s3.cat_file(url)
        return None

    def write(self, path: str, data: bytes, *, flush: bool = False) -> None:
        """`flush` waits for the disk, for a file that cannot be made again after a power cut."""
        with self._explained("write to"):
            if self.local:
                with self._staged(path, data, flush) as partial:
                    partial.replace(self.url_of(path))
            else:
                self._put(path, data, "overwrite")

    def create(self, path: str, data: bytes) -> bool:
        """Write unless the file exists. Of several callers with different data, exactly one wins."""
        with self._explained("write to"), suppress(FileExistsError):
            if self.local:
                with self._staged(path, data) as partial:
                    Path(self.url_of(path)).hardlink_to(partial)
            else:
                self._put(path, data, "create")
            return True
        return self.read(path) == data  # a retried request may have met its own first attempt

    def check_not_deleted(self) -> None:
        if not (Path(self.url, METADATA).exists() if self.local else self.read(METADATA)):
            raise StoreDeleted(f"The store {self.url} was deleted or moved while it was in use.")

    def stats(self, folder: str) -> dict[str, Stat]:
        """Every file below a folder, by its path from there."""
        with self._explained("list"):
            if not self.local:
                return self._listed(folder, "")[0]
            root, found = self.url_of(folder), {}
            for parent, _, names in os.walk(root):
                for name in names:
                    with suppress(FileNotFoundError):
                        stat = Path(parent, name).stat()
                        found[f"{parent}/{name}"[len(root) + 1 :]] = Stat(stat.st_size, stat.st_mtime)
            return found

    def names(self, folder: str) -> list[str]:
        """The files and folders that stand directly in a folder, without hidden ones."""
        return sorted(self._entries(folder))

    def folders(self, folder: str) -> list[str]:
        return sorted(name for name, is_folder in self._entries(folder).items() if is_folder)

    def remove(self, path: str) -> None:
        with self._explained("delete from"), suppress(FileNotFoundError):
            if self.local:
                Path(self.url_of(path)).unlink()
            else:
                bucket, key = self._address(path)
                self._s3.call_s3("delete_object", Bucket=bucket, Key=key)

    def remove_folder(self, folder: str) -> None:
        with self._explained("delete from"), suppress(FileNotFoundError):
            if self.local:
                shutil.rmtree(self.url_of(folder))
                return
            bucket, prefix = self._address(folder)
            keys = [{"Key": f"{prefix}/{name}"} for name in self.stats(folder)]
            for at in range(0, len(keys), KEYS_AT_ONCE):
                batch = {"Objects": keys[at : at + KEYS_AT_ONCE], "Quiet": True}
                # The request succeeds even where its keys do not.
                if errors := self._s3.call_s3("delete_objects", Bucket=bucket, Delete=batch).get("Errors"):
                    raise OSError(f"{errors[0].get('Key')}: {errors[0].get('Code')}")

    def _entries(self, folder: str) -> dict[str, bool]:
        """For each name, whether it is a folder."""
        found = {}
        with self._explained("list"), suppress(FileNotFoundError, NotADirectoryError):
            if self.local:
                with os.scandir(self.url_of(folder)) as entries:
                    found = {entry.name: entry.is_dir() for entry in entries}
            else:
                files, folders = self._listed(folder, "/")
                found = dict.fromkeys(files, False) | dict.fromkeys(folders, True)
        return {
            name: is_folder
            for name, is_folder in found.items()
            if not name.startswith(".") and not name.endswith(PARTIAL)
        }

    @contextmanager
    def _staged(self, path: str, data: bytes, flush: bool = False) -> Iterator[Path]:
        """The data in a temporary file beside its place."""
        if path != METADATA:
            self.check_not_deleted()  # else the write would bring back a part of it
        folder = Path(self.url_of(path)).parent
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{uuid.uuid4().hex}{PARTIAL}"
        try:
            with partial.open("wb") as file:
                file.write(data)
                if flush:
                    file.flush()
                    os.fsync(file.fileno())
            yield partial
        finally:
            partial.unlink(missing_ok=True)

    @property
    def _s3(self) -> Any:
        try:
            from s3fs import S3FileSystem
        except ImportError:
            raise BadInput("A store on S3 needs s3fs. Install it with: pip install s3fs") from None
        try:
            given = {**json.loads(self.options or "{}")}
        except (ValueError, TypeError):
            raise BadInput(f'{OPTIONS_VARIABLE} must be a JSON object, such as {{"anon": true}}.') from None
        config = {"config_kwargs": S3_OPTIONS["config_kwargs"] | given.get("config_kwargs", {})}
        # With more concurrency, s3fs asks for a file's size before each read.
        return S3FileSystem(**S3_OPTIONS | {"max_concurrency": 1} | given | config)

    def _address(self, path: str) -> tuple[str, str]:
        bucket, _, key = self.url_of(path).removeprefix("s3://").partition("/")
        return bucket, key

    def _listed(self, folder: str, delimiter: str) -> tuple[dict[str, Stat], list[str]]:
        """Files and folders. s3fs's own listings take several requests where a folder is empty."""
        bucket, key = self._address(folder)
        prefix = f"{key}/" if key else ""
        request = {"Bucket": bucket, "Prefix": prefix, "Delimiter": delimiter, "MaxKeys": KEYS_AT_ONCE}
        files, folders = {}, []
        while True:
            page = self._s3.call_s3("list_objects_v2", **request)
            for one in page.get("Contents", []):
                if not one["Key"].endswith("/"):  # some clients write a marker for a folder
                    files[one["Key"][len(prefix) :]] = Stat(one["Size"], one["LastModified"].timestamp())
            folders += [one["Prefix"][len(prefix) : -1] for one in page.get("CommonPrefixes", [])]
            if not page.get("IsTruncated"):
                return files, folders
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _put(self, path: str, data: bytes, mode: str) -> None:
        """Services word their refusals differently, so only the status counts."""
        for wait in (*CONFLICT_WAITS, None):
            try:
                self._s3.pipe_file(self.url_of(path), data, mode=mode)
                return
            except OSError as error:
                reply = getattr(error.__cause__, "response", {})
                status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
                if status == 412:  # another writer came first
                    raise FileExistsError(path) from error
                if status != 409:  # 409: another write is under way, and may yet fail
                    raise
                if wait is None:
                    raise OSError(f"every write of {path} met another one") from error
                time.sleep(wait)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        if self.read_only and action not in ("read", "list"):
            raise ReadOnly(f"The store {self.url} is open for reading only.")
        try:
            yield
        except (BadInput, StoreError):
            raise
        except Exception as error:  # botocore's errors share no base with the system's
            if self.local and isinstance(error, FileNotFoundError):
                self.check_not_deleted()
            reason = getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot {action} the store {self.url}: {reason}") from error
