"""Running PyTorch from the executor's threads, and leaving its settings as they were."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

R = TypeVar("R")

# Apple's MPS crashes the process when it is used from more than one thread, even in turn.
_mps_thread = ThreadPoolExecutor(1, thread_name_prefix="nearfar-mps")
_lock, _users, _before = threading.Lock(), 0, (1, True)


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def run_on(device: str, work: Callable[[], R]) -> R:
    """`work` is everything that touches the device: loading a model as well as calling it."""

    def limited() -> R:
        with _settings():
            return work()

    return _mps_thread.submit(limited).result() if device == "mps" else limited()


@contextmanager
def _settings() -> Iterator[None]:
    """One core, since the executor's blocks fill the cores; and no TF32, under which a GPU's convolutions
    agree with the CPU's to three digits only. Both are the process's, so the last user puts them back."""
    global _users, _before
    import torch

    with _lock:
        if not _users:
            _before = torch.get_num_threads(), torch.backends.cudnn.allow_tf32
        _users += 1
        torch.set_num_threads(1)
        torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                torch.set_num_threads(_before[0])
                torch.backends.cudnn.allow_tf32 = _before[1]
