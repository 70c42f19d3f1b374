"""What the tasks of one run share.

These are plain classes because Prefect walks through any dataclass or container that a task is given.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import InMemory, Study
from nearfar.flows.study.variants import Variant
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import Result, RunRecord, SourceRecord, Stage, Tuned
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store


class Job:
    def __init__(
        self,
        study: Study,
        given: InMemory,
        store: Store,
        record: RunRecord,
        executor: DaskExecutor,
        progress: Progress,
    ) -> None:
        self.study, self.given, self.store, self.record = study, given, store, record
        self.executor, self.progress = executor, progress
        self.built: set[str] = set()  # the keys that this run did not reuse
        self.tasks = 0
        # One more than the workers, so that none waits for the driver.
        self.turns = threading.Semaphore(executor.capacity.workers + 1)
        self._lock = threading.Lock()

    def count_task(self) -> None:
        with self._lock:
            self.tasks += 1


class SourceJob:
    """One source, with its artifacts and its part of the record as the flow produces them."""

    bank: Bank
    stored: StoredSpace
    space: Space
    record: SourceRecord

    def __init__(self, job: Job, variant: Variant, prefix: str, wanted: list[Wanted]) -> None:
        self.job, self.variant, self.prefix = job, variant, prefix
        self.study, self.source, self.name = variant.study, variant.source, variant.name
        self.executor = job.executor
        self.as_tasks = True  # each of its stages is a Prefect task, and is shown
        self.want(wanted)
        self.graphs: dict[int, Artifact] = {}
        self.start: Artifact | None = None
        self.maps: dict[str, Artifact] = {}
        self.stages: list[Stage] = []
        self.results: list[Result] = []
        self.tuned: list[Tuned] = []

    def want(self, wanted: list[Wanted]) -> None:
        self.wanted, self.asked = wanted, {one.name: one.as_json() for one in wanted}

    @contextmanager
    def stage(
        self, stage: str, shared: bool = True
    ) -> Iterator[tuple[DaskExecutor, Callable[[str, bool], None]]]:
        """An executor with a progress bar, and a function that takes the key and whether it was reused."""
        job, label, began = self.job, f"{self.prefix}{stage}", time.perf_counter()

        def done(ref: str, reused: bool) -> None:
            seconds = time.perf_counter() - began
            if not reused:
                job.built.add(ref)
            reused = ref not in job.built
            if shared:
                self.stages.append(
                    Stage(stage=stage, source=self.name, key=ref, reused=reused, seconds=seconds)
                )
            if self.as_tasks:
                job.progress.finished(label, "reused" if reused else f"{seconds:.1f} s")

        if not self.as_tasks:
            yield self.executor, done
            return
        job.count_task()
        with job.progress.bar(label) as bar:
            yield replace(self.executor, bar=bar), done

    def obtain(
        self, stage: str, ref: str, build: Callable[[Draft, DaskExecutor], dict], shared: bool = True
    ) -> Artifact:
        with self.stage(stage, shared) as (executor, done):
            artifact, reused = self.job.store.obtain(ref, lambda draft: build(draft, executor))
            done(ref, reused)
        return artifact
