"""The executor of a flow: a Dask task for each block, driven from a Prefect task's thread."""

import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self, TypeVar

import cloudpickle

from nearfar.dr_tasks.executor import Held, MemoryShelf, Shelf, kept_block
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.runtime.link import Link, RemoteTask
from nearfar.flows.runtime.on_worker import Call
from nearfar.flows.runtime.progress import Bar
from nearfar.flows.runtime.shelves import shelves_in
from nearfar.storage.core.draft import Parts

R = TypeVar("R")

# Larger arguments travel once to each worker, instead of with each task.
INLINE_BYTES = 2**19
# A step sends its tasks a window at a time: at most so many, with so many bytes of arguments and
# results, but always enough to keep every worker busy. An adaptive cluster grows by what it sees.
WINDOW_TASKS, WINDOW_BYTES = 512, 128 * 2**20


@dataclass(frozen=True)
class DaskExecutor:
    link: Link
    bar: Bar | None = None
    parts: Parts | None = None  # where shelves and finished blocks are kept

    @property
    def capacity(self) -> Capacity:
        """As the cluster is now."""
        return self.link.capacity()

    @property
    def cores(self) -> int:
        capacity = self.capacity
        return capacity.workers * capacity.cores

    @property
    def block_bytes(self) -> int:
        return self.capacity.block_bytes

    def keeping(self, parts: Parts) -> Self:
        return replace(self, parts=parts)

    def cancel(self) -> None:
        """End every wait of this executor and its copies. The cluster stays usable."""
        self.link.stop()

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        if not len(blocks):
            return
        name, size = _group_name(function), self.capacity.cores
        if self.bar:
            self.bar.start(len(blocks), resume or name.partition("-")[0].replace("_", " "))
        if resume and self.parts:
            function, shared = kept_block, (self.shelf(resume), function, *shared)
        call = self._sent(function, shared)
        groups = (
            _pickled(blocks, range(at, min(at + size, len(blocks)))) for at in range(0, len(blocks), size)
        )
        for results in self._streamed(name, groups, call):
            if self.bar:
                self.bar.advance(len(results))
            yield from results

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        if self.bar:
            self.bar.start(None)
        return _OnWorkers(self, _group_name(function), blocks, self._sent(function, shared))

    def whole(self, function: Callable[..., R], *args: Any) -> R:
        """`function(*args, executor)` as one task, with the threads of its worker as the executor."""
        name = _group_name(function)
        call = Call(function, args, self.capacity, self.parts, name if self.bar else None)
        task = RemoteTask("whole", (cloudpickle.dumps(call),))
        if self.bar:
            self.bar.start(None)
        with self.link.connection().listening(name, self.progress):
            self.link.submit(name, [task])
            return self.link.gather([task])[0]

    def shelf(self, name: str) -> Shelf:
        return shelves_in(self.parts)(name) if self.parts else MemoryShelf()

    def progress(self, done: int, total: int) -> None:
        if self.bar:
            self.bar.count(done, total)

    def _streamed(self, name: str, groups: Iterator[bytes], call: bytes | RemoteTask) -> Iterator[list[Any]]:
        """Each group's results, in order."""
        pending: deque[RemoteTask] = deque()
        sent_bytes = result_bytes = 0  # of the largest task so far
        try:
            while True:
                busy = 2 * self.capacity.workers + 2
                fitting = WINDOW_BYTES // (sent_bytes + result_bytes) if result_bytes else 1
                window = max(busy, min(fitting, max(WINDOW_TASKS, 2 * busy)))
                # Dask takes a batch of tasks at little more than the cost of one.
                if len(pending) < max(busy, window // 2) and (
                    fresh := list(islice(groups, window - len(pending)))
                ):
                    sent_bytes = max(sent_bytes, max(map(len, fresh)) + _size_of(call))
                    tasks = [RemoteTask("blocks", (group, call)) for group in fresh]
                    self.link.submit(name, tasks)
                    pending.extend(tasks)
                if not pending:
                    return
                ready = [pending.popleft()]
                while pending and len(ready) < fitting and pending[0].future.done():
                    ready.append(pending.popleft())
                found = deque(self.link.gather(ready, pending))
                result_bytes = max(result_bytes, _size_of(found[-1]))
                ready.clear()
                while found:
                    yield found.popleft()
        finally:
            self.link.cancel(pending)

    def _sent(self, function: Callable[..., Any], shared: tuple) -> bytes | RemoteTask:
        data = cloudpickle.dumps(Call(function, shared, self.capacity))
        if len(data) < INLINE_BYTES:
            return data
        task = RemoteTask("call", (data,))
        self.link.submit(_group_name(function), [task])
        return task


class _OnWorkers:
    """Each task slot holds one run of blocks, so a step of a fit is one task for each."""

    def __init__(
        self, executor: DaskExecutor, name: str, blocks: Sequence[Any], call: bytes | RemoteTask
    ) -> None:
        self._executor, self._link = executor, executor.link
        self._name, self._blocks, self._call = name, blocks, call
        self._slots = self._link.connection().slots
        self._spread()

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        if not self._runs:
            return []
        self._follow_cluster()
        call = cloudpickle.dumps(Call(function, args, self._executor.capacity))
        tasks = [RemoteTask("on held", (run, call)) for run in self._runs]
        self._link.submit(_group_name(function), tasks)
        return [result for run in self._link.gather(tasks) for result in run]

    def _spread(self) -> None:
        total = len(self._blocks)
        slots = (self._slots or [""])[:total]
        self._runs = []
        for at, worker in enumerate(slots):
            run = range(at * total // len(slots), (at + 1) * total // len(slots))
            self._runs.append(RemoteTask("blocks", (_pickled(self._blocks, run), self._call), worker))
            self._link.submit(self._name, self._runs[-1:])

    def _follow_cluster(self) -> None:
        """Cut the runs anew if the cluster changed by a quarter. Else newcomers take lost workers' runs."""
        slots = self._link.connection().slots
        if not slots or slots == self._slots:
            return
        self._slots = slots
        if abs(min(len(slots), len(self._blocks)) - len(self._runs)) >= len(self._runs) / 4:
            self._spread()
            return
        free = Counter(slots) - Counter(run.worker for run in self._runs if run.worker)
        lost = [run for run in self._runs if run.worker not in slots]
        for run, worker in zip(lost, free.elements(), strict=False):
            run.worker = worker
            self._link.submit(self._name, [run])


def _group_name(function: Callable[..., Any]) -> str:
    return f"{getattr(function, '__name__', 'block').strip('_')}-{uuid.uuid4().hex}"


def _pickled(blocks: Sequence[Any], places: range) -> bytes:
    return cloudpickle.dumps([blocks[at] for at in places])


def _size_of(value: Any) -> int:
    """As it travels. Arrays are measured without being copied."""
    if isinstance(value, bytes | RemoteTask):
        return len(value) if isinstance(value, bytes) else 0
    buffers: list[Any] = []
    rest = cloudpickle.dumps(value, buffer_callback=buffers.append)
    return len(rest) + sum(memoryview(buffer).nbytes for buffer in buffers)
