"""Running PyTorch from the executor's threads, and leaving its settings as they were."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

R = TypeVar("R")

# Apple's MPS crashes the process when it is used from more than one thread, even in turn.
_mps_thread = ThreadPoolExecutor(1, thread_name_prefix="nearfar-mps")
_lock, _users, _threads_before = threading.Lock(), 0, 1


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def run_on(device: str, work: Callable[[], R]) -> R:
    """`work` is everything that touches the device: loading a model as well as calling it."""

    def limited() -> R:
        with _one_core():
            return work()

    return _mps_thread.submit(limited).result() if device == "mps" else limited()


@contextmanager
def _one_core() -> Iterator[None]:
    """The executor's blocks fill the cores. The setting is the process's, so the last user puts it back."""
    global _users, _threads_before
    import torch

    with _lock:
        if not _users:
            _threads_before = torch.get_num_threads()
        _users += 1
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                torch.set_num_threads(_threads_before)
