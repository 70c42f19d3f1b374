"""A run's maps and rows, as files."""

from pathlib import Path
from typing import Any

from nearfar.errors import BadInput
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.exports import export_rows


def export_map(store: Store, record: RunRecord, name: str | None, path: Path) -> int:
    """Gives the number of items."""
    result = record.result(name)
    return _export(store, record.source_of(result), path, embedding_of(store, result).read("coordinates"))


def export_data(store: Store, record: RunRecord, name: str | None, path: Path) -> int:
    """The rows of a map's space; or, where it has no coordinates, its distances."""
    if name is None and len(record.sources) != 1:
        raise BadInput(
            f"Run {record.run} has {len(record.sources)} sources. Name a map of the one you want with -m."
        )
    source = record.sources[0] if name is None else record.source_of(record.result(name))
    space = StoredSpace.open(store, source.space)
    if space.features is not None:
        return _export(
            store,
            source,
            path,
            space.rows,
            space.feature_names or [f"x{n + 1}" for n in range(space.features)],
        )
    rows = (
        store.get(source.distances).array("distances")
        if space.metric == "path" and source.distances
        else space.rows
    )
    return _export(store, source, path, rows, Bank.open(store, source.bank).ids[space.kept].tolist())


def _export(store: Store, source: SourceRecord, path: Path, rows: Any, names: list[str] | None = None) -> int:
    bank, kept = Bank.open(store, source.bank), StoredSpace.open(store, source.space).kept
    export_rows(path, rows, bank.ids[kept], None if bank.labels is None else bank.labels[kept], names)
    return len(kept)
