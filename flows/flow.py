"""The Prefect flow of a study, which owns the run's record from its first word to its last."""

import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from prefect import flow, runtime
from prefect.task_runners import ThreadPoolTaskRunner

from nearfar import __version__
from nearfar.errors import StoreError
from nearfar.flows import pipeline, publishing, tasks
from nearfar.flows.choices import Wanted, wanted_maps
from nearfar.flows.dask_executor import DaskExecutor
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.joining import checked_capacity, joined
from nearfar.flows.local_cluster import cluster_for
from nearfar.flows.progress import Progress
from nearfar.flows.study import InMemory, Source, Study, parse_age, validated
from nearfar.storage import lease, upkeep
from nearfar.storage.artifact import Damaged
from nearfar.storage.runs import RunRecord, new_run, save_run
from nearfar.storage.store import PINS, Store

LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "pynndescent",
    "openTSNE",
    "umap-learn",
    "jax",
    "zarr",
    "dask",
    "prefect",
)
REBUILDS = 3  # of damaged artifacts, for one source


class Shortfall(Exception):
    """A method failed or was refused, or a score is below its floor. All results are stored."""


@dataclass
class Session:
    """What the process that launches a flow has ready, and what it gets back. A deployment has none."""

    given: InMemory = field(default_factory=InMemory)
    progress: Progress = field(default_factory=lambda: Progress(shown=False))
    address: Callable[[], str] | None = None
    wanted: list[Wanted] | None = None
    command: str | None = None
    job: Job | None = None
    flow_run: str | None = None


SESSION: ContextVar[Session | None] = ContextVar("session", default=None)


@flow(name="nearfar", task_runner=ThreadPoolTaskRunner(max_workers=256), persist_result=False)
def run_study(study: dict[str, Any], stage: str = "compare", k: int = 15) -> str:
    """Ingest, reduce, assess, store and report; or stop after one stage. Gives the run's id."""
    asked, session = validated(Study, study, "study"), SESSION.get() or Session()
    wanted = wanted_maps(asked, session.given.functions) if session.wanted is None else session.wanted
    with _job(asked, session) as job:
        for source, name in zip(asked.sources, asked.source_names(), strict=True):
            if stage == "compare":
                _rebuilding(job, source, name, wanted, lambda work: pipeline.compare_source(work, wanted))
            else:
                _rebuilding(job, source, name, [], lambda work: pipeline.one_stage(work, stage, k))
        _conclude(job.record, wanted)
        if stage == "compare":
            publishing.publish(job.record, tasks.report(job))
    if asked.retention:
        age = parse_age(asked.retention.older_than) if asked.retention.older_than else None
        upkeep.collect(
            Store(job.store.files), asked.retention.keep_last, age, study=asked.name, spare=job.record.run
        )
    if job.record.status == "failed":
        raise Shortfall(job.record.reason)
    return job.record.run


@contextmanager
def _job(study: Study, session: Session) -> Iterator[Job]:
    record, stopping = new_run(), threading.Event()
    record.name, record.command = study.name, session.command
    record.study = study.as_json()
    record.versions = {"nearfar": __version__, "python": platform.python_version()}
    record.versions |= {name: version(name) for name in LIBRARIES}
    record.flow_run = session.flow_run = runtime.flow_run.id
    store = replace(Store.open(study.store, create=True), run=record.run, stopping=stopping.is_set)
    with ExitStack() as stack:
        stack.enter_context(lease.hold(store.files, f"runs/{record.run}"))
        save_run(store, record)
        try:
            address = session.address or stack.enter_context(cluster_for(study))
            with session.progress.bar("workers"):
                client = stack.enter_context(joined(address()))
                capacity = checked_capacity(client, store, f"runs/{record.run}/zarr.json")
            session.job = Job(
                study, session.given, store, record, DaskExecutor(client, capacity), session.progress
            )
            yield session.job
        except BaseException as error:
            stopping.set()  # and leaving the stack closes the client, which ends the tasks' threads
            record.status = "failed" if isinstance(error, Exception) else "interrupted"
            record.reason, record.finished = str(error) or None, datetime.now(UTC).isoformat()
            with suppress(StoreError):
                save_run(store, record)
            raise
        save_run(store, record)
        store.files.remove_folder(f"{PINS}/{record.run}")  # the record names them all now


def _rebuilding(
    job: Job, source: Source, name: str, wanted: list[Wanted], step: Callable[[SourceJob], None]
) -> None:
    """Damage that is found on reading is noted in the store, so another pass rebuilds that artifact."""
    for left in reversed(range(REBUILDS + 1)):
        try:
            return step(SourceJob(job, source, name, wanted))
        except Damaged as damage:
            if not left:
                raise
            job.record.warnings.append(f"{damage.fault}. It was rebuilt.")
            job.record.stages = [stage for stage in job.record.stages if stage.source != name]


def _conclude(record: RunRecord, wanted: list[Wanted]) -> None:
    several = len(record.sources) > 1
    for kind in ("warnings", "notes"):
        lines = getattr(record, kind)
        lines += [f"{one.name}: " * several + line for one in record.sources for line in getattr(one, kind)]
        lines += [f"{one.name}: {line}" for one in record.results for line in getattr(one, kind)]
    faults = list(_faults(record, wanted))
    now = datetime.now(UTC)
    record.status, record.reason = ("failed", " ".join(faults)) if faults else ("done", None)
    record.finished, record.seconds = (
        now.isoformat(),
        (now - datetime.fromisoformat(record.started)).total_seconds(),
    )


def _faults(record: RunRecord, wanted: list[Wanted]) -> Iterator[str]:
    floors = {one.name: one.floors for one in wanted}
    for result in record.results:
        if result.status in ("failed", "refused"):
            yield f"{result.name} {'failed' if result.status == 'failed' else 'was refused'}."
        own_name = result.name.removeprefix(f"{result.source}/") if len(record.sources) > 1 else result.name
        for score, floor in floors.get(own_name, {}).items() if result.status == "done" else ():
            if (value := result.scores.get(score)) is None:
                yield f"{result.name} has no {score}, which has a floor."
            elif value < floor:
                yield f"{result.name}: {score} is {value:.4f}, below its floor of {floor:g}."
