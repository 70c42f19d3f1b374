"""Arrays to and from the bytes of zarr v3 files.

zarr works on a store in memory here, so that every byte passes a checksum on its way from the real
store, and a missing chunk can never read as zeros. Arrays are chunked by rows only.
zarr is imported on first use, since listing runs needs no array.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfar.storage.core.files import METADATA

if TYPE_CHECKING:
    import zarr

CHUNK_BYTES = 4 * 2**20


def rows_per_chunk(shape: tuple[int, ...], dtype: Any) -> int:
    row = math.prod(shape[1:]) * (64 if _is_text(dtype) else np.dtype(dtype).itemsize)
    return max(1, min(shape[0], CHUNK_BYTES // max(row, 1)))


def chunk_name(index: int, ndim: int) -> str:
    return ".".join(["c", str(index), *"0" * (ndim - 1)])


def metadata(shape: tuple[int, ...], dtype: Any, chunk_rows: int, axes: tuple[str, ...] | None) -> bytes:
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec
    from zarr.storage import MemoryStore

    files: dict[str, Any] = {}
    # Computed floats hardly compress.
    compress = _is_text(dtype) or np.dtype(dtype).kind != "f"
    zarr.create_array(
        MemoryStore(files),
        shape=shape,
        dtype=str if _is_text(dtype) else dtype,
        chunks=(chunk_rows, *(max(1, side) for side in shape[1:]))[: len(shape)],
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if compress else [Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=axes or tuple(f"axis_{axis}" for axis in range(len(shape))),
    )
    return files[METADATA].to_bytes()


def encode(meta: bytes, start: int, rows: np.ndarray) -> dict[str, bytes]:
    """The chunk files of rows that begin at a chunk's first row and end at a chunk's last."""
    files: dict[str, Any] = {}
    array = describe(meta, files).with_config({"write_empty_chunks": True})
    if array.ndim == 0:
        array[...] = rows
    elif rows.size:
        size, stop = array.chunks[0], start + len(rows)
        assert start % size == 0 and (stop % size == 0 or stop == array.shape[0]), "one writer for a chunk"
        array[start:stop] = rows.astype(np.dtypes.StringDType()) if _is_text(rows.dtype) else rows
    return {name: data.to_bytes() for name, data in files.items() if name != METADATA}


def decode(meta: bytes, index: int, chunk: bytes) -> np.ndarray:
    files: dict[str, Any] = {}
    array = describe(meta, files)
    name = chunk_name(index, array.ndim) if array.ndim else "c"
    files[name] = _buffer(chunk)
    return np.asarray(
        array[index * array.chunks[0] : (index + 1) * array.chunks[0]] if array.ndim else array[...]
    )


def describe(meta: bytes, files: dict[str, Any] | None = None) -> "zarr.Array":
    import zarr
    from zarr.storage import MemoryStore

    files = {} if files is None else files
    files[METADATA] = _buffer(meta)
    return zarr.open_array(MemoryStore(files), zarr_format=3)


def _buffer(data: bytes) -> Any:
    from zarr.core.buffer import default_buffer_prototype

    return default_buffer_prototype().buffer.from_bytes(data)


def _is_text(dtype: Any) -> bool:
    return np.dtype(dtype).kind in "OUT"
