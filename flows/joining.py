"""Join a Dask cluster, and check that its workers can do the work."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client
from distributed.versions import VersionMismatchWarning

from nearfar import __version__
from nearfar.errors import BadInput
from nearfar.flows.capacity import Capacity
from nearfar.storage.store import Store

CONNECT_TIMEOUT, WORKER_TIMEOUT = 15, 1800  # seconds; a batch queue may take long to grant workers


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
    try:
        yield client
    finally:
        client.close()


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
            from nearfar.storage.files import Files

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
