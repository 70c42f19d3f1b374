"""A step's large shared arrays go to the workers through the store, and not through the scheduler.

Only the arrays' bytes are stored. The pickle that refers to them travels with the task.
"""

import pickle
import uuid
from dataclasses import dataclass
from typing import Any

import cloudpickle

from nearfar.errors import StoreError
from nearfar.storage.core.artifact import checksum
from nearfar.storage.core.draft import PARTS, Parts
from nearfar.storage.core.files import Files

STORED_FROM = 4 * 2**20  # bytes of one array


@dataclass(frozen=True)
class Parcel:
    pickled: bytes  # the value, less its stored arrays
    files: Files | None = None
    stored: tuple[tuple[str, str], ...] = ()  # the path and the checksum of each

    @classmethod
    def of(cls, value: Any, parts: Parts | None) -> "Parcel":
        if parts is None:
            return cls(cloudpickle.dumps(value))
        stored = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < STORED_FROM:
                return True
            path, data = f"{PARTS}/{parts.ref}/arguments/{uuid.uuid4().hex}", buffer.raw().tobytes()
            parts.files.write(path, data)
            stored.append((path, checksum(data)))
            return False

        return cls(cloudpickle.dumps(value, buffer_callback=stays_inside), parts.files, tuple(stored))

    def for_task(self) -> bytes:
        """A pickle that gives the whole value when it is loaded."""
        return pickle.dumps(self) if self.stored else self.pickled

    def discard(self) -> None:
        if self.files:
            for path, _ in self.stored:
                self.files.remove(path)

    def __reduce__(self) -> tuple:
        return _opened, (self.pickled, self.files, self.stored)


def _opened(pickled: bytes, files: Files, stored: tuple[tuple[str, str], ...]) -> Any:
    return pickle.loads(pickled, buffers=(_read(files, *one) for one in stored))


def _read(files: Files, path: str, expected: str) -> bytearray:
    if (data := files.read(path)) is None or checksum(data) != expected:
        raise StoreError(f"The working file {path} was removed or changed while in use. Repeat the command.")
    return bytearray(data)
