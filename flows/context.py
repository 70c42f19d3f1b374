"""Where a task works, and on whose behalf."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from nearfar.flows.planning.history import EarlierRuns
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.study.model import InMemory
from nearfar.flows.study.variants import Variant
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.store import Store


@dataclass(frozen=True)
class Context:
    store: Store
    executor: DaskExecutor
    progress: Progress | None = None  # None inside a batch
    # Wraps each build. It has a label unless it is the calling task's own artifact.
    around_build: Callable[[str | None, Callable[[], Any]], Any] = lambda label, build: build()
    # The rest is set while a study runs.
    run: RunRecord | None = None  # before any result
    given: InMemory = field(default_factory=InMemory)
    history: EarlierRuns | None = None
    variant: Variant | None = None
    brief: bool = False

    @property
    def prefix(self) -> str:
        return self.variant.prefix if self.variant else ""

    @contextmanager
    def bar(self, label: str) -> Iterator[DaskExecutor]:
        """The executor, with a progress bar."""
        if self.progress is None:
            yield self.executor
            return
        with self.progress.bar(self.prefix + label) as bar:
            yield replace(self.executor, bar=bar)

    def finished(self, label: str, reused: bool, began: float) -> float:
        """Show that a step has ended, and give its seconds."""
        seconds = time.perf_counter() - began
        if self.progress:
            self.progress.finished(self.prefix + label, "reused" if reused else f"{seconds:.1f} s")
        return seconds
