"""An array's rows into segments, a block at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.storage.core.bank import Bank, obtain_bank
from nearfar.storage.core.segments import Index, Map, digest, obtain_segment, segment_items
from nearfar.storage.core.store import Store
from nearfar.storage.readers.images.pictures import resized
from nearfar.storage.readers.items import SQUARE_KINDS, Items, LazyRows
from nearfar.storage.readers.locations import explained

DIM_BELOW = 64  # 8-bit pictures that stay under this value are shown on their own scale


@dataclass(frozen=True)
class _Layout:
    source: str
    image_shape: tuple[int, ...] | None
    size: tuple[int, int] | None  # to bring pictures to
    columns: np.ndarray | None  # of a square matrix, of which not all items are taken


def rows_bank(
    store: Store, items: Items, source: str, size: tuple[int, int] | None, here: Map, on_workers: Map
) -> tuple[Bank, bool]:
    rows, shape = items.rows, items.image_shape
    if size and not shape:
        raise BadInput(f"--size applies to images, and {source} holds {items.kind}.")
    size = None if shape and size == (shape[1], shape[0]) else size
    square = items.kind in SQUARE_KINDS and items.feature_names is None and rows.shape[0] == rows.shape[1]
    layout = _Layout(source, shape, size, items.taken if square else None)
    if size and shape:
        items = replace(items, image_shape=(size[1], size[0], shape[2]))
        items = items.noting(f"The images were brought to {size[0]}x{size[1]}.")
    width = 2 * rows.nnz / rows.shape[0] if sparse.issparse(rows) else math.prod(rows.shape[1:])
    step = segment_items(max(width, math.prod(items.image_shape or ())) * rows.dtype.itemsize)
    blocks = np.split(items.places, np.arange(step, len(items.ids), step))
    if isinstance(rows, LazyRows) and rows.seekable:
        refs = list(on_workers(_segment, blocks, rows, layout, store))
    else:
        with _readable(rows, source) as array:
            # A stream is read by one thread, from front to back.
            streamed = isinstance(rows, LazyRows)
            apply = (_segment(block, array, layout, store) for block in blocks)
            refs = list(apply if streamed else here(_segment, blocks, array, layout, store))
    levels = _levels(store.get(refs[0]).read("rows")) if shape else None
    return obtain_bank(store, items, refs, lambda: Index.whole(refs, list(map(len, blocks))), levels=levels)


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
    return obtain_segment(store, digest(found), lambda: {"rows": found}).ref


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
