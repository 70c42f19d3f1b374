"""What a worker must have, checked before any work and again before each task, for those that join late.

The functions that run on a worker are nested, so that they travel as code. They then run where nearfar
is missing, and the scheduler never has to import it.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nearfar import __version__

if TYPE_CHECKING:
    from nearfar.storage.core.store import Store

UNFIT = "nearfar's worker"  # the name in the ImportError of a worker that fails the check


@dataclass(frozen=True)
class Requirements:
    version: str
    witness: bytes  # the store's files and a path among them, pickled; empty for no check

    @classmethod
    def of(cls, store: "Store | None", path: str) -> "Requirements":
        return cls(__version__, pickle.dumps((store.files, path)) if store else b"")

    def probe(self) -> Callable[..., Any]:
        """For `Client.run`: what is wrong with a worker, or None."""
        fault = self._fault()

        async def probe(dask_worker: Any) -> str | None:
            import asyncio

            return await asyncio.to_thread(fault, dask_worker)

        return probe

    def guarded_task(self) -> Callable[..., Any]:
        """The function of every Dask task: the check, then `on_worker.run`."""
        fault, name = self._fault(), UNFIT

        def task(*arguments: Any) -> Any:
            from distributed import get_worker

            if found := fault(get_worker()):
                raise ImportError(found, name=name)
            from nearfar.flows.runtime.on_worker import run

            return run(*arguments)

        return task

    def _fault(self) -> Callable[[Any], str | None]:
        version, witness = self.version, self.witness

        def fault(worker: Any) -> str | None:
            who = f"The worker {worker.name} ({worker.address})"
            try:
                import nearfar

                if nearfar.__version__ != version:
                    return f"{who} has nearfar {nearfar.__version__}, and this is {version}."
                from nearfar.flows.runtime.on_worker import store_fault
            except ImportError as error:
                return f"{who} has no {error.name}."
            found = store_fault(witness)
            return found and f"{who} {found}"

        return fault


def description() -> Callable[..., Any]:
    """For `Client.run`: a worker's size, and the seconds since it started."""

    def describe(dask_worker: Any) -> dict[str, Any]:
        import os
        import time

        import dask
        import psutil
        from distributed.system import MEMORY_LIMIT

        manager = dask_worker.memory_manager
        ceilings = [manager.memory_pause_fraction, dask.config.get("distributed.worker.memory.terminate")]
        return {
            "slots": dask_worker.state.nthreads,
            "cores": int(os.environ.get("NEARFAR_CORES", "1")),
            "memory": manager.memory_limit or MEMORY_LIMIT,
            "ceiling": min(filter(None, ceilings), default=None) if manager.memory_limit else None,
            "age": time.time() - psutil.Process().create_time(),
        }

    return describe
