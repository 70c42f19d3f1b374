"""The executor of a flow: Dask tasks for the blocks, driven from a Prefect task's thread."""

import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import cloudpickle

from nearfar.dr_tasks.executor import Held, MemoryShelf, Shelf, kept_block
from nearfar.errors import StoreError
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.runtime.link import Link, RemoteTask
from nearfar.flows.runtime.on_worker import Call
from nearfar.flows.runtime.pacing import FEW_BLOCKS, Pace, busy_tasks
from nearfar.flows.runtime.parcels import Parcel
from nearfar.flows.runtime.progress import Bar
from nearfar.flows.runtime.shelves import StoredShelf, shelves_in
from nearfar.storage.core.draft import Parts

R = TypeVar("R")

# Larger arguments travel once to each worker, instead of with each task.
INLINE_BYTES = 2**19


@dataclass(frozen=True)
class DaskExecutor:
    link: Link
    bar: Bar | None = None
    parts: Parts | None = None  # where shelves and finished blocks are kept
    most_cores: int | None = None  # of each worker

    @property
    def capacity(self) -> Capacity:
        """As the cluster is now."""
        capacity = self.link.capacity()
        return replace(capacity, cores=min(capacity.cores, self.most_cores or capacity.cores))

    @property
    def cores(self) -> int:
        capacity = self.capacity
        return capacity.workers * capacity.cores

    @property
    def block_bytes(self) -> int:
        return self.capacity.block_bytes

    def keeping(self, parts: Parts) -> Self:
        return replace(self, parts=parts)

    def for_blocks_of(self, size: int) -> Self:
        return replace(self, most_cores=max(self.capacity.working_bytes // max(size, 1), 1))

    def cancel(self) -> None:
        """End every wait of this executor and its copies. The cluster stays usable."""
        self.link.stop()

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        if not len(blocks):
            return
        name, grouping = _group_name(function), len(blocks) > FEW_BLOCKS
        if self.bar:
            self.bar.start(len(blocks), resume or name.partition("-")[0].replace("_", " "))
        if resume and self.parts:
            shelf = StoredShelf(self.parts, resume)
            function, shared = kept_block, (shelf, function, *shared)
            grouping = grouping and shelf.is_empty()  # else the finished blocks would make all seem quick
        parcel = Parcel.of(Call(function, shared, self.capacity), self.parts)
        try:
            for results in self._streamed(name, blocks, self._sent(name, parcel), grouping):
                if self.bar:
                    self.bar.advance(len(results))
                yield from results
        finally:
            with suppress(StoreError):  # they go with the other parts in any case
                parcel.discard()

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        if self.bar:
            self.bar.start(None)
        # A lost value is computed again, so the parcel stays until the artifact is complete.
        name, parcel = _group_name(function), Parcel.of(Call(function, shared, self.capacity), self.parts)
        return _OnWorkers(self, name, blocks, self._sent(name, parcel))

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

    def _streamed(
        self, name: str, blocks: Sequence[Any], call: bytes | RemoteTask, grouping: bool
    ) -> Iterator[list[Any]]:
        """Each task's results, in order."""
        pending: deque[RemoteTask] = deque()
        pace, left = Pace(grouping, len(call) if isinstance(call, bytes) else 0), range(len(blocks))
        try:
            while pending or left:
                capacity, tasks = self.capacity, list[RemoteTask]()
                window = pace.window(capacity, len(left))
                # Dask takes a batch of tasks at little more than the cost of one.
                if left and len(pending) < max(busy_tasks(capacity), window // 2):
                    while left and len(pending) + len(tasks) < window:
                        group = left[: pace.blocks_in_task(capacity, len(left))]
                        data, left = _pickled(blocks, group), left[len(group) :]
                        pace.sent(len(group), len(data))
                        tasks.append(RemoteTask("timed blocks", (data, call)))
                    self.link.submit(name, tasks)
                    pending.extend(tasks)
                    tasks.clear()
                ready, fitting = [pending.popleft()], pace.fitting(capacity, len(left))
                while pending and len(ready) < fitting and pending[0].future.done():
                    ready.append(pending.popleft())
                found = deque(self.link.gather(ready, pending))
                pace.received(len(found[-1][1]), found[-1][0], _size_of(found[-1][1]))
                ready.clear()
                while found:
                    yield found.popleft()[1]
        finally:
            self.link.cancel(pending)

    def _sent(self, name: str, parcel: Parcel) -> bytes | RemoteTask:
        if len(parcel.pickled) < INLINE_BYTES and not parcel.stored:
            return parcel.pickled
        task = RemoteTask("call", (parcel.for_task(),))
        self.link.submit(f"arguments-{name.partition('-')[2]}", [task])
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
    buffers: list[Any] = []
    rest = cloudpickle.dumps(value, buffer_callback=buffers.append)
    return len(rest) + sum(memoryview(buffer).nbytes for buffer in buffers)
