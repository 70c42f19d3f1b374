"""Child processes that cannot outlive their parent, even one that is killed.

A child is detached from the terminal, so Ctrl-C reaches only the parent. It ends, with all that it
started, when its standard input closes.
"""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

GRACE = 5  # seconds


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen
    log: IO[bytes]

    def failure(self, what: str) -> OSError:
        self.log.seek(0)
        tail = self.log.read().decode(errors="replace").strip().splitlines()[-8:]
        return OSError("\n".join([f"{what} did not start:", *tail]))


@contextmanager
def child(
    module: str, arguments: Sequence[object], environment: Mapping[str, str], sockets: Sequence[int] = ()
) -> Iterator[Child]:
    """Run a module with this process's import path. Its output is dropped unless NEARFAR_LOG names a file."""
    path = os.pathsep.join(entry or "." for entry in sys.path)
    named = os.environ.get("NEARFAR_LOG")
    with open(named, "a+b") if named else tempfile.TemporaryFile() as log:  # noqa: PTH123
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, arguments)],
            env={**os.environ, **environment, "PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=sockets,
            start_new_session=True,
        )
        try:
            yield Child(process, log)
        finally:
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=GRACE)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()


def end_with_parent(last_act: Callable[[], None] = lambda: None) -> None:
    """Called in the child, before anything slow."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        try:
            last_act()
        finally:
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def importing() -> Iterator[None]:
    """Around the large imports of a process of our own. They make no garbage, but a fifth of their time
    would go into looking for it, and a forked worker's collector would copy every page that it shares."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
