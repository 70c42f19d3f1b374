"""A named study's run beside its previous one: how far each map moved, and the ceilings on change."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.numerics.alignment import movement
from nearfar.flows.stored.matching import Version, match, scores_of_new
from nearfar.notes import Note
from nearfar.storage.core.artifact import Damaged
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import all_runs, embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.findings import change_of


def follow(store: Store, record: RunRecord) -> None:
    """Enter each map's `movement` since the newest map of its name, and the scores of its new items."""
    if not record.name:
        return
    earlier = [run for run in all_runs(store) if run.name == record.name and run.run != record.run]
    previous = {one.name: (run, one) for run in earlier for one in run.results if one.status == "done"}
    changes = {source.name: change_of(store, source) for source in record.sources}

    @cache
    def shared(*versions: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
        old, new = (
            Version(Bank.open(store, bank), StoredSpace.open(store, space)) for bank, space in versions
        )
        return match(old.bank, new.bank, Threads()).in_spaces(old.stored, new.stored)

    for result in (one for one in record.results if one.status == "done"):
        if (change := changes[result.source]) and len(change.new):
            result.new_scores = scores_of_new(store.get(str(result.assessment)), change.new)
        if result.name not in previous:
            continue
        run, before = previous[result.name]
        if (before.content, before.space) == (result.content, result.space):
            result.movement = 0.0
            continue
        try:
            here, there = shared(
                *((s.bank, s.space) for s in (run.source_of(before), record.source_of(result)))
            )
            then, now = (embedding_of(store, one).read("coordinates") for one in (before, result))
            result.movement = movement(then[here], now[there]) if len(here) > 2 else None
        except Damaged as damage:
            result.warnings.append(Note("movement-unknown", f"Its movement is unknown: {damage.fault}."))


def broken_ceilings(record: RunRecord) -> Iterator[Note]:
    """A study's first run has nothing to exceed, and a run that added no items has no novel ones."""
    ceilings = record.study.get("ceilings") or {}
    values = [("novel", one.name, one.drift["novel"]) for one in record.sources if one.drift]
    values += [("movement", one.name, one.movement) for one in record.results if one.movement is not None]
    for measure, name, value in values:
        if value > (ceiling := ceilings.get(measure, np.inf)):
            text = f"{name}: {measure} is {value:.4f}, above its ceiling of {ceiling:g}."
            yield Note("ceiling", text, about=name, measure=measure, value=value, bound=ceiling)
