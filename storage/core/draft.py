"""An artifact while it is being written."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from nearfar.storage.core import chunks, schema
from nearfar.storage.core.artifact import DAMAGED, Artifact, checksum, damaged, group_file, json_checksum
from nearfar.storage.core.files import METADATA, Files
from nearfar.storage.core.lease import Lease

PARTS = "work/parts"


@dataclass(frozen=True)
class Parts:
    """The results of an unfinished artifact's finished blocks, which a repeated run keeps."""

    files: Files
    ref: str

    def finished(self, step: str) -> set[str]:
        return set(self.files.names(f"{PARTS}/{self.ref}/{step}"))

    def save(self, step: str, name: str, arrays: Mapping[str, Any]) -> None:
        data = io.BytesIO()
        np.savez(data, allow_pickle=False, **arrays)
        self.files.write(f"{PARTS}/{self.ref}/{step}/{name}", data.getvalue())

    def load(self, step: str, name: str) -> dict[str, np.ndarray] | None:
        try:
            return dict(np.load(io.BytesIO(self.files.read(f"{PARTS}/{self.ref}/{step}/{name}") or b"")))
        except Exception:  # a zip file fails its own checksums in many ways; the block is done again
            return None

    def clear(self) -> None:
        self.files.remove_folder(f"{PARTS}/{self.ref}")


@dataclass(frozen=True)
class ArrayWriter:
    """Lets a worker write its own chunks of an array."""

    lease: Lease
    name: str
    meta: bytes

    def put(self, start: int, rows: np.ndarray) -> dict[str, str]:
        """Write whole chunks, and give the receipt that `Draft.add` takes."""
        found = chunks.encode(self.meta, start, rows)
        return _write(self.lease, {f"{self.name}/{name}": data for name, data in found.items()})


@dataclass(frozen=True)
class Draft:
    """A copy on a worker may write too, and send back its `listing` as a receipt."""

    lease: Lease
    listing: dict[str, str] = field(default_factory=dict)
    inputs: set[str] = field(default_factory=set)

    @property
    def ref(self) -> str:
        return self.lease.ref

    @property
    def parts(self) -> Parts:
        return Parts(self.lease.files, self.ref)

    def needs(self, refs: Iterable[str]) -> None:
        """Name artifacts that must be kept for as long as this one is."""
        self.inputs.update(refs)

    def write(self, name: str, values: Any, axes: tuple[str, ...] | None = None) -> None:
        """Store an array of numbers or text, a sparse matrix, or a stored array, which is copied by blocks.

        A name with slashes makes groups. The axes are the schema's, unless they are given.
        """
        from scipy import sparse  # slow to import, and listing runs needs none

        if sparse.issparse(values):
            matrix = sparse.csr_array(values)
            for part in ("data", "indices", "indptr", "shape"):
                self.write(f"{name}/{part}", getattr(matrix, part), (part,))
            return
        array = values if isinstance(getattr(values, "dtype", None), np.dtype) else np.asarray(values)
        shape = tuple(array.shape)
        size = chunks.rows_per_chunk(shape, array.dtype) if shape else 1
        writer = self.declare(name, shape, array.dtype, size, axes)
        if not shape:
            self.add(writer.put(0, np.asarray(array)))
        for at in range(0, shape[0] if shape else 0, 8 * size):
            self.add(writer.put(at, np.asarray(array[at : at + 8 * size])))

    def declare(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: Any,
        chunk_rows: int,
        axes: tuple[str, ...] | None = None,
    ) -> ArrayWriter:
        declared = schema.declared(self.ref, name)
        if axes is None and declared and len(declared.axes or ()) == len(shape):
            axes = declared.axes
        meta = chunks.metadata(shape, dtype, chunk_rows, axes)
        groups = {f"{group}/{METADATA}": group_file({}) for group in PurePosixPath(name).parents[:-1]}
        new = {path: data for path, data in groups.items() if path not in self.listing}
        self.add(_write(self.lease, {**new, f"{name}/{METADATA}": meta}))
        return ArrayWriter(self.lease, name, meta)

    def add(self, receipt: Mapping[str, Any]) -> None:
        self.listing.update({path: str(value) for path, value in receipt.items()})

    def complete(self, attrs: Mapping[str, Any]) -> Artifact:
        """Write the completion mark."""
        files = self.lease.files
        self.lease.check()
        present = files.stats(self.ref)
        if lost := self.listing.keys() - present.keys():
            files.check_not_deleted()
            self.parts.clear()
            raise damaged(files, self.ref, f"{min(lost)} was removed before the artifact was complete")
        for path in present.keys() - self.listing.keys():  # left by an interrupted attempt
            files.remove(f"{self.ref}/{path}")
        mark = {
            "files": self.listing,
            "inputs": sorted(self.inputs),
            "created": datetime.now(UTC).isoformat(),
        }
        attributes = json.loads(json.dumps({**attrs, "nearfar": mark}, default=lambda value: value.tolist()))
        attributes["nearfar"]["checksum"] = json_checksum(attributes)
        files.remove(f"{DAMAGED}/{self.ref}")
        data = group_file(attributes)
        files.write(f"{self.ref}/{METADATA}", data)
        self.parts.clear()
        return Artifact.from_mark(files, self.ref, data)


def _write(lease: Lease, contents: Mapping[str, bytes]) -> dict[str, str]:
    lease.check()
    for path, data in contents.items():
        lease.files.write(f"{lease.ref}/{path}", data)
    return {path: checksum(data) for path, data in contents.items()}
