"""Segments hold rows. Banks and spaces are ordered indexes over segments, which they share."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import xxhash
from cachetools import LRUCache, cached
from scipy import sparse

from nearfar.storage.core.artifact import Artifact, Damaged, StoredArray, StoredSparse
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.store import Store, make_ref

TEXT = np.dtypes.StringDType()
SEGMENT_BYTES, SEGMENT_ITEMS = 16 * 2**20, 8192
TEXT_BLOCK = 2**16  # strings that are in memory at once: one chunk of a stored array
# An index that uses less than this share of a segment copies its rows instead.
LEAST_USE = 0.25

# `Executor.map`: function(block, *shared) of every block, in order.
Map = Callable[..., Iterator[Any]]


def in_line(function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Iterator[Any]:
    """The `Map` of a caller without workers."""
    return (function(block, *shared) for block in blocks)


def digest(values: Any) -> str:
    """Of an array of numbers or text, or of a sparse matrix, with its shape and type."""
    if sparse.issparse(values):
        parts = values.data, values.indices.astype(np.int64), values.indptr.astype(np.int64)
        return digest(np.array([str(values.shape), *map(digest, parts)]))
    if values.dtype.kind in "OUT":
        # The JSON list of them all, a block at a time.
        text = xxhash.xxh3_128(b"[")
        for at in range(0, values.shape[0], TEXT_BLOCK):
            members = json.dumps(values[at : at + TEXT_BLOCK].tolist())[1:-1]
            text.update(f", {members}".encode() if at else members.encode())
        text.update(b"]")
        return text.hexdigest()
    found = xxhash.xxh3_128(f"{values.dtype.str}{values.shape}".encode())
    found.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return found.hexdigest()


def segment_items(row_bytes: float) -> int:
    return int(min(max(SEGMENT_BYTES // max(row_bytes, 1), 1), SEGMENT_ITEMS))


def obtain_segment(store: Store, identity: Any, arrays: Callable[[], Mapping[str, Any]]) -> Artifact:
    """`arrays` gives `rows`, and perhaps `thumbnails`. It is not called for a segment that exists."""
    return store.obtain(make_ref("segments", identity), lambda draft: write_segment(draft, arrays()))[0]


def write_segment(draft: Draft, arrays: Mapping[str, Any]) -> dict[str, Any]:
    for name, values in arrays.items():
        draft.write(name, values)
    return {"items": arrays["rows"].shape[0]}


@dataclass(frozen=True)
class Index:
    """Item i is row `offset[i]` of the segment `segments[segment[i]]`."""

    segments: tuple[str, ...]
    segment: np.ndarray
    offset: np.ndarray

    @classmethod
    def whole(cls, segments: Sequence[str], counts: Sequence[int]) -> "Index":
        """Every row of these segments, in order."""
        refs, number = np.unique(np.array(segments), return_inverse=True)
        offset = np.concatenate([np.arange(count) for count in counts])
        return cls(tuple(refs.tolist()), np.repeat(number, counts), offset)

    @classmethod
    def read(cls, owner: Artifact) -> "Index":
        return cls(tuple(owner.read("segments").tolist()), owner.read("segment"), owner.read("offset"))

    def write(self, draft: Draft) -> None:
        draft.needs(self.segments)
        draft.write("segments", np.array(self.segments))
        draft.write("segment", self.segment.astype(np.int32))
        draft.write("offset", self.offset.astype(np.int32))

    def take(self, items: np.ndarray) -> "Index":
        used, segment = np.unique(self.segment[items], return_inverse=True)
        return Index(tuple(self.segments[at] for at in used), segment, self.offset[items])

    def gather(self, items: slice | np.ndarray, array_of: Callable[[str], Any]) -> Any:
        """These items' rows, with one read from each segment that they touch."""
        segment, offset = self.segment[items], self.offset[items]
        if not len(segment) or (segment == segment[0]).all():
            return array_of(self.segments[segment[0] if len(segment) else 0])[offset]
        order = np.argsort(segment, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(segment[order])) + 1)
        arrays = [array_of(self.segments[segment[places[0]]]) for places in groups]
        if isinstance(arrays[0], StoredSparse):
            parts = [array[offset[places]] for array, places in zip(arrays, groups, strict=True)]
            return sparse.vstack(parts, format="csr")[np.argsort(order)]
        out = np.empty((len(segment), *arrays[0].shape[1:]), arrays[0].dtype)
        for array, places in zip(arrays, groups, strict=True):
            out[places] = array[offset[places]]
        return out


@dataclass(frozen=True)
class SegmentRows:
    """The rows of a bank or a space, read when they are sliced. It pickles as a reference."""

    owner: Artifact
    name: str = "rows"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.owner.attrs["items"], *self._first.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self._first.dtype

    @property
    def _first(self) -> StoredArray | StoredSparse:
        return self._array(_opened(self.owner)[0].segments[0])

    def __len__(self) -> int:
        return self.owner.attrs["items"]

    def __getitem__(self, items: slice | np.ndarray) -> Any:
        try:
            return _opened(self.owner)[0].gather(items, self._array)
        except Damaged:
            _opened.cache_clear()  # the segment will be rebuilt, perhaps with other checksums
            raise

    def _array(self, ref: str) -> StoredArray | StoredSparse:
        arrays = _opened(self.owner)[1]
        if (ref, self.name) not in arrays:
            arrays[ref, self.name] = Store(self.owner.files).get(ref).array(self.name)
        return arrays[ref, self.name]


@cached(LRUCache(16), key=lambda owner: (owner.files, owner.ref, owner.content), lock=Lock())
def _opened(owner: Artifact) -> tuple[Index, dict[tuple[str, str], StoredArray | StoredSparse]]:
    return Index.read(owner), {}


@dataclass(frozen=True)
class IndexedRows:
    """Rows over segments that no artifact lists yet. Its index travels with it."""

    store: Store
    index: Index
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def over(cls, store: Store, index: Index) -> "IndexedRows":
        first = store.get(index.segments[0]).array("rows")
        return cls(store, index, (len(index.offset), *first.shape[1:]), first.dtype)

    def __getitem__(self, items: slice | np.ndarray) -> Any:
        return self.index.gather(items, lambda ref: self.store.get(ref).array("rows"))


def compacted(index: Index, store: Store, map_blocks: Map) -> Index:
    """The same rows, without the segments that are hardly used, which are slow to read and keep."""
    segments = [store.get(ref) for ref in index.segments]
    sizes = np.array([segment.attrs["items"] for segment in segments])
    moved = np.flatnonzero((np.bincount(index.segment) < LEAST_USE * sizes)[index.segment])
    if not len(moved):
        return index
    groups = np.array_split(moved, -(-len(moved) // sizes.max()))
    copies = list(map_blocks(_copy, [index.take(group) for group in groups], store))
    segment, offset = index.segment.copy(), index.offset.copy()
    for number, group in enumerate(groups, len(index.segments)):
        segment[group], offset[group] = number, np.arange(len(group))
    return Index((*index.segments, *copies), segment, offset).take(np.arange(len(offset)))


def _copy(index: Index, store: Store) -> str:
    def column(name: str) -> Any:
        return index.gather(slice(None), lambda ref: store.get(ref).array(name))

    identity = ["copy", index.segments, index.segment.tolist(), index.offset.tolist()]
    names = store.get(index.segments[0]).names()
    return obtain_segment(store, identity, lambda: {name: column(name) for name in names}).ref
