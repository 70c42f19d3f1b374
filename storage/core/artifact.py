"""A finished artifact, and reading its arrays.

An artifact is a zarr group. Its `zarr.json` is the completion mark: it is written last, and lists
every other file with its size and checksum.
"""

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from cachetools import LRUCache

from nearfar.errors import StoreError
from nearfar.storage.core import chunks, schema
from nearfar.storage.core.files import METADATA, Files

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DAMAGED = "work/damaged"


class Damaged(StoreError):
    """A stored file is missing, or is not what was written."""

    @property
    def fault(self) -> str:
        """The message without its advice."""
        return str(self).partition(". ")[0].rstrip(".")


def checksum(data: bytes) -> str:
    return f"{len(data)}:{xxhash.xxh3_64_hexdigest(data)}"


def json_checksum(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, allow_nan=False).encode())


def group_file(attributes: Mapping[str, Any]) -> bytes:
    return json.dumps(
        {"zarr_format": 3, "node_type": "group", "attributes": attributes}, allow_nan=False
    ).encode()


def damaged(files: Files, ref: str, what: str) -> Damaged:
    """The error, after leaving the note that makes the next run rebuild the artifact."""
    with suppress(StoreError):  # the store may be read-only
        files.write(f"{DAMAGED}/{ref}", what.encode())
    return Damaged(f"{ref} is damaged: {what}. The next run that needs it rebuilds it.")


@dataclass(frozen=True)
class Artifact:
    files: Files
    ref: str  # KIND/KEY
    attrs: Mapping[str, Any]
    listing: Mapping[str, str]  # the checksum of each file
    inputs: tuple[str, ...]  # the artifacts that it needs in order to be read or extended
    content: str  # tells two builds of one key apart

    @classmethod
    def load(cls, files: Files, ref: str) -> "Artifact | None":
        """None unless the artifact is complete."""
        if (data := files.read(f"{ref}/{METADATA}")) is None:
            return None
        return cls.from_mark(files, ref, data)

    @classmethod
    def from_mark(cls, files: Files, ref: str, data: bytes) -> "Artifact":
        try:
            attrs = json.loads(data)["attributes"]
            intact = attrs["nearfar"].pop("checksum") == json_checksum(attrs)
        except (ValueError, KeyError, TypeError):
            intact = False
        if not intact:
            raise damaged(files, ref, f"{METADATA} was changed")
        mark = attrs.pop("nearfar")
        return cls(files, ref, attrs, mark["files"], tuple(mark["inputs"]), json_checksum(mark["files"]))

    def __reduce__(self) -> tuple:
        return _reopen, (self.files, self.ref, self.content)

    def __contains__(self, name: str) -> bool:
        return f"{name}/{METADATA}" in self.listing

    def names(self, group: str = "") -> list[str]:
        """The arrays and groups that stand directly in a group."""
        paths = (path.rpartition("/") for path in self.listing)
        members = (folder.rpartition("/") for folder, _, file in paths if file == METADATA)
        return sorted(name for parent, _, name in members if parent == group)

    def arrays(self, group: str = "") -> list[str]:
        """Every array below a group, by its full name. A sparse one counts as one."""
        found = []
        for name in self.names(group):
            path = f"{group}/{name}" if group else name
            inside = [] if f"{path}/indptr" in self else self.arrays(path)
            found += inside or [path]
        return found

    def array(self, name: str) -> "StoredArray | StoredSparse":
        """Rows that are read when they are sliced."""
        if name not in self:
            raise KeyError(f"{self.ref} has no array {name!r}")
        return StoredSparse(self, name) if f"{name}/indptr" in self else StoredArray(self, name)

    def read(self, name: str) -> Any:
        """The whole array: a NumPy array, or a CSR array if it was written sparse."""
        return self.array(name).whole()

    def optional(self, name: str) -> Any:
        """The whole array, or None if the artifact lacks it."""
        if name in self:
            return self.read(name)
        if schema.declared(self.ref, name) is None:
            raise KeyError(f"{self.ref} is of a kind that has no array {name!r}")
        return None

    def attribute(self, name: str) -> Any:
        """An attribute that the schema declares. An optional one that is absent is None."""
        optional = schema.kind_of(self.ref).attributes[name].optional
        return self.attrs.get(name) if optional else self.attrs[name]

    def file(self, path: str) -> bytes:
        data = self.files.read(f"{self.ref}/{path}")
        if data is None or checksum(data) != self.listing[path]:
            raise damaged(self.files, self.ref, f"{path} {'is missing' if data is None else 'was changed'}")
        return data


