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
from dataclasses import dataclass, field
from pathlib import Path

from nearfar.errors import StoreError
from nearfar.storage.core.files import METADATA, Files

LEASES = "work/leases"
LIFETIME, HEARTBEAT, POLL = 45.0, 10.0, 0.2  # seconds


@dataclass
class Lease:
    files: Files
    ref: str
    generation: int
    token: str
    # Until then nobody can have taken it over. A copy on a worker has none: its holder may have died.
    safe_until: float = field(default=0.0, compare=False)

    def __reduce__(self) -> tuple:
        return Lease, (self.files, self.ref, self.generation, self.token)

    def __hash__(self) -> int:
        return hash(self.token)

    @property
    def path(self) -> str:
        return f"{LEASES}/{self.ref}/{self.generation}"

    def check(self) -> None:
        """Call before writing: a holder that was paused for too long has been replaced."""
        if self.files.local or time.time() > self.safe_until:  # on S3, a look costs two requests
            self.confirm()

    def confirm(self) -> None:
        generation, claim = _latest(self.files, self.ref)
        if claim.get("token") == self.token:
            return
        self.safe_until = 0.0
        self.files.check_not_deleted()
        if generation >= 0 or self.files.read(f"{self.ref}/{METADATA}"):
            raise StoreError(f"Another run took over {self.ref} while this one was paused or cut off.")
        raise StoreError(
            f"The lease on {self.ref} is gone: work/ was deleted from the store {self.files.url} "
            "while it was in use, or this run was paused for so long that another took over."
        )

    def claim(self) -> bytes:
        import psutil

        process = psutil.Process()
        holder = {"host": _host(), "pid": process.pid, "started": process.create_time()}
        return json.dumps({**holder, "token": self.token, "expires": time.time() + LIFETIME}).encode()


def is_held(files: Files, ref: str) -> bool:
    return _alive(_latest(files, ref)[1])


@contextmanager
def hold(files: Files, ref: str, waiting: Callable[[], bool] = lambda: True) -> Iterator[Lease | None]:
    """Take the lease. While another has it, ask `waiting` whether to go on; give None if not."""
    lease = _claim(files, ref, 0)  # most keys are free, so this is tried before looking
    while (lease := lease or _take(files, ref)) is None:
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
    return None if _alive(claim) else _claim(files, ref, generation + 1)


def _claim(files: Files, ref: str, generation: int) -> Lease | None:
    lease = Lease(files, ref, generation, uuid.uuid4().hex, time.time() + LIFETIME / 2)
    try:
        if not files.create(lease.path, lease.claim()):
            return None
    except StoreError as error:
        if files.local and isinstance(error.__cause__, FileNotFoundError):  # a release removed the folder
            return None
        raise
    # The lease may have been released, and taken again from 0, since it was read.
    others = (n for n in _generations(files, ref) if n != lease.generation)
    if any(n > lease.generation or _alive(_read(files, ref, n)) for n in others):
        files.remove(lease.path)
        return None
    return lease


def _release(lease: Lease) -> None:
    for generation in range(lease.generation + 1):
        lease.files.remove(f"{LEASES}/{lease.ref}/{generation}")
    if lease.files.local:
        with suppress(OSError):
            Path(lease.files.url_of(lease.path)).parent.rmdir()


def _beat(lease: Lease, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT):
        with suppress(StoreError):
            began = time.time()
            lease.confirm()
            lease.files.write(lease.path, lease.claim())
            lease.safe_until = began + LIFETIME / 2


def _generations(files: Files, ref: str) -> list[int]:
    return sorted(int(name) for name in files.names(f"{LEASES}/{ref}") if name.isdigit())


def _latest(files: Files, ref: str) -> tuple[int, dict]:
    generations = _generations(files, ref)
    return (generations[-1], _read(files, ref, generations[-1])) if generations else (-1, {})


def _read(files: Files, ref: str, generation: int) -> dict:
    try:
        return json.loads(files.read(f"{LEASES}/{ref}/{generation}") or b"{}")
    except ValueError:  # cut short by a crash, which ended its holder too
        return {}


def _alive(claim: dict) -> bool:
    if claim.get("expires", 0) < time.time():
        return False
    if claim["host"] != _host():
        return True
    import psutil

    try:  # on this host, a killed holder need not be waited for
        process = psutil.Process(claim["pid"])
        return abs(process.create_time() - claim["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _host() -> str:
    """Where process ids mean the same. Containers may share a host name but not their ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"
