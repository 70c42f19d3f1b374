"""Join a Dask cluster, check that its workers can do the work, and notice when it is lost."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from distributed import Client
from distributed.client import FutureCancelledError, FuturesCancelledError
from distributed.versions import VersionMismatchWarning

from nearfar import __version__
from nearfar.errors import BadInput, ClusterError
from nearfar.flows.planning.capacity import Capacity
from nearfar.storage.core.store import Store

CONNECT_TIMEOUT, WORKER_TIMEOUT = 15, 1800  # seconds; a batch queue may take long to grant workers
LOOKS = 60  # for a worker, in that time
GO_ON = "Finished work is stored: repeat the command to go on."

_DESERTED: WeakSet[Client] = WeakSet()


@contextmanager
def joined(address: str) -> Iterator[Client]:
    """TLS is taken from Dask's own configuration, under `distributed.comm.tls`."""
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = " Set the certificates under distributed.comm.tls in Dask's configuration." * (
            "tls:" in address
        )
        raise BadInput(f"Cannot join the Dask scheduler at {address}: {error}.{advice}") from None
    left = threading.Event()
    threading.Thread(target=_close_if_deserted, args=(client, left), daemon=True).start()
    try:
        yield client
    finally:
        left.set()
        client.close()


@contextmanager
def while_joined(client: Client) -> Iterator[None]:
    """Around each use of the client, so that the loss of the cluster is not taken for a method's failure."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, FutureCancelledError | FuturesCancelledError):
            raise
        if client in _DESERTED:
            fault = f"The Dask cluster has had no worker for {WORKER_TIMEOUT // 60} minutes."
        else:
            fault = "The connection to the Dask scheduler was lost."
        raise ClusterError(f"{fault} {GO_ON}") from None


def _close_if_deserted(client: Client, left: threading.Event) -> None:
    """Dask lets tasks wait for a worker for ever. Closing the client ends every wait."""
    served = time.monotonic()
    while not left.wait(WORKER_TIMEOUT / LOOKS):
        with suppress(Exception):  # a lost scheduler ends the waits by itself
            if not client.futures or client.nthreads():
                served = time.monotonic()
            elif time.monotonic() - served > WORKER_TIMEOUT:
                _DESERTED.add(client)
                client.close()
                return


def checked_capacity(client: Client, store: Store | None, witness: str = "") -> Capacity:
    """Every worker must have this version of nearfar, and see `witness`, a file just written to the store."""
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
    except TimeoutError:
        raise BadInput(f"No worker joined the Dask cluster in {WORKER_TIMEOUT // 60} minutes.") from None
    answers = client.run(_probe(), store.files.url if store else None, witness, __version__)
    if faults := [
        f"The worker {answer['name']} ({at}) {answer['fault']}"
        for at, answer in answers.items()
        if answer["fault"]
    ]:
        raise BadInput("\n".join(faults))
    return Capacity(
        workers=sum(answer["slots"] for answer in answers.values()),
        cores=min(answer["cores"] for answer in answers.values()),
        memory=min(answer["memory"] // answer["slots"] for answer in answers.values()),
    )


def _probe() -> Callable[..., Any]:
    """A nested function travels as code, so it runs even where nearfar is missing."""

    async def probe(url: str | None, witness: str, version: str, dask_worker: Any) -> dict[str, Any]:
        import asyncio
        import os

        from distributed.system import MEMORY_LIMIT

        def fault() -> str | None:
            try:
                import nearfar
            except ImportError:
                return "has no nearfar."
            if nearfar.__version__ != version:
                return f"has nearfar {nearfar.__version__}, and this is {version}."
            from nearfar.storage.core.files import Files

            try:
                if url and Files(url).read(witness) is None:
                    return f"does not see the store {url}. Use a shared folder, or S3."
            except (OSError, ValueError) as error:
                return f"cannot reach the store: {error}"
            return None

        return {
            "name": dask_worker.name,
            "fault": await asyncio.to_thread(fault),
            "slots": dask_worker.state.nthreads,
            "cores": int(os.environ.get("NEARFAR_CORES", "1")),
            "memory": dask_worker.memory_manager.memory_limit or MEMORY_LIMIT,
        }

    return probe
