"""The connection to a Dask cluster, which follows its workers as they come and go."""

import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakSet

from distributed import Client, Future
from distributed.client import FutureCancelledError, FuturesCancelledError
from distributed.versions import VersionMismatchWarning

from nearfar.errors import BadInput, ClusterError
from nearfar.flows.planning.capacity import CEILING, Capacity
from nearfar.flows.runtime.progress import PROGRESS_TOPIC, duration
from nearfar.flows.runtime.worker_check import Requirements, description

CONNECT_TIMEOUT, POLL = 15, 1  # seconds
# A cluster is still starting while its newest worker is younger than the first, up to the second.
SETTLED_AFTER, SETTLING_LIMIT = 5, 60
GO_ON = "Finished work is stored: repeat the command to go on."


@contextmanager
def connected(scheduler: Any, wait: float, local: bool) -> Iterator["Connection"]:
    """Join an address or a cluster, or borrow a Client. Waits `wait` seconds for the first worker."""
    with ExitStack() as stack:
        if isinstance(scheduler, Client):
            client = scheduler
            if client.asynchronous or client.status != "running":
                raise BadInput("The Dask Client must be running, and must not be asynchronous.")
        else:
            client = _join(scheduler, local)
            stack.callback(client.close)
        stack.enter_context(_large_tasks_allowed())
        connection = Connection(client, wait, local)
        client.subscribe_topic(PROGRESS_TOPIC, connection.hear)
        stack.callback(connection.leave)
        connection.await_workers()
        threading.Thread(target=connection.follow, name="nearfar-cluster", daemon=True).start()
        yield connection


@contextmanager
def _large_tasks_allowed() -> Iterator[None]:
    """Coordinates and masks are sent with tasks on purpose: the scheduler can then redo a lost one."""
    warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
    added = warnings.filters[0]
    try:
        yield
    finally:  # `catch_warnings` would also undo the filters that the user has set meanwhile
        warnings.filters = [one for one in warnings.filters if one is not added]


def _join(scheduler: Any, local: bool) -> Client:
    """TLS is taken from the cluster, or from Dask's own configuration under `distributed.comm.tls`."""
    if not isinstance(scheduler, str) and not hasattr(scheduler, "scheduler_address"):
        raise BadInput(f"scheduler: give an address, a Dask Client or a cluster, not {scheduler!r}.")
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(scheduler, timeout=CONNECT_TIMEOUT, set_as_default=False, direct_to_workers=local)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        message = f"Cannot join the Dask scheduler at {scheduler}: {error}."
        if str(scheduler).startswith("tls:"):
            message += " Set the certificates under distributed.comm.tls in Dask's configuration."
        raise BadInput(message) from None


