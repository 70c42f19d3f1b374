"""`--dry-run`: a study's steps, what is reused, and the memory, disk and time of the rest."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from nearfar.dr_tasks.executor import Threads
from nearfar.errors import BadInput
from nearfar.flows import pipeline
from nearfar.flows.context import Context
from nearfar.flows.planning.history import EarlierRuns
from nearfar.flows.planning.plan import Plan
from nearfar.flows.record import results
from nearfar.flows.session import workers_for
from nearfar.flows.stages.space import make_space
from nearfar.flows.stages.stage import Inputs, NotStored, Outcome, Stage, Step
from nearfar.flows.stages.walk import check_memory, walk
from nearfar.flows.study.checks import checked, is_large
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import InMemory, Study
from nearfar.flows.study.variants import Variant
from nearfar.flows.sweeps.batches import Inline
from nearfar.notes import Note
from nearfar.storage.core.files import ReadOnly
from nearfar.storage.core.store import Store

R = TypeVar("R")

READ_BYTES_A_SECOND = 100e6


@dataclass(frozen=True)
class Row:
    task: str
    action: str  # reuse, compute, refused or skipped
    detail: str = ""
    memory: int | None = None  # bytes, beside the working memory of its blocks
    disk: int | None = None  # new bytes, before compression
    seconds: float | None = None  # on one core; an estimate
    key: str | None = None  # unknown while one of its inputs is not stored


def dry_run(study: Study) -> dict[str, Any]:
    """It changes no store."""
    asked, store = checked(study, InMemory()), None
    with workers_for(study) as workers:
        capacity = workers.capacity
    with suppress(BadInput):  # there may be none yet
        store = Store(replace(Store.open(study.store).files, read_only=True))
    history, sources = (
        EarlierRuns(store, study.name) if store and study.name else None,
        list[dict[str, Any]](),
    )
    for variant, wanted in asked:
        with tempfile.TemporaryDirectory(prefix="nearfar-") as folder:
            scratch = Store.open(folder, create=True)
            context = Context(store or scratch, Inline.of(capacity), history=history, variant=variant)
            found = _source(replace(context, brief=is_large(asked)), variant, wanted, scratch)
        sources.append({"name": variant.name} | found)
    seconds = sum(row["seconds"] or 0 for source in sources for row in source["tasks"])
    return {
        "dry_run": True,
        "workers": capacity.workers,
        "memory": capacity.memory,
        "estimated_seconds": seconds / (capacity.workers * capacity.cores),
        "sources": sources,
    }


def _source(context: Context, variant: Variant, wanted: list[Wanted], scratch: Store) -> dict[str, Any]:
    """Keys come from content, so a source that the store does not know is read into a temporary one."""
    source, study, rows = variant.source, variant.study, list[Row]()

    def read(task: str, make: Callable[[Store], tuple[Any, bool]], detail: Callable[[Any], str]) -> Any:
        before = _bytes(scratch)
        try:
            made, _ = make(context.store)
        except ReadOnly:
            made, _ = make(scratch)
        size = _bytes(scratch) - before
        if context.store is not scratch and context.store.find(made.ref):
            rows.append(Row(task, "reuse", detail(made), key=made.ref))
        else:
            rows.append(Row(task, "compute", detail(made), None, size, size / READ_BYTES_A_SECOND, made.ref))
        return made

    reader = pipeline.reader(context, source, study.seeds[0])
    bank = read("bank", lambda store: reader(store, Threads()), lambda bank: f"{bank.items} items")
    stored = read("space", lambda store: make_space(bank, source, store, Threads()), lambda own: own.metric)
    plan = pipeline.with_maps(context, pipeline.empty_plan(context, bank, stored, source), wanted)
    plan = pipeline.with_given(plan, study.embeddings)
    check_memory(plan)
    walk(plan, context.store, lambda *step: _look(context.store, plan, rows, *step))
    rows += [Row(one.wanted.name, one.status, str(one.reason)) for one in plan.maps if one.status]
    record = results.source_record(variant.name, bank, stored, variant)
    notes = [*record.notes, *plan.notes, *results.sampling_notes(plan)]
    if study.tuning and any(one.search for one in wanted):
        text = f"Each tuned method first runs {study.tuning.trials} trials, and is shown here untuned."
        notes.append(Note("shown-untuned", text, trials=study.tuning.trials))
    return {
        "items": record.items,
        "features": record.features,
        "tasks": [asdict(row) for row in rows],
        "warnings": record.warnings,
        "notes": notes,
    }


def _look(
    store: Store, plan: Plan, rows: list[Row], stage: Stage, steps: list[Step], inputs: list[Inputs]
) -> list[Outcome]:
    label, keys = stage.label(steps), list[str | None]()
    try:
        for one in inputs:
            keys.append(None)
            with suppress(NotStored):
                keys[-1] = stage.key(one)
    except BadInput as refusal:
        if stage.build_together is None:
            rows.append(Row(label, "refused", str(refusal)))
        return [Outcome() for _ in steps]
    outcomes = [Outcome(store.find(key) if key else None) for key in keys]
    costs = [stage.cost(plan, step) for step, one in zip(steps, outcomes, strict=True) if not one.artifact]
    key = keys[0] if len(keys) == 1 else None
    if costs:
        detail = f"{len(costs)} maps in one pass" if stage.build_together else costs[0].detail
        memory, disk = max(one.memory for one in costs), sum(one.disk for one in costs)
        rows.append(
            Row(label, "compute", detail, memory or None, disk, sum(one.seconds for one in costs), key)
        )
    else:
        rows.append(Row(label, "reuse", stage.cost(plan, steps[0]).detail, key=key))
    return outcomes


def _bytes(store: Store) -> int:
    return sum(stat.size for stat in store.files.stats("").values())
