"""Small fits in batches: one Dask task takes several maps of a space through all their steps."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from nearfar.dr_tasks.executor import Executor, Held, Threads, row_blocks, single_blas
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import StoreError
from nearfar.flows import steps
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.plan import Plan
from nearfar.flows.record import results
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.stages.space import open_space
from nearfar.flows.study.model import InMemory
from nearfar.flows.study.variants import Variant
from nearfar.storage.core import lease
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, SourceRecord, Stage, new_run
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

R = TypeVar("R")

SMALL_ITEMS, SMALL_VALUES = 1000, 2**21
MAPS_IN_BATCH = 16
SILENT = Progress(shown=False)


def is_small(space: Space) -> bool:
    return space.items <= SMALL_ITEMS and space.items * (space.features or 0) <= SMALL_VALUES


class Nearby(DaskExecutor):
    """Runs a step of one block on the driver, where it need not queue behind the batches."""

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        if len(blocks) == 1:
            return Threads(1, self.block_bytes).map(function, blocks, *shared, resume=resume)
        return super().map(function, blocks, *shared, resume=resume)


class Inline(DaskExecutor):
    """Inside a batch. Its blocks are too small to be worth threads, or keeping for a rerun."""

    @property
    def cores(self) -> int:
        return 1

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        return Threads(1, self.block_bytes).map(function, blocks, *shared)

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        return Threads(1, self.block_bytes).hold(function, blocks, *shared)

    def whole(self, function: Callable[..., R], *args: Any) -> R:
        return function(*args, Threads(1, self.block_bytes))


class _Occupied(StoreError):
    """Another writer holds a key. It may be waiting for this very worker, so a batch never waits."""


@dataclass(frozen=True)
class Outcome:
    built: set[str]
    record: SourceRecord | None = None  # None if the batch met another writer
    results: list[Result] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    variant: Variant
    prefix: str
    bank: Bank
    stored: StoredSpace
    plan: Plan
    profiled: bool

    def run(self, store: Store, executor: DaskExecutor, built: set[str]) -> Outcome:
        """pipeline.py's steps, one after another."""
        job, plan = Job(self.variant.study, InMemory(), store, new_run(), executor, SILENT), self.plan
        work = SourceJob(job, self.variant, self.prefix, [planned.wanted for planned in plan.maps])
        work.bank, work.stored, work.space = self.bank, self.stored, open_space(self.stored)
        job.built, work.as_tasks, space = built, False, self.stored.ref
        if plan.stores_distances:
            steps.distances(work, space)
        for k in plan.widths:
            steps.neighbours(work, space, k)
        start_error = _error(steps.start, work, space, plan.start) if plan.start else None
        if self.profiled:
            steps.profile(work, space, plan.widths[0])
        fits = sorted((one for one in plan.maps if one.fitting), key=lambda one: one.wanted.turn)
        errors = {one.wanted.name: _error(steps.reduce, work, space, one) for one in fits}
        results.record(work, plan, errors, steps.assess(work, space, plan) if work.maps else {}, start_error)
        return Outcome(built, work.record, work.results, work.stages)


def compare(work: SourceJob, plan: Plan) -> None:
    """Where one batch cannot hold all maps, the first makes the stages that the others share."""
    count = -(-len(plan.maps) // MAPS_IN_BATCH)
    if count <= 1 or any(one.wanted.turn for one in plan.maps):
        first, others = outcome(work, plan, profiled=True), []
    else:
        first = outcome(work, replace(plan, maps=[]), profiled=True)
        spans = row_blocks(len(plan.maps), -(-len(plan.maps) // count))
        others = side_by_side(work, lambda span: outcome(work, replace(plan, maps=plan.maps[span])), spans)
    assert first.record is not None
    work.record = first.record
    work.stages += first.stages + [stage for one in others for stage in one.stages if stage.stage == "scores"]
    for one in (first, *others):
        work.results += one.results
        work.record.warnings = list(dict.fromkeys(work.record.warnings + one.record.warnings))  # type: ignore[union-attr]
    for result in work.results:
        result.reused = result.reused and result.embedding not in work.job.built


def side_by_side(work: SourceJob, function: Callable[[Any], R], values: Sequence[Any]) -> list[R]:
    threads = ThreadPoolExecutor(2 * work.executor.capacity.workers)
    try:
        return list(threads.map(function, values))
    finally:
        threads.shutdown(cancel_futures=True)


def outcome(work: SourceJob, plan: Plan, profiled: bool = False) -> Outcome:
    """Of a plan's maps: on one worker if the space is small, else from here, over all workers."""
    job, batch = work.job, Batch(work.variant, work.prefix, work.bank, work.stored, plan, profiled)
    if not is_small(work.space):
        return batch.run(job.store, job.executor, job.built)
    built: set[str] = set()
    while not job.store.stopping():
        found = job.executor.whole(_batch, batch, job.store, job.executor.capacity, built)
        job.built.update(built := found.built)
        if found.record:
            return found
        time.sleep(lease.POLL)
    raise StoreError("The run was stopped.")


def _batch(batch: Batch, store: Store, capacity: Capacity, built: set[str], _: Executor) -> Outcome:
    def occupied() -> bool:
        raise _Occupied

    try:
        with single_blas():
            return batch.run(replace(store, stopping=occupied), Inline(None, capacity), built)  # type: ignore[arg-type]
    except _Occupied:
        return Outcome(built)


def _error(step: Callable[..., str], *args: Any) -> BaseException | None:
    try:
        step(*args)
    except (Exception, SystemExit) as error:
        return results.method_error(error)
    return None
