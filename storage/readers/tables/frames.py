"""Tables whose columns have types: data frames, Parquet, Arrow and JSON Lines."""

from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.storage.readers.items import as_text
from nearfar.storage.readers.locations import File, check_memory
from nearfar.storage.readers.tables.cells import check_width, read_grid
from nearfar.storage.readers.tables.table import Table, grid_table

PARQUET = (".parquet", ".pq")
TYPED_TABLES = (*PARQUET, ".feather", ".arrow", ".jsonl", ".ndjson")
AS_ARRAY = "save its numbers as an array (.npy, zarr or HDF5), which is read a block at a time"
COPIES = 3  # of a table's values that exist while it is read: Arrow's, the columns and the rows
ROW_BYTES = 32  # for an item's id and place


def read_table(
    file: File, header: str = "auto", decimal: str = "auto", sheet: str | None = None, usual: bool = True
) -> Table:
    """`usual`: whether to expect a header where the cells cannot tell."""
    if file.suffix in TYPED_TABLES:
        with file.seekable() as stream:
            return frame_table(_arrow_table(stream, file).to_pandas(), file.name)
    return grid_table(read_grid(file, sheet), file.name, header, decimal, usual)


def _arrow_table(stream: Any, file: File) -> Any:
    if file.suffix in PARQUET:
        return read_parquet(stream, file)
    import pyarrow.ipc
    import pyarrow.json

    if file.suffix in (".jsonl", ".ndjson"):
        return pyarrow.json.read_json(stream, pyarrow.json.ReadOptions(block_size=2**24))
    if file.head(6) == b"ARROW1":
        reader = pyarrow.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = reader = pyarrow.ipc.open_stream(stream)
    found, size = [], 0
    for batch in batches:
        _check_size(size := size + batch.nbytes + ROW_BYTES * len(batch), file)
        found.append(batch)
    return pyarrow.Table.from_batches(found, reader.schema)


def read_parquet(stream: Any, file: File, columns: list[str] | None = None) -> Any:
    """An Arrow table. Its size is found first, since a value that repeats takes no room in the file."""
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(stream)
    check_width(len(parquet.schema_arrow), file.name)
    metadata = parquet.metadata
    parts = [
        part
        for group in map(metadata.row_group, range(metadata.num_row_groups))
        for part in map(group.column, range(metadata.num_columns))
        if columns is None or {part.path_in_schema, part.path_in_schema.partition(".")[0]} & {*columns}
    ]
    size = ROW_BYTES * metadata.num_rows + sum(
        max(8 * p.num_values, p.total_uncompressed_size) for p in parts
    )
    _check_size(size, file)
    coded = {p.path_in_schema for p in parts if p.physical_type == "BYTE_ARRAY" and p.has_dictionary_page}
    if texts := [name for name in parquet.schema_arrow.names if name in coded]:
        table = pyarrow.parquet.ParquetFile(stream, read_dictionary=texts).read(texts)
        _check_size(size + sum(_text_bytes(part) for column in table.columns for part in column.chunks), file)
    return parquet.read(columns)


def _text_bytes(coded: Any) -> int:
    from pyarrow import compute, types

    if not types.is_dictionary(coded.type):
        return coded.nbytes
    return compute.sum(compute.binary_length(coded.dictionary).take(coded.indices)).as_py() or 0


def _check_size(size: int, file: File) -> None:
    file.check_expansion(size, AS_ARRAY)
    check_memory(COPIES * size, file.name, AS_ARRAY)


def frame_table(frame: Any, source: str) -> Table:
    """From a pandas data frame. A column of equally long vectors becomes as many columns."""
    import pandas as pd

    check_width(len(frame.columns), source)
    names: list[str] = []
    columns, categories = [], set()
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        names, columns = [""], [as_text(frame.index.to_flat_index().to_numpy(object))]
    for name, values in frame.infer_objects().items():
        found = _frame_columns(str(name), values)
        categories |= {len(names)} if isinstance(values.dtype, pd.CategoricalDtype) else set()
        names += found
        columns += found.values()
    if not columns or not len(frame):
        raise BadInput(f"{source} is empty.")
    if names[0] == "Unnamed: 0":  # an index that pandas wrote and read again
        names[0] = ""
    return Table(source, names, columns, categories=frozenset(categories))


def _frame_columns(name: str, values: Any) -> dict[str, np.ndarray]:
    if values.dtype.kind in "biuf":
        dtype = getattr(values.dtype, "numpy_dtype", None)
        if values.hasnans and values.dtype.kind != "f":
            dtype = np.float64
        return {name: values.to_numpy(dtype, **({"na_value": np.nan} if values.hasnans else {}))}
    present = values.dropna()
    first = present.iloc[0] if len(present) else None
    if (
        not isinstance(first, np.ndarray | list)
        or np.asarray(first).dtype.kind not in "iuf"
        or not len(first)
    ):
        return {name: as_text(values.astype(object).where(values.notna(), "").to_numpy())}
    if len(set(map(len, present))) > 1:
        return {name: as_text(values.map(str).to_numpy())}
    narrow = all(getattr(one, "dtype", None) == np.float32 for one in present)
    vectors = np.full((len(values), np.size(first)), np.nan, np.float32 if narrow else np.float64)
    vectors[values.notna().to_numpy()] = np.stack(present.tolist()).reshape(len(present), -1)
    return {f"{name}[{at}]": part for at, part in enumerate(vectors.T)}
