"""What a Dask task does on its worker."""

import os
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from nearfar.dr_tasks.executor import Threads, set_blas_threads, usable_cores
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.runtime import busy_workers
from nearfar.flows.runtime.progress import PROGRESS_TOPIC
from nearfar.flows.runtime.shelves import shelves_in
from nearfar.storage.core.artifact import set_cache_bytes
from nearfar.storage.core.draft import Parts

PROGRESS_EVERY = 1  # seconds

_seen: set[bytes] = {b""}
_one_trial = threading.Lock()


@dataclass(frozen=True)
class Call:
    """A function with the arguments that all its blocks share. Dask sees only its bytes."""

    function: Callable[..., Any]
    shared: tuple
    capacity: Capacity
    parts: Parts | None = None  # of a whole fit, for its shelves
    name: str | None = None  # of a whole fit that reports its progress


def store_fault(witness: bytes) -> str | None:
    if witness not in _seen:
        try:
            files, path = pickle.loads(witness)
            if files.read(path) is None:
                return f"does not see the store {files.url}. Use a shared folder, or S3."
        except (OSError, ValueError) as error:
            return f"cannot reach the store: {error}"
        _seen.add(witness)
    return None


def run(runner: str, trial: str | None, *arguments: Any) -> Any:
    with busy_workers.busy():
        if trial is None:
            return RUNNERS[runner](*arguments)
        with _on_trial(trial):
            return RUNNERS[runner](*arguments)


@contextmanager
def _on_trial(trial: str) -> Iterator[None]:
    """Leave a mark on the scheduler while the task runs. One at a time, so that a death has one suspect."""
    from distributed import get_worker
    from distributed.utils import sync

    worker, keys = get_worker(), ["nearfar", trial, uuid.uuid4().hex]
    with _one_trial:
        sync(worker.loop, worker.scheduler.set_metadata, keys=keys, value=True)
        try:
            yield
        finally:
            sync(worker.loop, worker.scheduler.set_metadata, keys=keys, value=False)


def _slot_cores() -> int:
    return int(os.environ.get("NEARFAR_CORES", "1"))


def _received(sent: bytes | Call) -> Call:
    call = pickle.loads(sent) if isinstance(sent, bytes) else sent
    set_cache_bytes(call.capacity.cache_bytes)
    return call


def _blocks(group: bytes, sent: bytes | Call) -> list[Any]:
    call = _received(sent)
    threads = Threads(min(_slot_cores(), call.capacity.cores))
    return list(threads.map(call.function, pickle.loads(group), *call.shared))


def _timed_blocks(group: bytes, sent: bytes | Call) -> tuple[float, list[Any]]:
    began = time.perf_counter()
    results = _blocks(group, sent)
    return time.perf_counter() - began, results


def _on_held(values: list[Any], sent: bytes | Call) -> list[Any]:
    call = _received(sent)
    return list(Threads(_slot_cores()).map(call.function, values, *call.shared))


def _whole(sent: bytes) -> Any:
    from distributed import get_worker

    call = _received(sent)
    most = max(_slot_cores(), usable_cores() if "OMP_NUM_THREADS" in os.environ else 1)
    # However many threads there are, together they stay within the blocks' share of memory.
    block_bytes = min(call.capacity.block_bytes * call.capacity.cores // most, call.capacity.block_bytes)
    shelves = shelves_in(call.parts) if call.parts else None
    threads = _FitThreads(_share_of(most), block_bytes, shelves, most, get_worker(), call.name)
    threads.width()
    return call.function(*call.shared, threads)


def _share_of(most: int) -> int:
    return max(_slot_cores(), most // busy_workers.count())


@dataclass(frozen=True)
class _FitThreads(Threads):
    """A whole fit's executor. On a local cluster it borrows the cores of the workers that are idle."""

    most: int = 1
    worker: Any = None
    name: str | None = None
    last: dict[str, float] = field(default_factory=lambda: {"width": 0, "report": 0})

    def width(self) -> int:
        width = _share_of(self.most)
        if width != self.last["width"] and self.most > _slot_cores() and set_blas_threads(width):
            self.last["width"] = width
        return width

    def progress(self, done: int, total: int) -> None:
        if self.name and time.monotonic() - self.last["report"] > PROGRESS_EVERY:
            self.last["report"] = time.monotonic()
            self.worker.log_event(PROGRESS_TOPIC, [self.name, int(done), int(total)])


RUNNERS: dict[str, Callable[..., Any]] = {
    "call": _received,
    "blocks": _blocks,
    "timed blocks": _timed_blocks,
    "on held": _on_held,
    "whole": _whole,
}
