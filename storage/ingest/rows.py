"""An array's rows into segments, a block at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pickle import PicklingError
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.core.bank import THUMBNAIL_SIDE, Bank, obtain_bank
from nearfar.storage.core.segments import Index, Map, digest, obtain_segment, segment_items
from nearfar.storage.core.store import Store
from nearfar.storage.ingest.survey import in_waves
from nearfar.storage.readers.images.pictures import resized
from nearfar.storage.readers.items import SQUARE_KINDS, Items, LazyRows
from nearfar.storage.readers.locations import explained

DIM_BELOW = 64  # 8-bit pictures that stay under this value are shown on their own scale


@dataclass(frozen=True)
class Thumbnails:
    """The pictures beside rows of features."""

    bank: Bank
    places: np.ndarray  # for each row of the source its item in that bank, or -1

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Black where there is none."""
        places = self.places[rows]
        found = self.bank.thumbnails(places.clip(0))
        assert found is not None
        return found * (places >= 0)[:, None, None, None]


@dataclass(frozen=True)
class _Layout:
    source: str
    image_shape: tuple[int, ...] | None
    size: tuple[int, int] | None  # to bring pictures to
    columns: np.ndarray | None  # of a square matrix, of which not all items are taken
    thumbnails: Thumbnails | None


def rows_bank(
    store: Store,
    items: Items,
    source: str,
    size: tuple[int, int] | None,
    here: Map,
    on_workers: Map,
    thumbnails: Thumbnails | None = None,
) -> tuple[Bank, bool]:
    rows, shape = items.rows, items.image_shape
    if size and not shape:
        raise BadInput(f"--size applies to images, and {source} holds {items.kind}.")
    size = None if shape and size == (shape[1], shape[0]) else size
    square = items.kind in SQUARE_KINDS and items.feature_names is None and rows.shape[0] == rows.shape[1]
    layout = _Layout(source, shape, size, items.taken if square else None, thumbnails)
    if size and shape:
        items = replace(items, image_shape=(size[1], size[0], shape[2]))
        name = f"{size[0]}x{size[1]}"
        items = items.noting(Note("images-resized", f"The images were brought to {name}.", size=name))
    width = 2 * rows.nnz / rows.shape[0] if sparse.issparse(rows) else math.prod(rows.shape[1:])
    row_bytes = max(width, math.prod(items.image_shape or ())) * rows.dtype.itemsize
    step = segment_items(row_bytes + (3 * THUMBNAIL_SIDE**2 if thumbnails else 0))
    blocks = np.split(items.places, np.arange(step, len(items.ids), step))
    if isinstance(rows, LazyRows) and rows.seekable:
        refs = list(on_workers(_segment, blocks, rows, layout, store))
    elif _travels(rows):
        parts = ((_culled(rows[block[0] : block[-1] + 1]), block - block[0]) for block in blocks)
        refs = list(in_waves(on_workers, _dask_segment, parts, layout, store))
    else:
        with _readable(rows, source) as array:
            # A stream is read by one thread, from front to back.
            streamed = isinstance(rows, LazyRows)
            apply = (_segment(block, array, layout, store) for block in blocks)
            refs = list(apply if streamed else here(_segment, blocks, array, layout, store))
    levels = _levels(store.get(refs[0]).read("rows")) if shape else None
    frame = thumbnails.bank.artifact.attrs["frame"] if thumbnails else None
    counts = list(map(len, blocks))
    return obtain_bank(store, items, refs, lambda: Index.whole(refs, counts), levels=levels, frame=frame)


def _travels(rows: Any) -> bool:
    """Whether it is a Dask array that a worker can compute alone: not persisted, nor over an open file."""
    if not hasattr(rows, "dask"):
        return False
    if any(type(task).__name__ == "Future" for task in rows.dask.values()):
        return False
    try:
        cloudpickle.dumps(_culled(rows[:1]))
    except (TypeError, ValueError, PicklingError):
        return False
    return True


def _culled(array: Any) -> Any:
    """With only the tasks that it needs."""
    import dask

    return dask.optimize(array)[0]


@dataclass(frozen=True)
class _ComputedHere:
    array: Any

    def __getitem__(self, rows: slice) -> Any:
        return self.array[rows].compute(scheduler="synchronous")


def _dask_segment(block: tuple[Any, np.ndarray], layout: _Layout, store: Store) -> str:
    return _segment(block[1], _ComputedHere(block[0]), layout, store)


@contextmanager
def _readable(rows: Any, source: str) -> Iterator[Any]:
    if not isinstance(rows, LazyRows):
        yield rows
        return
    with explained(source):
        opening = rows.open()
    with opening as array:
        yield array


def _segment(places: np.ndarray, rows: Any, layout: _Layout, store: Store) -> str:
    with explained(layout.source), _readable(rows, layout.source) as array:
        found = _plain(_gathered(array, places))
    if layout.columns is not None:
        found = found[:, layout.columns]
    if layout.size and layout.image_shape:
        found = resized(found.reshape(-1, *layout.image_shape), *layout.size).reshape(len(places), -1)
    if layout.thumbnails is None:
        return obtain_segment(store, digest(found), lambda: {"rows": found}).ref
    small = layout.thumbnails.of(places)
    return obtain_segment(
        store, [digest(found), digest(small)], lambda: {"rows": found, "thumbnails": small}
    ).ref


def _gathered(array: Any, places: np.ndarray) -> Any:
    """By slices, which every array library has, none longer than the block itself."""
    reach = max(len(places), 64)
    runs = np.split(places, np.flatnonzero(np.diff((places - places[0]) // reach)) + 1)
    parts = []
    for run in runs:
        part = array[int(run[0]) : int(run[-1]) + 1]
        part = sparse.csr_array(part) if sparse.issparse(part) else np.asarray(part)
        parts.append(part if part.shape[0] == len(run) else part[run - run[0]])
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def _plain(rows: Any) -> Any:
    """Two axes, and a type that the kernels take, whichever way the file held them."""
    dtype = np.dtype({"b1": "u1", "f2": "f4"}.get(rows.dtype.str[1:], rows.dtype.str))
    dtype = np.dtype(np.float64) if dtype.itemsize > 8 else dtype.newbyteorder("=")
    if not sparse.issparse(rows):
        return np.ascontiguousarray(rows, dtype).reshape(len(rows), -1)
    rows = rows.astype(dtype)
    rows.sum_duplicates()
    return rows


def _levels(first: np.ndarray) -> tuple[float, float]:
    if first.dtype == np.uint8 and first.max() >= DIM_BELOW:
        return 0, 255
    finite = first[np.isfinite(first)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
