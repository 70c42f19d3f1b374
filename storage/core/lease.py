"""One writer for each key, from create-if-absent alone.

A lease is the file `work/leases/KIND/KEY/N` with the highest N. Its holder rewrites it as a
heartbeat. An expired lease is taken over by creating N + 1, so nobody deletes a file in a race.
"""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from nearfar.errors import StoreError
from nearfar.storage.core.files import Files

LEASES = "work/leases"
LIFETIME, HEARTBEAT, POLL = 45.0, 10.0, 0.2  # seconds


@dataclass(frozen=True)
class Lease:
    files: Files
    ref: str
    generation: int
    token: str

    @property
    def path(self) -> str:
        return f"{LEASES}/{self.ref}/{self.generation}"

    def check(self) -> None:
        """Call before writing: a holder that was paused for too long has been replaced."""
        if _latest(self.files, self.ref)[1].get("token") != self.token:
            raise StoreError(f"Another run took over {self.ref} while this one was paused or cut off.")

    def claim(self) -> bytes:
        process = psutil.Process()
        holder = {"host": _host(), "pid": process.pid, "started": process.create_time()}
        return json.dumps({**holder, "token": self.token, "expires": time.time() + LIFETIME}).encode()


def is_held(files: Files, ref: str) -> bool:
    return _alive(_latest(files, ref)[1])


@contextmanager
def hold(files: Files, ref: str, waiting: Callable[[], bool] = lambda: True) -> Iterator[Lease | None]:
    """Take the lease. While another has it, ask `waiting` whether to go on; give None if not."""
    while (lease := _take(files, ref)) is None:
        if not waiting():
            yield None
            return
        time.sleep(POLL)
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=(lease, released), daemon=True)
    heart.start()
    try:
        yield lease
    finally:
        released.set()
        heart.join()
        with suppress(StoreError):  # an unreleased lease expires
            lease.check()
            _release(lease)


def _take(files: Files, ref: str) -> Lease | None:
    generation, claim = _latest(files, ref)
    if _alive(claim):
        return None
    lease = Lease(files, ref, generation + 1, uuid.uuid4().hex)
    try:
        if not files.create(lease.path, lease.claim()):
            return None
    except StoreError as error:
        if isinstance(error.__cause__, FileNotFoundError):  # a release removed the folder just then
            return None
        raise
    # The lease may have been released, and taken again from 0, since it was read.
    others = (n for n in _generations(files, ref) if n != lease.generation)
    if any(n > lease.generation or _alive(_read(files, ref, n)) for n in others):
        files.remove(lease.path)
        return None
    return lease


def _release(lease: Lease) -> None:
    for generation in _generations(lease.files, lease.ref):
        if generation <= lease.generation:
            lease.files.remove(f"{LEASES}/{lease.ref}/{generation}")
    if lease.files.local:
        with suppress(OSError):
            Path(lease.files.url_of(lease.path)).parent.rmdir()


def _beat(lease: Lease, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT):
        with suppress(StoreError):
            lease.check()
            lease.files.write(lease.path, lease.claim())


def _generations(files: Files, ref: str) -> list[int]:
    return sorted(int(name) for name in files.names(f"{LEASES}/{ref}") if name.isdigit())


def _latest(files: Files, ref: str) -> tuple[int, dict]:
    generations = _generations(files, ref)
    return (generations[-1], _read(files, ref, generations[-1])) if generations else (-1, {})


def _read(files: Files, ref: str, generation: int) -> dict:
    return json.loads(files.read(f"{LEASES}/{ref}/{generation}") or b"{}")


def _alive(claim: dict) -> bool:
    if claim.get("expires", 0) < time.time():
        return False
    if claim["host"] != _host():
        return True
    try:  # on this host, a killed holder need not be waited for
        process = psutil.Process(claim["pid"])
        return abs(process.create_time() - claim["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _host() -> str:
    """Where process ids mean the same. Containers may share a host name but not their ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"
