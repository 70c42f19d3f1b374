"""The store: artifacts by key, each built once."""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from nearfar.errors import BadInput, StoreError
from nearfar.storage.core import lease
from nearfar.storage.core.artifact import DAMAGED, Artifact, Damaged, checksum, group_file
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.files import METADATA, Files, ReadOnly
from nearfar.storage.core.schema import KINDS

FORMAT = 1
REFITS = "refits"
FOLDERS = (*KINDS, "runs", "work")
PINS, NOTES = "work/pins", "work/notes"
KEY = "[0-9a-f]{24}"
REQUESTS_AT_ONCE = 16


def make_ref(kind: str, identity: Any) -> str:
    """KIND/KEY, from a JSON value that holds everything which decides the content, and nothing else."""
    text = json.dumps([kind, identity], sort_keys=True, allow_nan=False)
    return f"{kind}/{hashlib.sha256(text.encode()).hexdigest()[:24]}"


def default_location() -> str:
    return os.environ.get("NEARFAR_STORE") or "nearfar-store"


@dataclass(frozen=True)
class Store:
    """Cheap to pickle. For a run or a session, it pins each key before using it, so that `gc` spares it."""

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
        if create and not set(files.names("")) - {"lost+found", "Thumbs.db", "desktop.ini", "@eaDir"}:
            files.create(METADATA, group_file({"nearfar_format": FORMAT}))
        root = files.read(METADATA)
        try:
            found = json.loads(root or b"")["attributes"]["nearfar_format"]
        except (ValueError, KeyError, TypeError):
            advice = " It holds other files: name a new or empty folder." if create else ""
            raise BadInput(f"There is no nearfar store at {files.url}.{advice}") from None
        if found != FORMAT:
            raise BadInput(
                f"The store {files.url} has format {found}; this nearfar reads {FORMAT}. Upgrade it."
            )
        if create:
            absent = {*FOLDERS, REFITS} - set(files.names(""))
            if REFITS in absent:
                _adopt_refits(files)
            for folder in sorted(absent):
                files.write(f"{folder}/{METADATA}", group_file({}))
        return cls(files)

    @contextmanager
    def pinning(self, name: str | None = None) -> Iterator["Store"]:
        """A store whose every artifact, found or built, is safe from `gc` until the block ends.

        The pins stay if it ends by an error, so that a repeat finds the work that was done.
        """
        name = name or f"session-{uuid.uuid4().hex}"
        with lease.hold(self.files, f"runs/{name}"):
            yield replace(self, run=name)
            self.files.remove_folder(f"{PINS}/{name}")

    def refs(self, kind: str) -> list[str]:
        """Of finished and unfinished artifacts. Whatever else stands in their folder is left alone."""
        return [f"{kind}/{name}" for name in self.files.folders(kind) if re.fullmatch(KEY, name)]

    def get(self, ref: str) -> Artifact:
        """An artifact that must be there."""
        if (found := Artifact.load(self.files, ref)) is None:
            raise Damaged(f"{ref} is not in the store {self.files.url}. Repeat the run to rebuild it.")
        return found

    def find(self, ref: str) -> Artifact | None:
        """The artifact, if it and all that it needs are complete and fit for reuse."""
        self._pin(ref)
        return self._reusable(ref)

    def obtain(self, ref: str, build: Callable[[Draft], Mapping[str, Any]]) -> tuple[Artifact, bool]:
        """The artifact, and whether it was reused. `build` writes the arrays and gives the attributes."""
        if found := self.find(ref):
            return found, True
        with self._writing(ref) as draft:
            if isinstance(draft, Artifact):
                return draft, True
            return draft.complete(build(draft)), False

    def writing(self, ref: str) -> AbstractContextManager[Draft | Artifact]:
        """Become the key's one writer; or get the artifact, if another finished it meanwhile."""
        self._pin(ref)
        return self._writing(ref)

    def current(self, ref: str) -> str:
        """The key that stands for this one: itself, unless it was renewed."""
        pointer = f"{REFITS}/{_refit_name(ref)}/{METADATA}"
        if (data := self.files.read(pointer)) is None:
            return ref
        try:
            return json.loads(data)["attributes"]["current"]
        except (ValueError, KeyError, TypeError):
            # Going back to `ref` would bring back the map that the user asked to replace.
            return make_ref(ref.partition("/")[0], [ref, "lost pointer"])

    def renew(self, ref: str) -> str:
        """A new key that stands for this one from now on, for `--recompute`. Earlier runs keep theirs."""
        new = make_ref(ref.partition("/")[0], [ref, uuid.uuid4().hex])
        self.files.write(f"{REFITS}/{_refit_name(ref)}/{METADATA}", group_file({"current": new}), flush=True)
        return new

    def recall(self, topic: str, about: Any) -> bytes | None:
        """A note that only saves work, such as the digests of a folder's files. None if lost or damaged."""
        expected, _, note = (self.files.read(_note_path(topic, about)) or b"").partition(b"\n")
        return note if expected == checksum(note).encode() else None

    def remember(self, topic: str, about: Any, note: bytes) -> None:
        with suppress(ReadOnly):
            self.files.write(_note_path(topic, about), checksum(note).encode() + b"\n" + note)

    @contextmanager
    def _writing(self, ref: str) -> Iterator[Draft | Artifact]:
        with lease.hold(self.files, ref, self._go_on) as held:
            assert held is not None
            if self.files.read(f"{ref}/{METADATA}") is None:
                yield Draft(held)
            elif found := self._reusable(ref):
                yield found
            else:
                self.files.remove(f"{ref}/{METADATA}")
                yield Draft(held)

    def _reusable(self, ref: str) -> Artifact | None:
        try:
            if (found := Artifact.load(self.files, ref)) is None:
                return None
            # Either gc sees the pin, or this sees gc's lease and then that the files are gone.
            while self.run and lease.is_held(self.files, f"gc/{ref}") and self._go_on():
                time.sleep(lease.POLL)
            if self.files.read(f"{DAMAGED}/{ref}") is not None or not _as_written(found):
                return None
        except Damaged:
            return None
        if self.files.local or len(found.inputs) < 2:
            return found if all(map(self.find, found.inputs)) else None
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            return found if all(threads.map(self.find, found.inputs)) else None

    def _pin(self, ref: str) -> None:
        if self.run:
            self.files.write(f"{PINS}/{self.run}/{ref}", b"")

    def _go_on(self) -> bool:
        if self.stopping():
            raise StoreError("The run was stopped.")
        return True


def _note_path(topic: str, about: Any) -> str:
    """Without the suffix, a file there is from a release that wrote no checksum."""
    return f"{NOTES}/{make_ref(topic, about)}.note"


def _refit_name(ref: str) -> str:
    return make_ref(REFITS, ref).partition("/")[2]


def _adopt_refits(files: Files) -> None:
    """Earlier releases kept renewed keys among the notes in work/."""
    for name in files.names(f"{NOTES}/{REFITS}"):
        current = (files.read(f"{NOTES}/{REFITS}/{name}") or b"").decode(errors="replace")
        if re.fullmatch(f"embeddings/{KEY}", current):
            files.write(f"{REFITS}/{name}/{METADATA}", group_file({"current": current}))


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
