"""What changed between two runs."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.numerics.alignment import movement
from nearfar.flows.stored.matching import Matching, Version, find_change, match, scores_of_new
from nearfar.notes import Note
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.changes import unchanged
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.store import Store
from nearfar.storage.findings import Change

LISTED = 10  # ids of each kind of change


@dataclass(frozen=True)
class _Succession:
    """One source in both runs."""

    old: Version
    new: Version
    matching: Matching
    change: Change
    drift: dict[str, Any] | None

    @classmethod
    def of(cls, store: Store, one: SourceRecord, other: SourceRecord) -> "_Succession":
        old, new = Version.of(store, one), Version.of(store, other)
        with tempfile.TemporaryDirectory(prefix="nearfar-") as folder:  # the run's store may be read-only
            change, drift = find_change(old, new, Store.open(folder, create=True), Threads())
        return cls(old, new, match(old.bank, new.bank, Threads()), change, drift)


def differences(store: Store, before: RunRecord, after: RunRecord) -> dict[str, Any]:
    """Sources and maps are matched by name; lone sources match whatever their names."""
    old = {source.name: source for source in before.sources}
    lone = len(before.sources) == len(after.sources) == 1
    pairs = [(before.sources[0] if lone else old.get(source.name), source) for source in after.sources]
    followed = {other.name: _Succession.of(store, one, other) for one, other in pairs if one}
    earlier, later = ({result.name: result for result in run.results} for run in (before, after))
    drifts = [one.drift for one in followed.values() if one.drift]
    itself = Note("same-run", f"Both names stand for the run {after.run}, so it is compared with itself.")
    return {
        "runs": [before.run, after.run],
        "data": [_data(before, one, after, other, followed[other.name]) for one, other in pairs if one],
        "drift": min(drifts, key=lambda drift: (drift["p"], -drift["novel"]), default=None),
        "versions": _changed(before.versions, after.versions),
        "removed": [name for name in earlier if name not in later],
        "added": [name for name in later if name not in earlier],
        "results": [
            _result(store, earlier[name], result, followed.get(result.source))
            for name, result in later.items()
            if name in earlier
        ],
        "warnings": [itself] if before.run == after.run else [],
    }


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {
        key: [before.get(key), after.get(key)]
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    }


def _data(
    before: RunRecord, one: SourceRecord, after: RunRecord, other: SourceRecord, followed: _Succession
) -> dict[str, Any]:
    old, new, (here, there) = followed.old.bank, followed.new.bank, followed.matching.pairs()
    changes = {
        "removed": (old, np.setdiff1d(np.arange(old.items), here)),
        "added": (new, np.flatnonzero(followed.matching.before < 0)),
        "changed": (new, there[~unchanged(old, here, new, there)]),
        "relabelled": (new, there[_relabelled(old, here, new, there)]),
        "moved": (new, followed.matching.moved),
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
        **{kind: len(items) for kind, (_, items) in changes.items()},
        "examples": {
            kind: bank.ids_at(items[:LISTED]).tolist()
            for kind, (bank, items) in changes.items()
            if len(items)
        },
        "drift": followed.drift,
    }


def _relabelled(old: Bank, here: np.ndarray, new: Bank, there: np.ndarray) -> np.ndarray:
    if not ((before := old.label_codes()) and (after := new.label_codes())):
        return np.zeros(len(here), bool)
    numbers = np.unique(np.concatenate([before[0], after[0]]), return_inverse=True)[1]
    return numbers[before[1][here]] != numbers[len(before[0]) + after[1][there]]


def _result(store: Store, one: Result, other: Result, followed: _Succession | None) -> dict[str, Any]:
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
        "new_scores": {},
        "novel_at": None,
    }
    if followed and one.status == other.status == "done":
        here, there = followed.matching.in_spaces(followed.old.stored, followed.new.stored)
        then, now = (embedding_of(store, result).read("coordinates") for result in (one, other))
        found["shared_items"], change = len(here), followed.change
        if len(here) > 2:
            found["movement"] = movement(then[here], now[there])
        if len(change.new):
            found["new_scores"] = scores_of_new(store.get(str(other.assessment)), change.new)
        if change.novel.any():
            found["novel_at"] = np.median(now[change.new[change.novel]], axis=0).tolist()
    return found
