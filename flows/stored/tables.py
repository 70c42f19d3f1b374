"""A run's items as tables, block by block: for frames and for files."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.flows.stored import findings
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.findings import Flag, Suspects, change_of, flag_names

Table = dict[str, Any]  # a column is an array; a column of vectors has two axes

BLOCK_ITEMS, BLOCK_VALUES = 2**16, 2**22


@dataclass(frozen=True)
class SourceItems:
    """What is known of a source's items. Each method takes rows of its space."""

    store: Store
    source: SourceRecord

    @cached_property
    def bank(self) -> Bank:
        return Bank.open(self.store, self.source.bank)

    @cached_property
    def kept(self) -> np.ndarray:
        return StoredSpace.open(self.store, self.source.space).kept

    @cached_property
    def suspects(self) -> Suspects:
        return findings.suspects(self.store, self.source)

    @cached_property
    def is_new(self) -> np.ndarray:
        change = change_of(self.store, self.source)
        return np.isin(np.arange(self.source.items), change.new if change else [])

    def blocks(self, rows: np.ndarray | None = None, size: int = BLOCK_ITEMS) -> list[np.ndarray]:
        """At least one, so that an empty table still has its columns."""
        rows = np.arange(self.source.items) if rows is None else rows
        return [rows[at : at + size] for at in range(0, max(len(rows), 1), size)]

    def ids(self, rows: np.ndarray) -> np.ndarray:
        return self.bank.ids_at(self.kept[rows])

    def names(self, rows: np.ndarray) -> Table:
        labels = self.bank.labels_at(self.kept[rows])
        return {"id": self.ids(rows)} | ({} if labels is None else {"label": labels})

    def own_columns(self, rows: np.ndarray) -> Table:
        return {name: self.bank.column_at(name, self.kept[rows]) for name in self.bank.column_names}

    def findings(self, rows: np.ndarray) -> Table:
        found = self.suspects
        firsts, copy_of = found.copy_of[rows], np.full(len(rows), None)
        copy_of[firsts >= 0] = self.ids(firsts[firsts >= 0])
        return {
            "label_doubt": found.label_doubt[rows].astype(np.float64),
            "suggested_label": found.suggested_labels(rows),
            "copy_of": copy_of,
            "strangeness": found.strangeness[rows].astype(np.float64),
            "flags": flag_names(found.flags[rows]),
        }

    def listing(self) -> dict[str, Any]:
        """The flagged items as JSON, the most suspect of each kind first."""
        found = self.suspects

        def entries(rows: np.ndarray) -> list[dict[str, Any]]:
            columns = {
                name: values.tolist() for name, values in (self.names(rows) | self.findings(rows)).items()
            }
            columns["label_doubt"] = [
                None if math.isnan(value) else value for value in columns["label_doubt"]
            ]
            return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

        members = iter(entries(np.concatenate([np.arange(0), *found.copy_sets])))
        return {
            "source": self.source.name,
            "items": self.source.items,
            "counts": found.counts(),
            "labels": entries(found.flagged(Flag.LABEL)),
            "copy_sets": [list(islice(members, len(rows))) for rows in found.copy_sets],
            "strange": entries(found.flagged(Flag.STRANGE)),
            "novel": entries(found.flagged(Flag.NOVEL)),
        }


def dimensions(coordinates: np.ndarray) -> Table:
    return {f"dim{axis + 1}": values for axis, values in enumerate(coordinates.T)}


def beside(first: Table, own: Table, last: Table) -> Table:
    """A user's column that has the name of one of ours gets an underscore after it."""
    renamed: Table = {}
    for given, values in own.items():
        name = given
        while name in first or name in last or name in renamed or (name != given and name in own):
            name += "_"
        renamed[name] = values
    return first | renamed | last


def own_areas(store: Store, result: Result, items: int) -> np.ndarray:
    """Each item's own R_NX area; NaN where it was not scored."""
    stored, areas = store.get(str(result.assessment)), np.full(items, np.nan)
    areas[stored.read("queries")] = stored.read("item_auc")
    return areas


def map_blocks(store: Store, record: RunRecord, result: Result, details: bool) -> Iterator[Table]:
    return _map_blocks(SourceItems(store, record.source_of(result)), result, details)


def _map_blocks(items: SourceItems, result: Result, details: bool, **first: str) -> Iterator[Table]:
    coordinates = embedding_of(items.store, result).array("coordinates")
    if details:
        areas = own_areas(items.store, result, items.source.items)
        groups = findings.borders(items.store, result).group
    for rows in items.blocks():
        constant = {name: np.full(len(rows), value, object) for name, value in first.items()}
        table = constant | items.names(rows) | dimensions(coordinates[rows])
        if details:
            ours = {"rnx_auc": areas[rows], "group": groups[rows], "new": items.is_new[rows]}
            table = beside(table, items.own_columns(rows), ours | items.findings(rows))
        yield table


def all_map_blocks(store: Store, record: RunRecord, details: bool) -> Iterator[Table]:
    """With the name of the map in the first column."""
    results = [result for result in record.results if result.status == "done"]
    if not results:
        raise BadInput(f"Run {record.run} has no maps.")
    sources = {source.name: SourceItems(store, source) for source in record.sources}
    yield from _aligned([_map_blocks(sources[one.source], one, details, map=one.name) for one in results])


def findings_blocks(store: Store, sources: Sequence[SourceRecord], flagged: bool = False) -> Iterator[Table]:
    """Of all items, or of those with a flag. Several sources get a column that names them."""

    def blocks(items: SourceItems) -> Iterator[Table]:
        for rows in items.blocks(np.flatnonzero(items.suspects.flags) if flagged else None):
            source = {"source": np.full(len(rows), items.source.name, object)} if len(sources) > 1 else {}
            yield items.names(rows) | source | items.findings(rows)

    return _aligned([blocks(SourceItems(store, source)) for source in sources])


def data_blocks(
    store: Store, source: SourceRecord, values: Any, names: list[str] | None, details: bool
) -> Iterator[Table]:
    """Without `names`, the values are one column, `vector`."""
    items = SourceItems(store, source)
    for rows in items.blocks(size=max(1, min(BLOCK_ITEMS, BLOCK_VALUES // values.shape[1]))):
        block = values[rows]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        data = {"vector": block} if names is None else dict(zip(names, block.T, strict=True))
        ours = {"new": items.is_new[rows]} | items.findings(rows) if details else {}
        own = (
            {name: one for name, one in items.own_columns(rows).items() if name not in data}
            if details
            else {}
        )
        yield beside(items.names(rows), data | own, ours)


def _aligned(tables: list[Iterator[Table]]) -> Iterator[Table]:
    """One table after another, with the same columns. One that some lack, or that they hold in different
    types, becomes floats with NaN if it is all numbers, and else text."""
    firsts = [next(table) for table in tables]
    types: dict[str, list[np.dtype]] = {}
    for name, values in (column for first in firsts for column in first.items()):
        types.setdefault(name, []).append(values.dtype)

    def common(block: Table, name: str) -> np.ndarray:
        if len(types[name]) == len(tables) and len(set(types[name])) == 1:
            return block[name]
        numbers, count = all(dtype.kind in "iuf" for dtype in types[name]), len(block["id"])
        if name not in block:
            return np.full(count, np.nan if numbers else None)
        return block[name].astype(np.float64) if numbers else block[name].astype(str).astype(object)

    for first, rest in zip(firsts, tables, strict=True):
        yield from ({name: common(block, name) for name in types} for block in chain([first], rest))
