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

from dask.utils import key_split
from distributed import KilledWorker
from prefect import flow, runtime
from prefect.task_runners import ThreadPoolTaskRunner

from nearfar import __version__
from nearfar.errors import ClusterError, StoreError
from nearfar.flows import sources, tasks
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.record import publishing
from nearfar.flows.record.conclusion import conclude, faults_of
from nearfar.flows.runtime.client import checked_capacity, joined
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.runtime.local_cluster import cluster_for
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.study.choices import Wanted, wanted_maps
from nearfar.flows.study.model import InMemory, Study, parse_age, validated
from nearfar.flows.study.variants import Variant, expanded, variants
from nearfar.flows.sweeps import statistics
from nearfar.storage.core import lease, upkeep
from nearfar.storage.core.records import new_run
from nearfar.storage.core.runs import save_run
from nearfar.storage.core.store import PINS, Store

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


class Shortfall(Exception):
    """A method or the report failed, or a score is below its floor. All results are stored."""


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
    asked = asked.model_copy(update={"methods": session.given.methods or asked.methods})
    if session.wanted is None:
        wanted_maps(asked, session.given.functions)  # refuses a wrong method before any work
    found = variants(asked)
    with _job(asked, found, session) as job:
        comparing = stage == "compare"
        try:
            _gather(job, sources.compared(job, found) if comparing else sources.staged(job, found, stage, k))
        except KilledWorker as error:
            work = key_split(error.task)
            raise ClusterError(
                f"A worker died on every try of {work}, likely for lack of memory. Raise --memory."
            ) from None
        if comparing:
            _report(job)
    if asked.retention:
        age = parse_age(asked.retention.older_than) if asked.retention.older_than else None
        upkeep.collect(
            Store(job.store.files), asked.retention.keep_last, age, study=asked.name, spare=job.record.run
        )
    if job.record.status == "failed":
        raise Shortfall(job.record.reason)
    return job.record.run


@contextmanager
def _job(study: Study, found: list[Variant], session: Session) -> Iterator[Job]:
    record, stopping = new_run(), threading.Event()
    record.name, record.command = study.name, session.command
    record.study = expanded(study, found).as_json()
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


def _gather(job: Job, finished: Iterator[SourceJob]) -> None:
    record, tally, faults = job.record, statistics.Tally(), list[str]()
    for work in finished:
        record.sources.append(work.record)
        record.results += work.results
        record.stages += work.stages
        record.tuned += work.tuned
        faults += faults_of(work)
        tally.add(work)
    record.groups = tally.groups()
    record.rankings = statistics.rankings(record.groups)
    save_run(job.store, record)  # whatever becomes of this process while it draws
    conclude(record, faults)


def _report(job: Job) -> None:
    record, report = job.record, None
    try:
        report = tasks.report(job)
    except Exception as error:
        problem = f"The report could not be written ({type(error).__name__}: {error})."
        record.warnings.append(
            f"{problem} All results are stored; `nearfar report {record.run}` tries again."
        )
        record.status = "failed"
        record.reason = " ".join(filter(None, [record.reason, "The report could not be written."]))
    publishing.publish(record, report)
