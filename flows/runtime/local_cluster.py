"""A Dask cluster on this machine. As a program, this module is its scheduler and its workers' nannies."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import psutil

from nearfar.errors import BadInput
from nearfar.flows.runtime.processes import child, end_with_parent
from nearfar.flows.study.model import Cluster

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
}


@dataclass(frozen=True)
class Size:
    workers: int
    cores: int  # on which a worker runs blocks
    fit_cores: int  # which a whole fit may use
    memory: int  # bytes for each worker


def local_size(asked: Cluster) -> Size:
    from dask.system import CPU_COUNT
    from dask.utils import parse_bytes

    try:
        memory = None if asked.memory is None else parse_bytes(asked.memory)
    except ValueError:
        raise BadInput(f"memory: {asked.memory!r} is not a size, such as 4GB.") from None
    if memory is not None and memory < LEAST_MEMORY:
        raise BadInput(
            f"memory: a worker needs at least 500MB, not {asked.memory!r}. Give a unit, as in 4GB."
        )
    total = _machine_memory()
    by_memory = total // (memory or WORKER_MEMORY)
    workers = asked.workers or max(1, min(CPU_COUNT // (asked.cores or 1), MOST_WORKERS, by_memory))
    # A lone fit would otherwise leave the other workers' cores idle.
    fit_cores = asked.cores or CPU_COUNT
    return Size(
        workers, asked.cores or max(1, CPU_COUNT // workers), fit_cores, memory or int(0.9 * total / workers)
    )


def _machine_memory() -> int:
    """A container's limit counts."""
    try:
        with open("/sys/fs/cgroup/memory.max") as file:  # noqa: PTH123
            return min(int(file.read()), psutil.virtual_memory().total)
    except (OSError, ValueError):
        return psutil.virtual_memory().total


def cluster_for(asked: Cluster) -> AbstractContextManager[Callable[[], str]]:
    """A function that gives the scheduler's address: the one named, or that of a new local cluster."""
    return nullcontext(lambda: str(asked.scheduler)) if asked.scheduler else local_cluster(local_size(asked))


@contextmanager
def local_cluster(size: Size) -> Iterator[Callable[[], str]]:
    """Start the cluster, and give a function that waits for its address."""
    threads = str(size.fit_cores)
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    environment = {
        **SETTINGS,
        **dict.fromkeys(names, threads),
        "NEARFAR_CORES": str(size.cores),
        # Dask's own value is one thread, and an allocator that returns every array to the system.
        "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON": str(
            {**dict.fromkeys(names, threads), "MALLOC_TRIM_THRESHOLD_": 2**26}
        ),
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
    import dask
    from distributed import LocalCluster

    dask.config.set({"temporary-directory": folder})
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


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
