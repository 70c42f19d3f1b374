"""The Dask cluster of a session: the user's own, or a local one that starts when it is first needed."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from nearfar.errors import BadInput, ClusterError
from nearfar.flows.runtime.local_cluster import local_cluster, local_size

if TYPE_CHECKING:
    from collections.abc import Callable

    from nearfar.flows.planning.capacity import Capacity
    from nearfar.flows.runtime.client import Connection
    from nearfar.flows.runtime.dask_executor import DaskExecutor
    from nearfar.storage.core.store import Store

WAIT = 1800  # seconds; a batch queue may take long to grant workers


class Workers:
    """`scheduler` is an address, a Client or a cluster. Leaving stops only what was started here."""

    def __init__(
        self,
        scheduler: Any = None,
        workers: int | None = None,
        cores: int | None = None,
        memory: str | None = None,
        wait: float | None = None,
    ) -> None:
        if scheduler is not None and (workers or cores or memory):
            raise BadInput(
                "workers, cores and memory size a local cluster, so they cannot go with a scheduler."
            )
        self._scheduler, self._wait = scheduler, WAIT if wait is None else wait
        self._size = local_size(workers, cores, memory) if scheduler is None else None
        self._address: Callable[[], str] | None = None
        self._connection: Connection | None = None
        self._stack, self._lock, self._closed = ExitStack(), threading.RLock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        self._stack.close()

    @property
    def capacity(self) -> "Capacity":
        """As the cluster is now. That of a local one is known without starting it."""
        from nearfar.flows.planning.capacity import Capacity

        if self._size:
            return Capacity(self._size.workers, self._size.cores, self._size.memory)
        return self.connection().capacity()

    def start(self) -> None:
        """Start a local cluster in the background."""
        with self._lock:
            if self._closed:
                raise ClusterError("The session has ended, and its Dask cluster with it.")
            if self._size and self._address is None:
                self._address = self._stack.enter_context(local_cluster(self._size))

    def connection(self) -> "Connection":
        self.start()
        from nearfar.flows.runtime.client import connected

        with self._lock:
            if self._connection is None:
                scheduler = self._address() if self._address else self._scheduler
                self._connection = self._stack.enter_context(
                    connected(scheduler, self._wait, local=bool(self._size))
                )
            return self._connection

    def executor(self, store: "Store | None" = None, witness: str = "") -> "DaskExecutor":
        """A user's workers must have this nearfar, and see the file `witness` in the store."""
        from nearfar.flows.runtime.dask_executor import DaskExecutor
        from nearfar.flows.runtime.link import Link
        from nearfar.flows.runtime.worker_check import Requirements

        requirements = Requirements.of(None if self._size else store, witness)
        if not self._size:
            self.connection().check(requirements)
        return DaskExecutor(Link(self.connection, lambda: self.capacity, requirements))


def worker_died(error: BaseException) -> bool:
    """Whether this is Dask's KilledWorker, told without importing Dask."""
    return type(error).__name__ == "KilledWorker"
