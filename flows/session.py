"""A session: the store, the Dask cluster and the Prefect server that tasks and comparisons share."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from nearfar.errors import BadInput
from nearfar.flows.runtime.cluster import Workers
from nearfar.flows.runtime.prefect_server import prefect_server
from nearfar.flows.study.model import Cluster, parse_age, validated

if TYPE_CHECKING:
    from nearfar.flows.runtime.dask_executor import DaskExecutor
    from nearfar.storage.core.store import Store

T = TypeVar("T")


class Session:
    """`where` holds the options that chose the cluster."""

    def __init__(self, location: str | None, workers: Workers, where: tuple) -> None:
        self.location, self.workers, self.where = location, workers, where
        self._stack, self._changed, self._ended = ExitStack(), threading.Condition(), threading.Event()
        self._tasks, self._opened = 0, list[tuple["Store", "DaskExecutor"]]()

    @contextmanager
    def task(self) -> Iterator[tuple["Store", "DaskExecutor"]]:
        """Around one task. In the store that it gives, `gc` spares all that the session uses."""
        from nearfar.storage.core.store import Store

        with self._changed:
            if self._ended.is_set():
                raise BadInput("The session has ended. Wait for submitted tasks inside its `with` block.")
            if not self._opened:
                store = self._stack.enter_context(Store.open(self.location, create=True).pinning())
                store = replace(store, stopping=self._ended.is_set)
                self._opened.append((store, self.workers.executor(store, "zarr.json")))
            self._tasks += 1
        try:
            yield self._opened[0]
        finally:
            with self._changed:
                self._tasks -= 1
                self._changed.notify_all()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *error: Any) -> None:
        """Tasks that are under way finish first. After an error they are stopped."""
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._tasks or error[0] is not None)
        finally:
            self._ended.set()
            for _, executor in self._opened:
                executor.cancel()
            self._stack.__exit__(*error)


SESSION: ContextVar[Session | None] = ContextVar("session", default=None)


def session(
    store: str | os.PathLike[str] | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    memory: str | None = None,
    *,
    cores: int | None = None,
    wait: str | None = None,
) -> AbstractContextManager[object]:
    """One store, Dask cluster and Prefect server for every task and `compare` inside the block.

    `scheduler` is an address, a Dask `Client` or a cluster, which is left running. Without one, a local
    cluster starts when there is first work for it. Inside a flow, the flow's own server is used.
    """
    address = scheduler if isinstance(scheduler, str) else None
    values = {"scheduler": address, "workers": workers, "cores": cores, "memory": memory, "wait": wait}
    asked = validated(Cluster, values | {"store": store})
    return opened(asked, None if address else scheduler)


@contextmanager
def opened(
    asked: Cluster,
    client: Any = None,
    meanwhile: Callable[[Session], None] = lambda session: None,
) -> Iterator[Session]:
    """Whatever is not asked for is that of the session around it. `meanwhile` runs while Prefect starts."""
    outer = SESSION.get()
    where = (client or asked.scheduler, asked.workers, asked.cores, asked.memory)
    with ExitStack() as stack:
        server = None if outer else stack.enter_context(prefect_server())
        if outer and (where == outer.where or not any(where)):
            workers, where = outer.workers, outer.where
        else:
            workers = stack.enter_context(workers_for(asked, client))
        found = Session(asked.store or (outer.location if outer else None), workers, where)
        meanwhile(found)
        if server:
            server.wait()
            stack.enter_context(server.connected())
            stack.callback(server.settle)
        stack.enter_context(setting(SESSION, found))
        yield stack.enter_context(found)


def workers_for(asked: Cluster, client: Any = None) -> Workers:
    wait = parse_age(asked.wait).total_seconds() if asked.wait else None
    return Workers(client or asked.scheduler, asked.workers, asked.cores, asked.memory, wait)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
