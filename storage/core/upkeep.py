"""Looking after a store: its size, its integrity, and the removal of what no run needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nearfar.storage.core import lease
from nearfar.storage.core.artifact import DAMAGED, Artifact, Damaged
from nearfar.storage.core.chunks import METADATA
from nearfar.storage.core.draft import PARTS
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import load_run, run_ids
from nearfar.storage.core.store import FOLDERS, KINDS, PINS, Store


@dataclass(frozen=True)
class Collected:
    runs: list[str]
    artifacts: list[str]
    bytes: int


def disk_usage(store: Store) -> dict[str, dict[str, int]]:
    """For each kind, how many there are and their bytes."""
    return {kind: {"count": len(store.refs(kind)), "bytes": _size(store, kind)} for kind in FOLDERS}


def verify(store: Store) -> tuple[int, list[str]]:
    """Read every file of every finished artifact. Gives their number, and a line for each fault."""
    faults, whole = [], {}
    for ref in (ref for kind in KINDS for ref in store.refs(kind)):
        try:
            whole[ref] = Artifact.load(store.files, ref)
        except Damaged as damage:
            faults.append(damage.fault)
            whole[ref] = None
            continue
        if (artifact := whole[ref]) is None:
            del whole[ref]
        for path in artifact.listing if artifact else ():
            try:
                artifact.file(path)  # type: ignore[union-attr]
            except Damaged as damage:
                faults.append(damage.fault)
    for ref, artifact in whole.items():
        faults += [
            f"{ref} needs {needed}, which is missing"
            for needed in (artifact.inputs if artifact else ())
            if needed not in whole
        ]
    for run in run_ids(store):
        try:
            record = load_run(store, run)
        except Damaged as damage:
            faults.append(damage.fault)
            continue
        if record and record.status != "running":
            lost = {ref for ref in _named(record) if ref not in whole and not ref.startswith("distances/")}
            faults += [f"runs/{run} needs {ref}, which is missing" for ref in sorted(lost)]
            rebuilt = [
                one
                for one in record.results
                if (now := whole.get(str(one.embedding))) and now.content != one.content
            ]
            faults += [
                f"runs/{run}: the map {one.name} was lost, and rebuilt as another fit" for one in rebuilt
            ]
    return len(whole), faults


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

    With `study`, only that study's runs can expire. With `distances`, stored distances go too,
    unless a running flow uses them.
    """
    records = sorted(
        filter(None, (load_run(store, run) for run in run_ids(store))), key=lambda one: one.started
    )
    expired = [
        record.run for record in _expired(records, keep_last, older_than, study) if record.run != spare
    ]
    size = sum(_size(store, f"runs/{run}") for run in expired)
    for run in [] if dry_run else expired:
        store.files.remove(f"runs/{run}/{METADATA}")
        store.files.remove_folder(f"runs/{run}")
        store.files.remove_folder(f"{PINS}/{run}")
        store.files.remove_folder(f"{lease.LEASES}/runs/{run}")

    needs = _Needs(store, set(expired), distances)
    removed = []
    needed = needs.now()
    # Later kinds need earlier ones, and go first.
    for ref in [ref for kind in reversed(KINDS) for ref in _present(store, kind) if ref not in needed]:
        own = _size(store, ref) + _size(store, f"{PARTS}/{ref}")
        if dry_run or _remove(store, ref, needs):
            removed.append(ref)
            size += own
    if (expired or removed) and not dry_run:
        _forget_pages(store)
    return Collected(expired, removed, size)


def _expired(
    records: list[RunRecord], keep_last: int | None, older_than: timedelta | None, study: str | None
) -> list[RunRecord]:
    """Runs that failed before any result do not count towards `keep_last`, lest they push out good ones."""
    if keep_last is None and older_than is None:
        return []
    past = [one for one in records if one.status != "running" and study in (None, one.name)]
    useful = [one for one in past if one.sources]
    if keep_last:
        first = useful[-keep_last:][0].started if useful else ""
        past = [one for one in past if one.started < first]
    if older_than is not None:
        past = [one for one in past if datetime.fromisoformat(one.started) < datetime.now(UTC) - older_than]
    return past


class _Needs:
    """The keys that runs need. A finished run is read once; one that may go on is read each time."""

    def __init__(self, store: Store, gone: set[str], drop_distances: bool) -> None:
        self.store, self.settled, self.drop_distances = store, set(gone), drop_distances
        self.refs: set[str] = set()

    def now(self) -> set[str]:
        for run in set(run_ids(self.store)) - self.settled:
            # Pins first: a run writes its last record before it removes them.
            pins = list(self.store.files.stats(f"{PINS}/{run}"))
            record = load_run(self.store, run)
            running = record is None or record.status == "running"
            refs = [*pins, *(_named(record) if record else ())]
            self._add(
                ref for ref in refs if running or not (self.drop_distances and ref.startswith("distances/"))
            )
            if not running:
                self.settled.add(run)
        return self.refs

    def _add(self, refs: Iterable[str]) -> None:
        for ref in set(refs) - self.refs:
            # A damaged mark stops the collection, since it hides what its artifact needs.
            artifact = Artifact.load(self.store.files, ref)
            self.refs.add(ref)
            self._add(artifact.inputs if artifact else ())


def _remove(store: Store, ref: str, needs: _Needs) -> bool:
    """A run pins a key and then looks for this lease, so one of the two always sees the other."""
    with lease.hold(store.files, f"gc/{ref}", lambda: False) as held:
        if held is None or ref in needs.now() or lease.is_held(store.files, ref):
            return False
        store.files.remove(f"{ref}/{METADATA}")
        for folder in (ref, f"{PARTS}/{ref}", f"{lease.LEASES}/{ref}"):
            store.files.remove_folder(folder)
        store.files.remove(f"{DAMAGED}/{ref}")
    return True


def _forget_pages(store: Store) -> None:
    """Reports' remembered data is large, and is made again when it is needed."""
    for topic in store.files.names("work/notes"):
        if topic.startswith("report"):
            store.files.remove_folder(f"work/notes/{topic}")


def _present(store: Store, kind: str) -> list[str]:
    return sorted({*store.refs(kind), *(f"{kind}/{key}" for key in store.files.names(f"{PARTS}/{kind}"))})


def _named(record: RunRecord) -> set[str]:
    keys: list[str | None] = [stage.key for stage in record.stages]
    keys += [
        ref for one in record.sources for ref in (one.bank, one.space, one.graph, one.distances, one.profile)
    ]
    keys += [ref for one in record.results for ref in (one.embedding, one.assessment)]
    return {key for key in keys if key}


def _size(store: Store, folder: str) -> int:
    return sum(stat.size for stat in store.files.stats(folder).values())
