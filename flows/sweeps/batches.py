"""Small fits in batches: one Dask task takes several maps of a space through all their stages."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from nearfar.dr_tasks.executor import Executor, Threads, row_blocks, single_blas
from nearfar.errors import StoreError
from nearfar.flows import pipeline
from nearfar.flows.context import Context
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.plan import Planned
from nearfar.flows.record import results
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.storage.core import lease

R = TypeVar("R")

SMALL_ITEMS, SMALL_VALUES = 1000, 2**21
MAPS_IN_BATCH = 16


def is_small(space: Reference) -> bool:
    features = space.record and space.record.features
    return space.items <= SMALL_ITEMS and space.items * (features or 0) <= SMALL_VALUES


class Nearby(DaskExecutor):
    """Runs a step of one block on the driver, where it need not queue behind the batches."""

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        if len(blocks) == 1:
            return Threads(1, self.block_bytes).map(function, blocks, *shared, resume=resume)
        return super().map(function, blocks, *shared, resume=resume)


@dataclass(frozen=True, kw_only=True)
class Inline(Threads):
    """The executor inside a batch, whose blocks are too small to be worth threads or keeping."""

    capacity: Capacity

    @classmethod
    def of(cls, capacity: Capacity) -> DaskExecutor:
        return cast(DaskExecutor, cls(1, capacity.block_bytes, capacity=capacity))

    def keeping(self, parts: object) -> "Inline":
        return self

    def whole(self, function: Callable[..., R], *args: Any) -> R:
        return function(*args, self)


class _Stop(StoreError):
    """Ends an attempt at a batch, without blaming a method."""


def compare(
    context: Context, space: Reference, maps: Sequence[Planned], only_scores: bool = False
) -> list[MapReference]:
    """Fit and score these maps, one step after another."""
    plan = pipeline.with_planned(context, pipeline.open_plan(context, space), maps)
    if plan.stores_distances:
        space = space.after(pipeline.shared(context, space, plan, "distances"))
        plan = pipeline.with_planned(context, pipeline.open_plan(context, space), maps)
    found = pipeline.reduce(context, space, plan)
    settled = [results.settled(space, one, found.get(one.wanted.name)) for one in maps]
    return pipeline.assess(context, space, settled, plan.exact, only_scores)


def in_batches(context: Context, space: Reference, maps: Sequence[Planned]) -> list[MapReference]:
    """The first batch makes the stages that all share. The others then run side by side."""
    count = 1 if any(one.wanted.turn for one in maps) else -(-len(maps) // MAPS_IN_BATCH)
    first, *others = (maps[span] for span in row_blocks(len(maps), -(-len(maps) // count)))
    found = one_batch(context, space, first)
    for own in side_by_side(context, lambda batch: one_batch(context, space, batch), others):
        found += own
    return found


def side_by_side(context: Context, function: Callable[[Any], R], values: Sequence[Any]) -> list[R]:
    threads = ThreadPoolExecutor(2 * context.executor.capacity.workers)
    try:
        return list(threads.map(function, values))
    finally:
        threads.shutdown(cancel_futures=True)


def one_batch(
    context: Context, space: Reference, maps: Sequence[Planned], only_scores: bool = False
) -> list[MapReference]:
    """On one worker if the space is small; else from here, over all workers."""
    plain = Context(context.store, context.executor, variant=context.variant, brief=context.brief)
    if not is_small(space):
        return compare(plain, space, maps, only_scores)
    plain = replace(plain, executor=Inline.of(context.executor.capacity))
    if space.stages[1].reused:  # all may be stored, and then no worker is needed
        with suppress(_Stop):
            return compare(replace(plain, around_build=_stop), space, maps, only_scores)
    built: set[str] = set()
    while not context.store.stopping():
        found, built = context.executor.whole(_batch, plain, space, maps, only_scores, built)
        if found:
            return found
        time.sleep(lease.POLL)
    raise StoreError("The run was stopped.")


def _batch(
    context: Context,
    space: Reference,
    maps: Sequence[Planned],
    only_scores: bool,
    built: set[str],
    _: Executor,
) -> tuple[list[MapReference], set[str]]:
    """No maps if another writer holds a key: it may be waiting for this very worker, so a batch never waits.

    `built` has the keys that earlier attempts built, which this one must not report as reused.
    """

    def noting(label: str | None, build: Callable[[], Any]) -> Any:
        found = build()
        built.update(key for key, (_, reused) in found.items() if not reused)
        return found

    earlier, context = (
        set(built),
        replace(context, store=replace(context.store, stopping=_stop), around_build=noting),
    )
    with single_blas(), suppress(_Stop):
        found = compare(context, space, maps, only_scores)
        return [one.having_built(earlier) for one in found], built
    return [], built


def _stop(*_: object) -> Any:
    raise _Stop
