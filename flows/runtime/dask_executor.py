"""The executor of a flow: a Dask task for each block, driven from a Prefect task's thread."""

import os
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from distributed import Client, Future, get_worker

from nearfar import __version__
from nearfar.dr_tasks.executor import Held, MemoryShelf, Shelf, Threads, kept_block, row_blocks, usable_cores
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.runtime.client import while_joined
from nearfar.flows.runtime.progress import Bar
from nearfar.flows.runtime.shelves import shelves_in
from nearfar.storage.core.artifact import set_cache_bytes
from nearfar.storage.core.draft import Parts

R = TypeVar("R")

# Larger arguments travel once to each worker, instead of with each task.
INLINE_BYTES = 2**19


@dataclass(frozen=True)
class Call:
    """A function with the arguments that all its blocks share. Dask sees only its bytes."""

    function: Callable[..., Any]
    shared: tuple
    capacity: Capacity
    version: str = __version__
    parts: Parts | None = None


@dataclass(frozen=True)
class DaskExecutor:
    client: Client
    capacity: Capacity
    bar: Bar | None = None
    parts: Parts | None = None  # where finished blocks are kept

    @property
    def cores(self) -> int:
        return self.capacity.workers * self.capacity.cores

    @property
    def block_bytes(self) -> int:
        return self.capacity.block_bytes

    def keeping(self, parts: Parts) -> "DaskExecutor":
        return replace(self, parts=parts)

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        if resume and self.parts:
            call = self._sent(Call(kept_block, (self.shelf(resume), function, *shared), self.capacity))
        else:
            call = self._sent(Call(function, shared, self.capacity))
        groups = [cloudpickle.dumps(blocks[group]) for group in row_blocks(len(blocks), self.capacity.cores)]
        futures = self._submit(_run_blocks, function, groups, call)[::-1]
        if self.bar:
            self.bar.start(len(blocks) if len(blocks) > 1 else None)
        try:
            while futures:
                results = self._result(futures.pop())
                if self.bar:
                    self.bar.advance(len(results))
                yield from results
        finally:
            if futures and self.client.status == "running":
                self.client.cancel(futures)

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        """Each worker holds one run of blocks, so a step of a fit is one task for each worker."""
        with while_joined(self.client):
            call, workers = self._sent(Call(function, shared, self.capacity)), list(self.client.nthreads())
        runs = [run for run in np.array_split(np.arange(len(blocks)), max(len(workers), 1)) if len(run)]
        futures = [
            self._submit(
                _run_blocks,
                function,
                [cloudpickle.dumps([blocks[at] for at in run])],
                call,
                workers=workers[place : place + 1] or None,
                allow_other_workers=bool(workers),
            )[0]
            for place, run in enumerate(runs)
        ]
        if self.bar:
            self.bar.start(None)
        return _OnWorkers(self, futures)

    def whole(self, function: Callable[..., R], *args: Any) -> R:
        """`function(*args, executor)` as one task, with the threads of its worker as the executor."""
        call = cloudpickle.dumps(Call(function, args, self.capacity, parts=self.parts))
        if self.bar:
            self.bar.start(None)
        return self._result(self._submit(_run_whole, function, [call])[0])

    def shelf(self, name: str) -> Shelf:
        return shelves_in(self.parts)(name) if self.parts else MemoryShelf()

    def progress(self, done: int, total: int) -> None:
        if self.bar:
            self.bar.start(total)
            self.bar.advance(done)

    def _result(self, future: Future) -> Any:
        with while_joined(self.client):
            return future.result()

    def _sent(self, call: Call) -> bytes | Future:
        data = cloudpickle.dumps(call)
        return data if len(data) < INLINE_BYTES else self._submit(pickle.loads, call.function, [data])[0]

    def _submit(
        self, runner: Callable, named: Callable, firsts: Sequence[Any], *rest: Any, **where: Any
    ) -> list[Future]:
        name = f"{getattr(named, '__name__', 'block').strip('_')}-{uuid.uuid4().hex}"
        keys = [(name, at) for at in range(len(firsts))]
        columns = ([value] * len(firsts) for value in rest)
        with while_joined(self.client):
            return self.client.map(runner, firsts, *columns, key=keys, **where)


@dataclass(frozen=True)
class _OnWorkers:
    executor: DaskExecutor
    runs: list[Future]

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        call = cloudpickle.dumps(Call(function, args, self.executor.capacity))
        futures = self.executor._submit(_run_on_held, function, self.runs, call)
        with while_joined(self.executor.client):
            return [result for run in self.executor.client.gather(futures) for result in run]


def slot_cores() -> int:
    """On a worker: the cores of one task."""
    return int(os.environ.get("NEARFAR_CORES", "1"))


def _received(sent: bytes | Call) -> Call:
    call = pickle.loads(sent) if isinstance(sent, bytes) else sent
    if call.version != __version__:  # a worker that joined after the check
        raise OSError(f"The worker {get_worker().name} has nearfar {__version__}, not {call.version}.")
    set_cache_bytes(call.capacity.cache_bytes)
    return call


def _run_blocks(group: bytes, sent: bytes | Call) -> list[Any]:
    call = _received(sent)
    threads = Threads(min(slot_cores(), call.capacity.cores))
    return list(threads.map(call.function, pickle.loads(group), *call.shared))


def _run_on_held(values: list[Any], sent: bytes) -> list[Any]:
    call = _received(sent)
    return list(Threads(slot_cores()).map(call.function, values, *call.shared))


def _run_whole(sent: bytes) -> Any:
    call = _received(sent)
    cores = max(slot_cores(), usable_cores() if "OMP_NUM_THREADS" in os.environ else 1)
    # However many threads there are, together they stay within the blocks' share of memory.
    block_bytes = call.capacity.block_bytes * call.capacity.cores // cores
    threads = Threads(
        cores, min(block_bytes, call.capacity.block_bytes), shelves_in(call.parts) if call.parts else None
    )
    return call.function(*call.shared, threads)


# Coordinates and masks are sent with tasks on purpose: the scheduler can then redo a lost one.
warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