@lru_cache(maxsize=8192)
def _reopen(files: Files, ref: str, content: str) -> Artifact:
    found = Artifact.load(files, ref)
    if found is None or found.content != content:
        raise Damaged(f"{ref} in the store {files.url} was removed or rebuilt while it was in use.")
    return found


_cache: LRUCache = LRUCache(128 * 2**20, getsizeof=lambda chunk: max(chunk.nbytes, 1024))
# Apart, since NumPy does not count the bytes of long strings, and all ids must never be held at once.
_text_cache: LRUCache = LRUCache(8)
_cache_lock = threading.Lock()


def set_cache_bytes(size: int) -> None:
    """How much of this process's memory keeps decoded chunks."""
    global _cache
    if size != _cache.maxsize:
        _cache = LRUCache(size, getsizeof=_cache.getsizeof)


@lru_cache(maxsize=8192)
def _layout(meta: bytes) -> tuple[tuple[int, ...], np.dtype, int]:
    array = chunks.describe(meta)
    return array.shape, np.dtype(array.dtype), array.chunks[0] if array.ndim else 1


@dataclass(frozen=True)
class StoredArray:
    """Sliced by rows, with a slice or an array of indices. It pickles as a reference."""

    artifact: Artifact
    name: str

    @cached_property
    def _meta(self) -> bytes:
        return self.artifact.file(f"{self.name}/{METADATA}")

    @property
    def shape(self) -> tuple[int, ...]:
        return _layout(self._meta)[0]

    @property
    def dtype(self) -> np.dtype:
        return _layout(self._meta)[1]

    def whole(self) -> np.ndarray:
        if not self.shape:
            return chunks.decode(self._meta, 0, self.artifact.file(f"{self.name}/c"))
        return self[:]

    def __getitem__(self, items: slice | np.ndarray) -> np.ndarray:
        shape, dtype, size = _layout(self._meta)
        wanted = np.arange(*items.indices(shape[0])) if isinstance(items, slice) else np.asarray(items)
        out = np.empty((len(wanted), *shape[1:]), dtype)
        if not out.size:
            return out
        if wanted.min() < 0 or wanted.max() >= shape[0]:
            raise IndexError(f"{self.artifact.ref}/{self.name} has {shape[0]} rows")
        if (np.diff(wanted) == 1).all():
            first, stop = int(wanted[0]), int(wanted[-1]) + 1
            for at in range(first // size * size, stop, size):
                low, high = max(at, first), min(at + size, stop)
                out[low - first : high - first] = self._chunk(at // size)[low - at : high - at]
            return out
        order = np.argsort(wanted // size, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(wanted[order] // size)) + 1):
            out[places] = self._chunk(int(wanted[places[0]]) // size)[wanted[places] % size]
        return out

    def _chunk(self, index: int) -> np.ndarray:
        path = f"{self.name}/{chunks.chunk_name(index, len(self.shape))}"
        key = (self.artifact.files.url, self.artifact.ref, self.artifact.content, path)
        cache = _text_cache if self.dtype.kind == "T" else _cache
        with _cache_lock:
            found = cache.get(key)
        if found is None:
            found = chunks.decode(self._meta, index, self.artifact.file(path))
            # An array that cannot stay whole would only push out those that can.
            if (
                found.nbytes * self.shape[0] / len(found) < _cache.maxsize / 2
                or found.nbytes <= chunks.CHUNK_BYTES
            ):
                with _cache_lock, suppress(ValueError):  # larger than the cache
                    cache[key] = found
        return found


@dataclass(frozen=True)
class StoredSparse:
    """A CSR matrix, stored as its three arrays and its shape."""

    artifact: Artifact
    name: str

    def _part(self, part: str) -> StoredArray:
        return StoredArray(self.artifact, f"{self.name}/{part}")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._part("shape")[:].tolist())

    @cached_property
    def dtype(self) -> np.dtype:
        return self._part("data").dtype

    def whole(self) -> "csr_array":
        return self[:]

    def __getitem__(self, items: slice | np.ndarray) -> "csr_array":
        from scipy.sparse import csr_array  # slow to import, and listing runs needs none

        wanted = np.arange(*items.indices(self.shape[0])) if isinstance(items, slice) else np.asarray(items)
        if not len(wanted):
            return csr_array((0, self.shape[1]), dtype=self.dtype)
        first, last = int(wanted.min()), int(wanted.max())
        starts = self._part("indptr")[first : last + 2]
        span = slice(int(starts[0]), int(starts[-1]))
        parts = self._part("data")[span], self._part("indices")[span], starts - starts[0]
        return csr_array(parts, shape=(last + 1 - first, self.shape[1]))[wanted - first]
