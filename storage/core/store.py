"""The store: artifacts by key, each built once."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from nearfar.errors import BadInput, StoreError
from nearfar.storage.core import lease
from nearfar.storage.core.artifact import DAMAGED, Artifact, Damaged, group_file
from nearfar.storage.core.chunks import METADATA
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.files import Files, ReadOnly

FORMAT = 1
KINDS = ("segments", "banks", "spaces", "graphs", "distances", "profiles", "embeddings", "assessments")
FOLDERS = (*KINDS, "runs", "work")
PINS = "work/pins"


def make_ref(kind: str, identity: Any) -> str:
    """KIND/KEY, from a JSON value that holds everything which decides the content, and nothing else."""
    text = json.dumps([kind, identity], sort_keys=True, allow_nan=False)
    return f"{kind}/{hashlib.sha256(text.encode()).hexdigest()[:24]}"


def default_location() -> str:
    return os.environ.get("NEARFAR_STORE") or "nearfar-store"


@dataclass(frozen=True)
class Store:
    """Cheap to pickle. On behalf of a run, it names each key before using it, so that `gc` spares it."""

    files: Files
    run: str | None = None
    # Set when the run is stopping, which ends any wait for another writer.
    stopping: Callable[[], bool] = field(default=bool, compare=False)

    def __reduce__(self) -> tuple:
        return Store, (self.files, self.run)

    @classmethod
    def open(cls, location: str | os.PathLike[str] | None = None, create: bool = False) -> "Store":
        files = Files.at(location or default_location())
        if files.local and os.path.isfile(files.url):  # noqa: PTH113
            raise BadInput(f"The store {files.url} is a file. Name a folder.")
        if create and not {name for name in files.names("") if not name.startswith(".")} - {"lost+found"}:
            files.create(METADATA, group_file({"nearfar_format": FORMAT}))
        try:
            found = json.loads(files.read(METADATA) or b"")["attributes"]["nearfar_format"]
        except (ValueError, KeyError, TypeError):
            advice = " It holds other files: name a new or empty folder." if create else ""
            raise BadInput(f"There is no nearfar store at {files.url}.{advice}") from None
        if found != FORMAT:
            raise BadInput(
                f"The store {files.url} has format {found}; this nearfar reads {FORMAT}. Upgrade it."
            )
        if create:
            for folder in sorted(set(FOLDERS) - set(files.names(""))):
                files.write(f"{folder}/{METADATA}", group_file({}))
        return cls(files)

    def refs(self, kind: str) -> list[str]:
        """Of finished and unfinished artifacts."""
        return [f"{kind}/{name}" for name in self.files.names(kind) if name != METADATA]

    def get(self, ref: str) -> Artifact:
        """An artifact that must be there."""
        if (found := Artifact.load(self.files, ref)) is None:
            raise Damaged(f"{ref} is not in the store {self.files.url}. Repeat the run to rebuild it.")
        return found

    def find(self, ref: str) -> Artifact | None:
        """The artifact, if it and all that it needs are complete and fit for reuse."""
        self._pin(ref)
        # Either gc sees the pin, or this sees gc's lease.
        while self.run and lease.is_held(self.files, f"gc/{ref}") and self._go_on():
            time.sleep(lease.POLL)
        try:
            found = Artifact.load(self.files, ref)
            if found is None or self.files.read(f"{DAMAGED}/{ref}") is not None or not _as_written(found):
                return None
        except Damaged:
            return None
        return found if all(self.find(needed) for needed in found.inputs) else None

    def obtain(self, ref: str, build: Callable[[Draft], Mapping[str, Any]]) -> tuple[Artifact, bool]:
        """The artifact, and whether it was reused. `build` writes the arrays and gives the attributes."""
        if found := self.find(ref):
            return found, True
        with self.writing(ref) as draft:
            if isinstance(draft, Artifact):
                return draft, True
            return draft.complete(build(draft)), False

    @contextmanager
    def writing(self, ref: str) -> Iterator[Draft | Artifact]:
        """Become the key's one writer; or get the artifact, if another finished it meanwhile."""
        with lease.hold(self.files, ref, self._go_on) as held:
            assert held is not None
            if found := self.find(ref):
                yield found
            else:
                self.files.remove(f"{ref}/{METADATA}")
                yield Draft(held)

    def recall(self, topic: str, about: Any) -> bytes | None:
        """A note that only saves work, such as the digests of a folder's files. It may be gone."""
        return self.files.read(f"work/notes/{make_ref(topic, about)}")

    def remember(self, topic: str, about: Any, note: bytes) -> None:
        with suppress(ReadOnly):
            self.files.write(f"work/notes/{make_ref(topic, about)}", note)

    def _pin(self, ref: str) -> None:
        if self.run:
            self.files.write(f"{PINS}/{self.run}/{ref}", b"")

    def _go_on(self) -> bool:
        if self.stopping():
            raise StoreError("The run was stopped.")
        return True


def _as_written(artifact: Artifact) -> bool:
    """At the cost of a listing: only files touched since the mark are read. `verify` reads them all."""
    present = artifact.files.stats(artifact.ref)
    for path, expected in artifact.listing.items():
        if (
            path not in present
            or METADATA not in present
            or present[path].size != int(expected.split(":")[0])
        ):
            return False
        if present[path].modified > present[METADATA].modified:
            artifact.file(path)
    return True
