"""Which workers of a local cluster are at work, so that their fits can share the machine's cores.

A small file, mapped into every worker, holds the process id of each busy one.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

VARIABLE = "NEARFAR_BUSY_WORKERS"


def create(path: Path, workers: int) -> None:
    """Before the workers start, which inherit the environment."""
    path.write_bytes(bytes(4 * workers))
    os.environ[VARIABLE] = str(path)


@contextmanager
def busy() -> Iterator[None]:
    if (table := _table()) is None:
        yield
        return
    from distributed import get_worker

    place = int(get_worker().name) % len(table)
    table[place] = os.getpid()
    try:
        yield
    finally:
        table[place] = 0


def count() -> int:
    """At least one. A worker that was killed at work leaves its id behind."""
    return max(1, sum(psutil.pid_exists(process) for process in _table() or () if process))


@cache
def _table() -> memoryview | None:
    if VARIABLE not in os.environ:
        return None
    with Path(os.environ[VARIABLE]).open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("i")
