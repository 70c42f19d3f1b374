"""Garbage collection: removing old runs, and then whatever no run or session needs."""

import errno
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nearfar.errors import StoreError
from nearfar.storage.core import lease
from nearfar.storage.core.artifact import DAMAGED, Artifact, Damaged
from nearfar.storage.core.draft import PARTS
from nearfar.storage.core.files import METADATA, Stat
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import all_runs, load_run, run_ids
from nearfar.storage.core.schema import KINDS
from nearfar.storage.core.store import KEY, NOTES, PINS, Store

REF = re.compile(f"(?:{'|'.join(KINDS)})/{KEY}")
# How long the pins of a session that ended by an error, or was killed, keep its work for a repeat.
PIN_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Collected:
    runs: list[str]
    artifacts: list[str]
    bytes: int


def collect(
    store: Store,
    keep_last: int | None = None,
    older_than: timedelta | None = None,
    *,
    distances: bool = False,
    dry_run: bool = False,
    study: str | None = None,
    spare: str | None = None,
) -> Collected:
    """Remove the runs that are past both limits, then every artifact that no remaining run needs.

    With `study`, only that study's runs can expire. `spare` is the run that applies its study's
    retention: it stays, and so does the newest run that made something. With `distances`, stored
    distances go too, unless a running flow uses them.
    """
    past = [one for one in all_runs(store) if one.status != "running" and study in (None, one.name)]
    spared = [spare, *[one.run for one in past if _made_something(one)][-1:]] if spare else []
    expired = [one.run for one in _expired(past, keep_last, older_than) if one.run not in spared]
    size = sum(stat.size for run in expired for stat in store.files.stats(f"runs/{run}").values())
    for run in [] if dry_run else expired:
        store.files.remove(f"runs/{run}/{METADATA}")
        store.files.remove_folder(f"runs/{run}")
        _forget_holder(store, run)

    needs = _Needs(store, set(expired), distances)
    needed, removed = set(needs.now()), []
    for kind in reversed(KINDS):  # later kinds need earlier ones, and go first
        for ref, own in sorted(_sizes(store, kind).items()):
            if ref not in needed and (dry_run or _remove(store, ref, needs)):
                removed.append(ref)
                size += own
    if not dry_run:
        for holder in needs.abandoned:
            _forget_holder(store, holder)
        if expired or removed:
            _forget_pages(store)
    return Collected(expired, removed, size)


def _made_something(record: RunRecord) -> bool:
    """A map; or, for a command that stops before the maps, such as `ingest`, all that it was asked for."""
    if record.results:
        return any(result.status == "done" for result in record.results)
    return record.status == "done"


def _expired(past: list[RunRecord], keep_last: int | None, older_than: timedelta | None) -> list[RunRecord]:
    """Runs that made nothing do not count towards `keep_last`, so that they cannot push out good ones."""
    if keep_last is None and older_than is None:
        return []
    if keep_last:
        kept = list(filter(_made_something, past))[-keep_last:]
        past = [one for one in past if kept and one.started < kept[0].started]
    if older_than is not None:
        past = [one for one in past if datetime.fromisoformat(one.started) < datetime.now(UTC) - older_than]
    return past


class _Needs:
    """The keys that runs and sessions need. A finished run is read once; one that may go on, each time."""

    def __init__(self, store: Store, gone: set[str], drop_distances: bool) -> None:
        self.store, self.settled, self.drop_distances = store, set(gone), drop_distances
        self.refs: set[str] = set()
        self.abandoned: set[str] = set()  # sessions whose pins have run out

    def now(self) -> set[str]:
        files = self.store.files
        # Pins before records: a run or a session saves its last record before it removes its pins.
        holders = set(files.folders(PINS)) - self.settled
        pins = {holder: files.stats(f"{PINS}/{holder}") for holder in holders}
        for name in (holders | set(run_ids(self.store))) - self.settled:
            record, own = load_run(self.store, name), pins.get(name, {})
            if record is None:
                self._add_session(name, own)
            elif record.status == "running":
                self._add([*own, *self._mentioned(f"runs/{name}")])
            else:
                # A run that ended by an error keeps its pins, and may have added some since they were read.
                refs = [*(files.stats(f"{PINS}/{name}") if own else ()), *self._mentioned(f"runs/{name}")]
                self._add(ref for ref in refs if not (self.drop_distances and ref.startswith("distances/")))
                self.settled.add(name)
        return self.refs

    def _add_session(self, name: str, pins: dict[str, Stat]) -> None:
        recent = any(stat.modified > time.time() - PIN_SECONDS for stat in pins.values())
        if recent or lease.is_held(self.store.files, f"runs/{name}"):
            self.abandoned.discard(name)
            self._add(pins)
        elif pins:
            self.abandoned.add(name)

    def _mentioned(self, group: str) -> list[str]:
        """Found in the text, so that a damaged file, or a later release's field, keeps what it names."""
        return REF.findall((self.store.files.read(f"{group}/{METADATA}") or b"").decode(errors="replace"))

    def _add(self, refs: Iterable[str]) -> None:
        for ref in set(filter(REF.fullmatch, refs)) - self.refs:
            self.refs.add(ref)
            try:
                artifact = Artifact.load(self.store.files, ref)
                self._add(artifact.inputs if artifact else ())
            except Damaged:
                self._add(self._mentioned(ref))


def _remove(store: Store, ref: str, needs: _Needs) -> bool:
    with _exclusive(store, ref) as alone:
        if not alone or ref in needs.now():
            return False
        store.files.remove(f"{ref}/{METADATA}")
        store.files.remove_folder(ref)
        store.files.remove_folder(f"{PARTS}/{ref}")
        store.files.remove(f"{DAMAGED}/{ref}")
    return True


@contextmanager
def _exclusive(store: Store, ref: str) -> Iterator[bool]:
    """Whether no one writes the key, and no one can start to use it unseen.

    A run pins a key and then looks for the lease `gc/KEY`, so one of the two always sees the other.
    """
    files = store.files
    with ExitStack() as stack:
        try:
            alone = all(stack.enter_context(lease.hold(files, one, bool)) for one in (f"gc/{ref}", ref))
        except StoreError as error:
            if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # A full disk has no room for a lease. None is needed while nothing runs.
            running = (f"runs/{name}" for name in files.folders(f"{lease.LEASES}/runs"))
            if any(lease.is_held(files, one) for one in running):
                raise StoreError(f"{error}. Stop the runs that use it, and `gc` will make room.") from error
            alone = not lease.is_held(files, ref)
        yield alone


def _sizes(store: Store, kind: str) -> dict[str, int]:
    """The bytes of each finished or unfinished artifact, with its finished blocks."""
    # Some S3 servers go on listing a folder that was emptied, so there only files count.
    sizes = Counter(dict.fromkeys(store.refs(kind) if store.files.local else (), 0))
    for folder in (kind, f"{PARTS}/{kind}"):
        for path, stat in store.files.stats(folder).items():
            if re.match(f"{KEY}/", path):
                sizes[f"{kind}/{path.partition('/')[0]}"] += stat.size
    return sizes


def _forget_holder(store: Store, name: str) -> None:
    store.files.remove_folder(f"{PINS}/{name}")
    store.files.remove_folder(f"{lease.LEASES}/runs/{name}")


def _forget_pages(store: Store) -> None:
    """Reports' remembered data is large, and is made again when it is needed."""
    for topic in store.files.folders(NOTES):
        if topic.startswith("report"):
            store.files.remove_folder(f"{NOTES}/{topic}")
