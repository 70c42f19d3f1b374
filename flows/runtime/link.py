"""Send tasks to Dask and fetch their results, so that a task fails only for deaths that it caused.

Dask counts a worker's death against every task that was assigned to it, also those that only waited
there, and gives up a task after a few. Such a task is sent again *on trial*: it then notes on the
scheduler when it starts and ends, and fails only once it has started twice without ending.
"""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from nearfar.errors import ClusterError
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.runtime.worker_check import UNFIT, Requirements

if TYPE_CHECKING:
    from nearfar.flows.runtime.client import Connection

WITNESSED_DEATHS = 2
# A worker can also die of a task before the task starts, as when its arguments do not fit in memory.
MOST_TRIALS = 6


@dataclass(eq=False)
class RemoteTask:
    runner: str  # a name in on_worker.RUNNERS
    arguments: tuple["bytes | RemoteTask", ...]  # the runner gets a task's result in its place
    worker: str = ""  # preferred
    future: Any = None
    trial: str | None = None
    # The trials that it had, by how many others had been convicted then: their deaths do not count.
    trials: list[int] = field(default_factory=list)

    def inputs(self) -> list["RemoteTask"]:
        """The tasks that it needs, directly or not, each after those that it needs in turn."""
        direct = (one for one in self.arguments if isinstance(one, RemoteTask))
        return [task for one in direct for task in (*one.inputs(), one)]


class Link:
    """One executor's tasks on a cluster that others may share."""

    def __init__(
        self,
        connection: Callable[[], "Connection"],
        capacity: Callable[[], Capacity],
        requirements: Requirements,
    ) -> None:
        self.connection, self.capacity = connection, capacity
        self._task = requirements.guarded_task()
        self._sent: WeakSet[RemoteTask] = WeakSet()
        self._lock, self._stopped = threading.Lock(), False

    def submit(self, name: str, tasks: Sequence[RemoteTask], **options: Any) -> None:
        """The tasks have one runner and one preferred worker. Dask groups them by `name`."""
        self._go_on()
        connection, batch = self.connection(), uuid.uuid4().hex
        rows = [
            (task.runner, task.trial, *(getattr(one, "future", one) for one in task.arguments))
            for task in tasks
        ]
        if tasks[0].worker:
            options |= {"workers": [tasks[0].worker], "allow_other_workers": True}
        keys = [(name, batch, at) for at in range(len(tasks))]
        with self._guarded():
            # For pure tasks Dask would hash the printed form of every argument, though the keys are given.
            columns = zip(*rows, strict=True)
            futures = connection.client.map(self._task, *columns, key=keys, pure=False, **options)
        connection.track(futures)
        for task, future in zip(tasks, futures, strict=True):
            task.future = future
        with self._lock:
            self._sent.update(tasks)
        if self._stopped:
            self.cancel(tasks)

    def gather(self, tasks: Sequence[RemoteTask], waiting: Iterable[RemoteTask] = ()) -> list[Any]:
        """The results. After a death, the `waiting` tasks that Dask gave up are sent again too."""
        from distributed import KilledWorker

        while True:
            with self._guarded():
                try:
                    return self.connection().client.gather([task.future for task in tasks])
                except KilledWorker as error:
                    if not [task for task in (*tasks, *waiting) if self._revive(task)]:
                        raise error from None  # raised inside a task, by Dask work of its own
                except ImportError as error:
                    if error.name != UNFIT:
                        raise
                    raise ClusterError(f"{error} Remove or mend it, then repeat the command.") from None

    def cancel(self, tasks: Iterable[RemoteTask]) -> None:
        if futures := [task.future for task in tasks if task.future is not None]:
            self.connection().cancel(futures)

    def stop(self) -> None:
        """End every wait, and refuse new tasks."""
        self._stopped = True
        with self._lock:
            tasks = list(self._sent)
        self.cancel(tasks)

    def _revive(self, task: RemoteTask) -> bool:
        """Send a task again if Dask gave it up, or one of its inputs. Raises if it is to blame."""
        from distributed import KilledWorker

        error = task.future.exception() if task.future.status == "error" else None
        if not isinstance(error, KilledWorker):
            return False
        if error.task == task.future.key:
            self._judge(task, error)
        elif not any(one.future.key[0] in str(error.task) for one in task.inputs()):
            return False
        for one in task.inputs():
            self._revive(one)
        self.submit(task.future.key[0], [task], priority=1)
        return True

    def _judge(self, task: RemoteTask, error: Exception) -> None:
        connection = self.connection()
        task.trial = task.trial or uuid.uuid4().hex
        unfinished = sum(connection.client.get_metadata(["nearfar", task.trial], {}).values())
        if unfinished >= WITNESSED_DEATHS:
            connection.convictions += 1
            raise error
        if task.trials.count(connection.convictions) >= MOST_TRIALS:
            raise error
        task.trials.append(connection.convictions)

    def _go_on(self) -> None:
        if self._stopped:
            raise ClusterError("The run was stopped.")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self.connection().guarded():
                yield
        except ClusterError:
            self._go_on()
            raise
