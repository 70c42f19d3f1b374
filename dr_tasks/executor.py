"""Where row blocks run: the contract, and the thread pool that serves a single process.

Block functions are single-threaded, release the GIL and stand at module level, so that the same
code runs on threads and on a cluster. Blocks are cut by the data's size and never by the number of
cores, which keeps a result the same on every machine.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)
import xxhash
from threadpoolctl import ThreadpoolController

R = TypeVar("R")

BLOCK_BYTES = 400 * 2**20


class Held(Protocol):
    """One value for each block, kept where it was computed."""

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        """`function(value, *args)` of every value, in order. A lost value may be computed again."""


class Shelf(Protocol):
    """Dicts of arrays by key, for checkpoints and shuffles. Block functions may take it as an argument."""

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        """Replace what the key holds. A reader finds the old arrays or the new, never a mixture."""

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        """None if the key holds nothing. A number comes back as an array without axes."""

    def drop(self, key: str) -> None: ...

    def clear(self) -> None: ...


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
        store keeps them on the shelf of that name, so that an interrupted step does only its
        unfinished blocks.
        """

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        """Compute `function(block, *shared)` for every block, and leave each result where it is."""

    def for_blocks_of(self, size: int) -> "Executor":
        """For blocks that need so many bytes: a worker runs only as many at once as it can hold."""

    def shelf(self, name: str) -> Shelf:
        """With a store, it outlasts an interruption, until the artifact is complete. Else it is new."""

    def progress(self, done: int, total: int) -> None:
        """A fit's own count of rounds or iterations, which is then shown in place of the blocks."""


def row_blocks(items: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(at, min(at + size, items)) for at in range(0, items, size)]


def gathered(parts: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """`np.concatenate` of so many rows. Each part is copied as it comes, so they are never all held twice."""
    whole, at = np.empty(0), 0
    for part in parts:
        whole = whole if at else np.empty((rows, *part.shape[1:]), part.dtype)
        whole[at : at + len(part)] = part
        at += len(part)
    return whole


def usable_cores() -> int:
    if os.environ.get("OMP_NUM_THREADS", "").isdigit():
        return max(1, int(os.environ["OMP_NUM_THREADS"]))
    return machine_cores()


@cache
def machine_cores() -> int:
    """The affinity mask and a container's CPU quota count."""
    from joblib import cpu_count

    return cpu_count()


def kept_block(block: Any, shelf: Shelf, function: Callable[..., Any], *shared: Any) -> Any:
    """`function(block, *shared)`, from the shelf if an earlier attempt left it there."""
    key = _key_of(block)
    if (result := shelf.get(key)) is None:
        result = function(block, *shared)
        shelf.put(key, result)
    return result


def _key_of(block: Any) -> str:
    """By value, since pickles of equal arrays can differ."""
    if isinstance(block, np.ndarray):
        return xxhash.xxh3_128_hexdigest(block.tobytes())
    text = " ".join(map(_key_of, block)) if isinstance(block, tuple | list) else repr(block)
    return xxhash.xxh3_128_hexdigest(text.encode())


class MemoryShelf:
    """The shelf of an executor without a store."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, np.ndarray]] = {}

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        self._entries[key] = {name: np.array(values) for name, values in arrays.items()}

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        found = self._entries.get(key)
        return None if found is None else {name: values.copy() for name, values in found.items()}

    def drop(self, key: str) -> None:
        self._entries.pop(key, None)

    def clear(self) -> None:
        self._entries.clear()

    def __reduce__(self) -> NoReturn:
        raise TypeError("A shelf that workers share needs a store: use executor.keeping(draft.parts).")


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


def set_blas_threads(threads: int) -> bool:
    """For the BLAS calls that a fit makes between its blocks. False while `single_blas` holds."""
    with _blas_lock:
        if not _blas_users:
            _blas.limit(limits=threads)
        return not _blas_users


@cache
def _pool(cores: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(cores, thread_name_prefix="nearfar-block")


@dataclass(frozen=True)
class Threads:
    """The executor of one process. Inside a block function use `Threads(1)`, which runs in line."""

    cores: int = field(default_factory=usable_cores)
    block_bytes: int = BLOCK_BYTES
    shelves: Callable[[str], Shelf] | None = None  # the store's, by name

    def width(self) -> int:
        """How many threads the next step takes."""
        return self.cores

    def map(
        self, function: Callable[..., R], blocks: Sequence[Any], *shared: Any, resume: str | None = None
    ) -> Iterator[R]:
        if resume and self.shelves:
            function, shared = kept_block, (self.shelves(resume), function, *shared)
        width = self.width()
        with single_blas():
            if width == 1 or len(blocks) == 1:
                yield from (function(block, *shared) for block in blocks)
                return
            pool, pending = _pool(width, os.getpid()), deque[Future[R]]()
            try:
                for block in blocks:
                    pending.append(pool.submit(function, block, *shared))
                    if len(pending) > 2 * width:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()

    def hold(self, function: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> Held:
        return _InMemory(self, list(self.map(function, blocks, *shared)))

    def for_blocks_of(self, size: int) -> "Threads":
        """One process has no limit of memory to keep."""
        return self

    def shelf(self, name: str) -> Shelf:
        return self.shelves(name) if self.shelves else MemoryShelf()

    def progress(self, done: int, total: int) -> None:
        """Nothing is shown."""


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

        list(self.threads.map(drain, range(min(self.threads.width(), len(self.values)))))
        return results
