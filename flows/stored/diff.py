"""What changed between two runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfar.dr_tasks.numerics.alignment import movement, shared_items
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.changes import unchanged
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

LISTED = 10  # ids of each kind of change


def differences(store: Store, before: RunRecord, after: RunRecord) -> dict[str, Any]:
    """Sources and maps are matched by name; lone sources match whatever their names."""
    old = {source.name: source for source in before.sources}
    lone = len(before.sources) == len(after.sources) == 1
    pairs = [(before.sources[0] if lone else old.get(source.name), source) for source in after.sources]
    earlier, later = ({result.name: result for result in run.results} for run in (before, after))
    return {
        "runs": [before.run, after.run],
        "data": [_data(store, before, one, after, other) for one, other in pairs if one],
        "versions": _changed(before.versions, after.versions),
        "removed": [name for name in earlier if name not in later],
        "added": [name for name in later if name not in earlier],
        "results": [
            _result(store, before, earlier[name], after, later[name]) for name in later if name in earlier
        ],
    }


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {
        key: [before.get(key), after.get(key)]
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    }


def _data(
    store: Store, before: RunRecord, one: SourceRecord, after: RunRecord, other: SourceRecord
) -> dict[str, Any]:
    old, new = Bank.open(store, one.bank), Bank.open(store, other.bank)
    here, there = shared_items(old.ids, new.ids)
    edited = here[~unchanged(old, here, new, there)]
    labelled = old.labels is not None and new.labels is not None
    changes = {
        "removed": np.delete(old.ids, here),
        "added": np.delete(new.ids, there),
        "changed": old.ids[edited],
        "relabelled": old.ids[here[old.labels[here] != new.labels[there]] if labelled else here[:0]],  # type: ignore[index]
    }
    asked = [
        run.study["sources"][run.sources.index(source)] for run, source in ((before, one), (after, other))
    ]
    return {
        "source": other.name,
        "same_space": one.space == other.space,
        "items": [one.items, other.items],
        "features": [one.features, other.features],
        "options": _changed(*asked),
        **{kind: len(ids) for kind, ids in changes.items()},
        "examples": {kind: ids[:LISTED].tolist() for kind, ids in changes.items() if len(ids)},
    }


def _result(store: Store, before: RunRecord, one: Result, after: RunRecord, other: Result) -> dict[str, Any]:
    settings = [
        {**r.params, "seed": r.seed, "dims": r.dims, "form": r.form, "status": r.status} for r in (one, other)
    ]
    found: dict[str, Any] = {
        "name": other.name,
        "params": _changed(*settings),
        "scores": {
            name: [one.scores.get(name), other.scores.get(name)] for name in {**one.scores, **other.scores}
        },
        "shared_items": None,
        "movement": None,
    }
    if one.status == other.status == "done":
        sources = before.source_of(one), after.source_of(other)
        here, there = shared_items(
            *(Bank.open(store, s.bank).ids[StoredSpace.open(store, s.space).kept] for s in sources)
        )
        found["shared_items"] = len(here)
        if len(here) > 2:
            maps = (embedding_of(store, result).read("coordinates") for result in (one, other))
            found["movement"] = movement(next(maps)[here], next(maps)[there])
    return found
