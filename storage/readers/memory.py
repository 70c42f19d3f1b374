"""Arrays that the store keeps between runs only to save work, such as a tar's listing."""

import io
import json
import zipfile
import zlib
from typing import Any, Protocol

import numpy as np

from nearfar.storage.readers.items import TEXT, batches, joined

AS_TEXT = ".text"


class Memory(Protocol):
    """What the readers need of a store."""

    def recall(self, topic: str, about: Any) -> bytes | None: ...

    def remember(self, topic: str, about: Any, note: bytes) -> None: ...


def remember(memory: Memory, topic: str, about: Any, **arrays: np.ndarray) -> None:
    plain = {name: values for name, values in arrays.items() if values.dtype.kind != "T"}
    for name in arrays.keys() - plain.keys():  # NumPy would pickle text
        lines = b"\n".join(json.dumps(batch).encode() for batch in batches(arrays[name]))
        plain[name + AS_TEXT] = np.frombuffer(lines, np.uint8)
    np.savez_compressed(data := io.BytesIO(), allow_pickle=False, **plain)
    memory.remember(topic, about, data.getvalue())


def recall(memory: Memory, topic: str, about: Any) -> dict[str, np.ndarray]:
    """Empty if nothing is remembered, or if it fails its checksums."""
    try:
        with np.load(io.BytesIO(memory.recall(topic, about) or b"")) as found:
            return {
                name.removesuffix(AS_TEXT): _text(values) if name.endswith(AS_TEXT) else values
                for name, values in found.items()
            }
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        return {}


def _text(data: np.ndarray) -> np.ndarray:
    lines = io.BytesIO(data.tobytes())
    return joined([np.empty(0, TEXT), *(np.array(json.loads(line), TEXT) for line in lines)])
