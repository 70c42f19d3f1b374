"""Where row blocks run: the contract, and the thread pool that serves a single process.

Block functions are single-threaded, release the GIL and stand at module level, so that the same
code runs on threads and on a cluster. Blocks are cut by the data's size and never by the number of
cores, which keeps a result the same on every machine.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol, TypeVar

import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)
from threadpoolctl import ThreadpoolController

R = TypeVar("R")

BLOCK_BYTES = 400 * 2**20


class Held(Protocol):
    """One value for each block, kept where it was computed."""

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        """`function(value, *args)` of every value, in order. A lost value may be computed again."""


class Executor(Protocol):
    @property
    def cores(self) -> int:
        """How many blocks run at once."""

    @property
    def block_bytes(self) -> int:
        """The working memory that one block may use."""

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        """`function(block, *shared)` of every block, in order. A block may run twice.

        With `resume`, a name for this step, results are dicts of arrays, and an executor with a
        store keeps them so that an interrupted step does only its unfinished blocks.
        """

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        """Compute `function(block, *shared)` for every block, and leave each result where it is."""


def row_blocks(items: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(at, min(at + size, items)) for at in range(0, items, size)]


def usable_cores() -> int:
    if os.environ.get("OMP_NUM_THREADS", "").isdigit():
        return max(1, int(os.environ["OMP_NUM_THREADS"]))
    return machine_cores()


def machine_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


_blas = ThreadpoolController().select(user_api="blas")
_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), 0


@contextmanager
def single_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so overlapping users share it."""
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas.limit(limits=1))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@cache
def _pool(cores: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(cores, thread_name_prefix="nearfar-block")


@dataclass(frozen=True)
class Threads:
    """The executor of one process. Inside a block function use `Threads(1)`, which runs in line."""

    cores: int = field(default_factory=usable_cores)
    block_bytes: int = BLOCK_BYTES

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        with single_blas():
            if self.cores == 1 or len(blocks) == 1:
                yield from (function(block, *shared) for block in blocks)
                return
            pool, pending = _pool(self.cores, os.getpid()), deque[Future[R]]()
            try:
                for block in blocks:
                    pending.append(pool.submit(function, block, *shared))
                    if len(pending) > 2 * self.cores:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        return _InMemory(self, list(self.map(function, blocks, *shared)))


@dataclass(frozen=True)
class _InMemory:
    threads: Threads
    values: list[Any]

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        # An iterative fit calls this thousands of times, so each core gets one job, and the cores
        # draw blocks from one queue.
        results: list[Any] = [None] * len(self.values)
        queue = iter(range(len(self.values)))

        def drain(_: int) -> None:
            for at in queue:
                results[at] = function(self.values[at], *args)

        list(self.threads.map(drain, range(min(self.threads.cores, len(self.values)))))
        return results
