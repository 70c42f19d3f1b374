"""Images in Parquet as Hugging Face writes them: a column of {bytes, path}, and classes in the metadata."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.images.entries import Entries
from nearfar.storage.readers.items import Items, listed
from nearfar.storage.readers.listings import Listing
from nearfar.storage.readers.locations import File, explained
from nearfar.storage.readers.tables.features import described, dropped, id_column
from nearfar.storage.readers.tables.frames import frame_table, read_parquet
from nearfar.storage.readers.tables.table import Table
from nearfar.storage.reading import Reading


def picture_columns(file: File) -> list[str]:
    from pyarrow import types

    schema = _metadata(file).schema.to_arrow_schema()
    structs = [f.name for f in schema if types.is_struct(f.type) and f.type.get_field_index("bytes") >= 0]
    binaries = [f.name for f in schema if types.is_binary(f.type) or types.is_large_binary(f.type)]
    return structs or [
        name for name in binaries if re.search(r"im(a?g)|jpe?g|png|photo|picture", name.lower())
    ]


def without_dropped(columns: list[str], reading: Reading) -> tuple[list[str], Reading]:
    """The columns of images that `--drop` leaves, and the options without those that it names."""
    words = [part for word in reading.drop for part in ([word] if word in columns else word.split(","))]
    lower = [name.lower() for name in columns]
    if not (named := {word.lower() for word in words} & {*lower}):
        return columns, reading
    rest = reading.model_copy(update={"drop": [word for word in words if word.lower() not in named]})
    return [name for name in columns if name.lower() not in named], rest


def embedded_items(files: Listing, columns: list[str], reading: Reading) -> Items:
    """`columns`: those of images, of which the items are the only one or the one that is asked for."""
    first = files.file(0)
    if not reading.variable and len(columns) > 1:
        raise BadInput(
            f"{first.name} has several columns of images. Choose one with --variable: {listed(columns)}."
        )
    column = reading.variable or columns[0]
    table = table_beside(files, column, vectors=False)
    dropped(table, reading)  # refuses a name that is no column
    items = described(table, reading, "images", id_column(table, []), list(range(len(table.names))))
    if vectors := [f.name for f in _metadata(first).schema.to_arrow_schema() if _holds_vectors(f.type)]:
        sentence = f"The items are the images. To map the vectors beside them: --variable {vectors[0]}"
        items = items.noting(Note("vectors-unused", sentence, name=vectors[0]))
    return replace(items, rows=embedded_entries(files, column))


def embedded_entries(files: Listing, column: str) -> Entries:
    owners, places = [], []
    for at in range(len(files)):
        metadata = _metadata(file := files.file(at))
        for number, group in enumerate(map(metadata.row_group, range(metadata.num_row_groups))):
            file.check_expansion(group.total_byte_size)
            owners.append(np.full(group.num_rows, at, np.int32))
            places.append(np.stack([np.full(group.num_rows, number), np.arange(group.num_rows)], axis=1))
    return Entries(files, np.concatenate(owners), np.concatenate(places), column)


def table_beside(files: Listing, column: str, vectors: bool) -> Table:
    """The other columns, with the paths of this column's images as ids where there are no others."""
    import pandas as pd

    frames = []
    for file in map(files.file, range(len(files))):
        with explained(file.name):
            frames.append(_frame(file, column, vectors))
    joined = pd.concat(frames, ignore_index=True)
    return frame_table(joined if len(joined.columns) else joined.assign(id=joined.index), files.file(0).name)


def _frame(file: File, column: str, vectors: bool) -> Any:
    from pyarrow import parquet, types

    pictures = picture_columns(file)
    with file.open() as stream:
        opened = parquet.ParquetFile(stream)
        schema, count = opened.schema_arrow, opened.metadata.num_rows
        wanted = [f for f in schema if not types.is_nested(f.type) or (vectors and _holds_vectors(f.type))]
        names = [f.name for f in wanted if f.name not in pictures]
        frame = read_parquet(stream, file, names).to_pandas().reset_index(drop=True).reindex(range(count))
        if "id" not in frame and f"{column}.path" in [leaf.path for leaf in opened.schema]:
            paths = opened.read([f"{column}.path"]).flatten().column(0)
            frame = frame if paths.null_count else frame.assign(id=paths.to_pylist())
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in about.get("info", {}).get("features", {}).items():
        if name in frame and isinstance(feature, dict) and (classes := feature.get("names")):
            frame[name] = frame[name].map(dict(enumerate(classes)))
    return frame


def _holds_vectors(kind: Any) -> bool:
    from pyarrow import types

    lists = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return lists and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))


def _metadata(file: File) -> Any:
    import pyarrow.parquet

    with file.open() as stream:
        return pyarrow.parquet.read_metadata(stream)
