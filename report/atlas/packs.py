"""Many small files as three arrays of an artifact, so that a store holds few files and a site many."""

import gzip
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft

Receipt = dict[str, str]


def write_pack(draft: Draft, pack: str, files: Mapping[str, bytes]) -> Receipt:
    """Any worker may write a pack. It gives the receipt that `Draft.add` takes."""
    own = replace(draft, listing={})
    own.write(f"packs/{pack}/names", np.array(list(files)))
    own.write(f"packs/{pack}/ends", np.cumsum([len(data) for data in files.values()]))
    own.write(f"packs/{pack}/bytes", np.frombuffer(b"".join(files.values()), np.uint8))
    return own.listing


class Pack:
    def __init__(self, artifact: Artifact, pack: str) -> None:
        names, ends = (artifact.read(f"packs/{pack}/{part}").tolist() for part in ("names", "ends"))
        self._spans = dict(zip(names, map(slice, [0, *ends], ends), strict=False))
        self._bytes = artifact.array(f"packs/{pack}/bytes")

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def get(self, name: str) -> bytes | None:
        return np.asarray(self._bytes[self._spans[name]]).tobytes() if name in self._spans else None


def zipped(value: Any) -> bytes:
    """As JSON. The page unzips it itself, so it needs nothing of the server."""
    return gzip.compress(json.dumps(value, separators=(",", ":")).encode(), 1, mtime=0)


def records(*fields: np.ndarray) -> bytes:
    """Rows of four-byte fields: integers as int32, and the others as float32."""
    words = [field.astype("<f4" if field.dtype.kind == "f" else "<i4").view("<i4") for field in fields]
    return np.column_stack(words).tobytes()


def pieces(span: range, size: int) -> Iterator[tuple[int, slice]]:
    """The span in pieces of this size: each one's number among all such, and its place in the span."""
    for start in range(span.start, span.stop, size):
        yield start // size, slice(start - span.start, min(start + size, span.stop) - span.start)


def blocks(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