class Connection:
    def __init__(self, client: Client, wait: float, local: bool) -> None:
        self.client, self._wait, self._local = client, wait, local
        self.slots: list[str] = []  # a worker's address, once for each task that it runs at a time
        self.convictions = 0  # tasks that were found to kill their workers
        self._described: dict[str, dict[str, Any]] = {}  # of the last workers seen, so never empty again
        self._futures: WeakSet[Future] = WeakSet()
        self._deserted = False
        self._listeners: dict[str, Callable[[int, int], None]] = {}
        self._lock, self._left = threading.Lock(), threading.Event()

    def capacity(self) -> Capacity:
        workers = self._described.values()
        tightest = min(workers, key=lambda one: one["memory"] * (one["ceiling"] or CEILING) / one["slots"])
        return Capacity(
            workers=sum(one["slots"] for one in workers),
            cores=min(one["cores"] for one in workers),
            memory=tightest["memory"] // tightest["slots"],
            ceiling=min(tightest["ceiling"] or CEILING, CEILING),
            may_grow=True,
        )

    def check(self, requirements: Requirements) -> None:
        """Name every worker that cannot do the work."""
        with self.guarded():
            answers = self._ask(requirements.probe())
        if faults := sorted(filter(None, answers.values())):
            raise BadInput("\n".join(faults))

    def await_workers(self) -> None:
        with self.guarded():
            self._look()
            # An adaptive cluster starts no worker until a task waits for one.
            demand = [] if self.slots else [self.client.submit(int, pure=False)]
            deadline = time.monotonic() + self._wait
            while not self.slots:
                if time.monotonic() > deadline:
                    raise BadInput(
                        f"No worker joined the Dask cluster in {duration(self._wait)}. "
                        "To wait longer in a queue, raise --wait."
                    )
                time.sleep(POLL / 4)
                self._look()
            deadline = time.monotonic() + SETTLING_LIMIT
            while self._still_starting() and time.monotonic() < deadline:
                time.sleep(POLL / 4)
                self._look()
            self._look()
            del demand

    def follow(self) -> None:
        """Keep the list of workers fresh. Dask lets tasks wait for a worker for ever, so end those waits."""
        served = time.monotonic()
        while not self._left.wait(POLL):
            with suppress(Exception):  # a lost scheduler ends the waits by itself
                self._look()
                if self.slots or all(future.done() for future in self._open()):
                    served = time.monotonic()
                elif time.monotonic() - served > self._wait:
                    self._deserted = True
                    self.cancel(self._open())

    def track(self, futures: Iterable[Future]) -> None:
        with self._lock:
            self._futures.update(futures)

    def cancel(self, futures: list[Future]) -> None:
        if futures and self.client.status == "running":
            with suppress(OSError):
                self.client.cancel(futures)

    @contextmanager
    def listening(self, name: str, listener: Callable[[int, int], None]) -> Iterator[None]:
        """Pass on the progress that the whole fit of this name reports."""
        self._listeners[name] = listener
        try:
            yield
        finally:
            del self._listeners[name]

    def hear(self, event: tuple[float, list]) -> None:
        name, done, total = event[1]
        if listener := self._listeners.get(name):
            listener(done, total)

    def leave(self) -> None:
        self._left.set()
        if self.client.status == "running":
            self.client.unsubscribe_topic(PROGRESS_TOPIC)
        self.cancel(self._open())

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Around each use of the client, so that a lost cluster is not taken for a method's failure."""
        try:
            yield
        except Exception as error:
            cancelled = isinstance(error, FutureCancelledError | FuturesCancelledError)
            if self.client.status == "running" and not cancelled:
                raise
            if self._deserted and not self.slots:
                fault = f"The Dask cluster has had no worker for {duration(self._wait)}, the limit of --wait."
            elif self.client.status == "running" and "connection-lost" not in str(error):
                fault = "The work was cancelled on the Dask cluster."
            else:
                fault = "The connection to the Dask scheduler was lost."
            raise ClusterError(f"{fault} {GO_ON}") from None

    def _open(self) -> list[Future]:
        with self._lock:
            return list(self._futures)

    def _ask(self, question: Callable[..., Any], workers: list[str] | None = None) -> dict[str, Any]:
        """Each worker's answer. One that has left meanwhile is passed over."""
        answers = self.client.run(question, workers=workers, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise BadInput(f"The worker at {address} cannot run nearfar's code: {answer!r}")
        return {address: one for address, one in answers.items() if not isinstance(one, Exception)}

    def _look(self) -> None:
        threads = self.client.nthreads()
        if not self._local:
            known = {address: one for address, one in self._described.items() if address in threads}
            if new := [address for address in threads if address not in known]:
                for address, one in self._ask(description(), new).items():
                    known[address] = one | {"started": time.monotonic() - one["age"]}
            self._described = known or self._described
            threads = {address: threads[address] for address in known}
        self.slots = [address for address, count in sorted(threads.items()) for _ in range(count)]

    def _still_starting(self) -> bool:
        """Queues start workers one by one, and a plan for the first alone would be too small."""
        planned = getattr(self.client.cluster, "plan", None)
        if self._local or (planned and len(self._described) >= len(planned)):
            return False
        return any(time.monotonic() - one["started"] < SETTLED_AFTER for one in self._described.values())
