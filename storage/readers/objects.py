"""Data that is given in Python."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.storage.readers.arrays.annotated import annotated
from nearfar.storage.readers.inputs import from_annotated, from_array, from_table
from nearfar.storage.readers.items import Items, LazyRows
from nearfar.storage.readers.pairs import graphs
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.readers.tables.frames import frame_table
from nearfar.storage.reading import Reading


def object_items(data: Any, reading: Reading, known: Known | None) -> Items:
    """Libraries are told by what their objects offer, so that none is imported to find out."""
    if hasattr(data, "obs") and hasattr(data, "var_names"):
        return from_annotated(annotated(data), "the AnnData object", reading, known)
    if hasattr(data, "nodes") and hasattr(data, "is_directed"):
        return graphs.network_items(data, "the graph", reading)
    if (frame := _pandas(data)) is not None:
        return from_table(frame_table(frame, "the data frame"), reading, known)
    return from_array(_array(data), "the data", reading, known)


def _pandas(data: Any) -> Any:
    if isinstance(data, np.ndarray):
        return None
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # a lazy Polars frame
        data = data.collect()
    if hasattr(data, "dask") and hasattr(data, "index"):
        data = data.compute()
    if hasattr(data, "to_frame"):  # a series
        data = data.to_frame()
    if isinstance(data, dict) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        import pandas as pd

        return pd.DataFrame(data)
    if hasattr(data, "iloc"):
        return data
    return data.to_pandas() if hasattr(data, "columns") and hasattr(data, "to_pandas") else None


def _array(data: Any) -> Any:
    if sparse.issparse(data):
        return data
    if hasattr(data, "dask") and hasattr(data, "chunks"):
        data = data if hasattr(data, "compute_chunk_sizes") else data.data  # within xarray
        return data.copy().compute_chunk_sizes() if np.isnan(data.shape).any() else data
    if hasattr(data, "store_path") and hasattr(data, "chunks"):  # zarr
        shared = type(data.store).__name__ in ("LocalStore", "FsspecStore", "ObjectStore")
        return LazyRows(data.shape, data.dtype, partial(nullcontext, data), seekable=shared)
    if np.ma.isMaskedArray(data):
        return np.ma.filled(data.astype(np.float64), np.nan)
    if hasattr(data, "detach"):  # a PyTorch tensor
        data = data.detach().cpu()
    if isinstance(data, list | tuple) and all(isinstance(text, str) for text in data):
        return np.array(data, object)  # not each as long as the longest
    try:
        array = np.asarray(data)
        numbers = array.dtype.kind == "O" and array.ndim > 1
        return array.astype(np.float64) if numbers else array
    except (TypeError, ValueError) as error:
        raise BadInput(f"The data must have an equally long row of numbers for each item: {error}") from None
