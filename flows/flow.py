"""The Prefect flow of a study.

source -> bank -> space -+-> graph -----+-> embedding -> assessment -> run -> report
                         +-> distances -+
"""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dask.utils import key_split
from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from nearfar.errors import ClusterError
from nearfar.flows import pipeline, tasks
from nearfar.flows.context import Context
from nearfar.flows.planning.history import EarlierRuns
from nearfar.flows.planning.plan import Plan
from nearfar.flows.record import results
from nearfar.flows.record.running import finish, new_record, running
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.runtime.cluster import worker_died
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.session import opened, setting
from nearfar.flows.stages.walk import check_memory
from nearfar.flows.study.checks import checked
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import InMemory, Study, parse_age, validated
from nearfar.flows.study.variants import Variant
from nearfar.flows.sweeps.sources import each_source, tune
from nearfar.flows.tasks import as_is
from nearfar.storage.core import upkeep
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.store import Store


class Shortfall(Exception):
    """A method or the report failed, or a score is below its floor. All results are stored."""

    def __init__(self, reason: str | None, run: str = "") -> None:
        super().__init__(reason)
        self.run = run


@dataclass(frozen=True)
class Caller:
    """What cannot be a parameter, from a caller in this process. A deployment has none."""

    study: Study
    given: InMemory = field(default_factory=InMemory)
    progress: Progress = field(default_factory=lambda: Progress(shown=False))
    command: str | None = None


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


# The study is validated inside, where a mistake gets the same message as in a study file.
@flow(
    name="nearfar",
    task_runner=ThreadPoolTaskRunner(max_workers=256),
    persist_result=False,
    validate_parameters=False,
)
def run_study(study: Study, stage: str = "compare", k: int = 15) -> str:
    """Ingest, reduce, assess, store and report; or stop after one stage. Gives the run's id."""
    caller = CALLER.get() or Caller(study if isinstance(study, Study) else validated(Study, study, "study"))
    study, asked, found = caller.study, checked(caller.study, caller.given, stage), list[Reference]()
    run = new_record(study, caller.command)
    with _context(caller, run, found) as context:
        work = compare_source if stage == "compare" else partial(one_stage, stage, k)
        for made in each_source(context, asked, work):
            found += made
        if stage == "compare":
            record = tasks.report(as_is(found)).record
        else:
            record = finish(context.store, run, found, context.executor.map)
    if retention := study.retention:
        age = parse_age(retention.older_than) if retention.older_than else None
        upkeep.collect(
            Store(context.store.files), retention.keep_last, age, study=study.name, spare=record.run
        )
    if record.status == "failed":
        raise Shortfall(record.reason, record.run)
    return record.run


def compare_source(context: Context, variant: Variant, wanted: list[Wanted]) -> list[MapReference]:
    """One source's way through the tasks. What its fits share is obtained once, before them."""
    study = variant.study
    space = tasks.encode(tasks.ingest(variant.source, seed=study.seeds[0]))
    if any(one.search for one in wanted):
        space, wanted = tune(space, as_is(wanted))
    plan = pipeline.with_maps(context, pipeline.open_plan(context, space), wanted)
    check_memory(plan)
    space = results.noted(space, plan.notes)
    given = [
        tasks.adopt(space, one, name) for name, one in (study.embeddings | dict(context.given.maps)).items()
    ]
    if plan.stores_distances:
        space = space.after(tasks.distances(space))
    for k in reversed(plan.widths):
        space = space.after(tasks.neighbours(space, k))
    if any(one.start for one in plan.maps):
        space = space.after(tasks.start(space, as_is(plan)))
    return tasks.assess(space, as_is(_reduce_all(context, space, plan, given) + given), study.exact)


def one_stage(
    stage: str, k: int, context: Context, variant: Variant, wanted: list[Wanted]
) -> list[Reference]:
    """`nearfar ingest`, `neighbours` or `distances`."""
    space = tasks.encode(tasks.ingest(variant.source, seed=variant.study.seeds[0]))
    if stage == "neighbours":
        return [tasks.neighbours(space, k)]
    return [tasks.distances(space) if stage == "distances" else space]


def _reduce_all(
    context: Context, space: Reference, plan: Plan, given: list[MapReference]
) -> list[MapReference]:
    """Side by side, with one fit more than there are workers, so that none waits for the driver."""
    futures: dict[str, Any] = {}
    planned = {one.wanted.name: one for one in plan.maps}

    def settled(name: str) -> MapReference:
        found = futures[name].result(raise_on_failure=False) if name in futures else None
        if isinstance(found, BaseException) and pipeline.ends_the_run(found):
            raise found
        return results.settled(space, planned[name], found)

    for one, fitting in sorted(plan.fitted, key=lambda fit: (fit[0].wanted.turn, not fit[1].blocked)):
        name = one.wanted.polishes
        firsts = [settled(name)] if name in planned else [first for first in given if first.name == name]
        first = next((first for first in firsts if first.result.status == "done"), None)
        futures[one.wanted.name] = tasks.reduce.submit(space, as_is(one), polish=first)
        # A blocked fit needs every worker at each step, so it would crawl behind a long whole fit.
        most = 0 if fitting.blocked else context.executor.capacity.workers
        running = {future.wrapped_future for future in futures.values()}
        while len(running := {future for future in running if not future.done()}) > most:
            wait(running, return_when=FIRST_COMPLETED)
    return [settled(name) for name in planned]


@contextmanager
def _context(caller: Caller, record: RunRecord, finished: list[Reference]) -> Iterator[Context]:
    """Open the run, in the caller's session or in one of its own."""
    study, stopping = caller.study, threading.Event()
    with opened(study) as session, running(Store.open(session.location, True), record, finished) as store:
        store = replace(store, stopping=stopping.is_set)
        with caller.progress.bar("workers"):
            executor = session.workers.executor(store, f"runs/{record.run}/zarr.json")
        history = EarlierRuns(store, study.name) if study.name else None
        context = Context(store, executor, caller.progress, run=record, given=caller.given, history=history)
        try:
            with setting(tasks.CONTEXT, context), setting(CALLER, None):
                yield context
        except BaseException as error:
            stopping.set()
            executor.cancel()
            if worker_died(error):
                work = key_split(getattr(error, "task", ""))
                fault = f"A worker died on every try of {work}, likely for lack of memory. Raise --memory."
                raise ClusterError(fault) from None
            raise
