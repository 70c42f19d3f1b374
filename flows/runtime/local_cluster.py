"""A Dask cluster on this machine. As a program, this module is its scheduler and its workers' nannies."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nearfar.errors import BadInput
from nearfar.flows.runtime import busy_workers
from nearfar.flows.runtime.processes import child, end_with_parent, importing

MOST_WORKERS, WORKER_MEMORY, LEAST_MEMORY = 4, 4 * 2**30, 500 * 10**6

# nearfar's tasks plan their own memory, and Dask cannot spill what a running task holds: a paused
# worker would never resume.
SETTINGS = {
    "DASK_DISTRIBUTED__WORKER__MEMORY__TARGET": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__SPILL": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__DAEMON": "False",
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "None",
    # Else Dask gives up for good a worker that is restarting 15 s after any of its deaths.
    "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1000000000",
    # After two deaths nearfar itself finds out which of the worker's tasks is to blame.
    "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
    # Dask's watch over itself, which by default takes several percent of a core in every process.
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "2s",
    "DASK_DISTRIBUTED__ADMIN__TICK__CYCLE": "10s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "500ms",
    "DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START": "False",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
}
# The socket of the process that forks the workers lies in the cluster's folder, and its path is limited.
LONGEST_FOLDER = 70


@dataclass(frozen=True)
class Size:
    workers: int
    cores: int  # on which a worker runs blocks
    fit_cores: int  # which a whole fit may use while the other workers are idle
    memory: int  # bytes for each worker


def local_size(workers: int | None = None, cores: int | None = None, memory: str | None = None) -> Size:
    """A container's CPU quota and memory limit count."""
    from dask.system import CPU_COUNT
    from dask.utils import parse_bytes
    from distributed.system import MEMORY_LIMIT

    try:
        each = None if memory is None else parse_bytes(memory)
    except ValueError:
        raise BadInput(f"memory: {memory!r} is not a size, such as 4GB.") from None
    if each is not None and each < LEAST_MEMORY:
        raise BadInput(f"memory: a worker needs at least 500MB, not {memory!r}. Give a unit, as in 4GB.")
    by_memory = MEMORY_LIMIT // (each or WORKER_MEMORY)
    workers = workers or max(1, min(CPU_COUNT // (cores or 1), MOST_WORKERS, by_memory))
    return Size(
        workers,
        cores or max(1, CPU_COUNT // workers),
        cores or CPU_COUNT,
        each or int(0.9 * MEMORY_LIMIT / workers),
    )


@contextmanager
def local_cluster(size: Size) -> Iterator[Callable[[], str]]:
    """Start the cluster, and give a function that waits for its address."""
    threads = str(size.fit_cores)
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    # Dask's own values are one thread, and an allocator that returns every array to the system.
    of_workers = {**dict.fromkeys(names, threads), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
    environment = {
        **SETTINGS,
        **of_workers,
        "NEARFAR_CORES": str(size.cores),
        "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON": str(of_workers),
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "6640"),  # as a nanny sets it
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_ARENA_MAX": "2",
    }
    reader, writer = os.pipe()
    arguments = [writer, size.workers, size.memory]
    with os.fdopen(reader) as answer, child(__name__, arguments, environment, [writer]) as started:
        os.close(writer)
        found: list[str] = []

        def address() -> str:
            found.append(found[0] if found else answer.readline().strip())
            if not found[0]:
                raise started.failure("The local Dask cluster")
            return found[0]

        yield address


def _serve(descriptor: int, workers: int, memory: int) -> None:
    os.set_inheritable(descriptor, False)
    folder = tempfile.mkdtemp(prefix="nearfar-dask-")
    end_with_parent(lambda: shutil.rmtree(folder, ignore_errors=True))
    busy_workers.create(Path(folder, "busy"), workers)
    method = _start_method(folder)
    with importing():
        import dask
        from distributed import LocalCluster

    dask.config.set({"temporary-directory": folder, "distributed.worker.multiprocessing-method": method})
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        worker_dashboard_address=None,
    )
    with os.fdopen(descriptor, "w") as answer:
        print(cluster.scheduler_address, file=answer)
    threading.Event().wait()


def _start_method(folder: str) -> str:
    """On Linux the workers are forked from a process that has imported their libraries, once for all."""
    if sys.platform != "linux" or len(os.fsencode(folder)) > LONGEST_FOLDER:
        return "spawn"
    from multiprocessing import forkserver

    tempfile.tempdir = folder
    forkserver.set_forkserver_preload(["nearfar.flows.runtime.preload"])
    forkserver.ensure_running()
    return "forkserver"


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
