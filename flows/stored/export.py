"""A run's maps and rows, as files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.flows.stored import tables
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.exports import check_target, export_rows, export_table


def write_table(path: Path, blocks: Iterator[tables.Table]) -> int:
    """Gives the number of rows."""
    check_table(path)
    sizes = []

    def counted() -> Iterator[tables.Table]:
        for block in blocks:
            sizes.append(len(block["id"]))
            yield block

    export_table(path, counted())
    return sum(sizes)


def check_table(path: Path) -> None:
    check_target(path)
    if path.suffix.lower() == ".npy":
        raise BadInput(f"Cannot write {path}: an array holds numbers alone. Name a .csv or .parquet file.")


def export_map(store: Store, record: RunRecord, name: str | None, path: Path, details: bool = False) -> int:
    """Gives the number of items."""
    result = record.result(name)
    if details:
        return write_table(path, tables.map_blocks(store, record, result, details))
    return _export(store, record.source_of(result), path, embedding_of(store, result).array("coordinates"))


def export_maps(store: Store, record: RunRecord, path: Path, details: bool = False) -> int:
    """A row for each item of each map."""
    return write_table(path, tables.all_map_blocks(store, record, details))


def export_data(
    store: Store,
    record: RunRecord,
    name: str | None,
    path: Path,
    details: bool = False,
    vectors: bool = False,
) -> int:
    """The rows of a map's space; or, where it has no coordinates, its distances."""
    if name is None and len(record.sources) != 1:
        raise BadInput(
            f"Run {record.run} has {len(record.sources)} sources. Name a map of the one you want with -m."
        )
    source = record.sources[0] if name is None else record.source_of(record.result(name))
    space = StoredSpace.open(store, source.space)
    rows: Any = space.rows
    if space.features is not None:
        names = space.feature_names or [f"x{n + 1}" for n in range(space.features)]
    else:
        names = Bank.open(store, source.bank).ids_at(space.kept).tolist()
        if space.metric == "path" and source.distances:
            rows = store.get(source.distances).array("distances")
    if details or vectors:
        return write_table(path, tables.data_blocks(store, source, rows, None if vectors else names, details))
    return _export(store, source, path, rows, names)


class _Kept:
    """A bank's ids or labels by the rows of a space, read when they are sliced."""

    def __init__(self, bank: Bank, space: StoredSpace, name: str) -> None:
        self.bank, self.space, self.name = bank, space, name

    def __getitem__(self, items: slice) -> np.ndarray:
        return self.bank.values_at(self.name, self.space.kept_at(items))


def _export(store: Store, source: SourceRecord, path: Path, rows: Any, names: list[str] | None = None) -> int:
    bank, space = Bank.open(store, source.bank), StoredSpace.open(store, source.space)
    labels = _Kept(bank, space, "labels") if bank.has_labels else None
    export_rows(path, rows, _Kept(bank, space, "ids"), labels, names)
    return space.items
