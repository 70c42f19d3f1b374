"""Looking after a store: its size, its integrity, and the removal of what no run needs."""

from collections.abc import Iterator, Mapping

from nearfar.storage.core import schema
from nearfar.storage.core.artifact import Artifact, Damaged
from nearfar.storage.core.collection import REF, collect
from nearfar.storage.core.files import METADATA
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import DamagedRun, all_runs
from nearfar.storage.core.store import FOLDERS, Store

__all__ = ["collect", "disk_usage", "verify"]


def disk_usage(store: Store) -> dict[str, dict[str, int]]:
    """For each kind, how many there are and their bytes."""
    usage = {}
    for kind in FOLDERS:
        stats = store.files.stats(kind)
        folders = {path.partition("/")[0] for path in stats if "/" in path and not path.startswith(".")}
        usage[kind] = {"count": len(folders), "bytes": sum(stat.size for stat in stats.values())}
    return usage


def verify(store: Store) -> tuple[int, list[str]]:
    """Read every file of every finished artifact. Gives their number, and a line for each fault."""
    faults, finished = [], dict[str, Artifact | None]()
    for ref in (ref for kind in schema.KINDS for ref in store.refs(kind)):
        try:
            artifact = Artifact.load(store.files, ref)
        except Damaged as damage:
            faults.append(damage.fault)
            finished[ref] = None
            continue
        if artifact:
            finished[ref] = artifact
            faults += list(_damage(artifact)) or _departures(artifact)
    for ref, artifact in finished.items():
        needed = artifact.inputs if artifact else ()
        faults += [f"{ref} needs {one}, which is missing" for one in needed if one not in finished]
    for record in all_runs(store):
        if record.status != "running":
            faults += _run_faults(record, finished)
    return len(finished), faults


def _damage(artifact: Artifact) -> Iterator[str]:
    for path in artifact.listing:
        try:
            artifact.file(path)
        except Damaged as damage:
            yield damage.fault


def _departures(artifact: Artifact) -> Iterator[str]:
    """From the schema. What it does not declare is no fault, since a later release may add to a kind."""
    ref, kind = artifact.ref, schema.kind_of(artifact.ref)
    for name, attribute in kind.attributes.items():
        if not attribute.optional and name not in artifact.attrs:
            yield f"{ref} lacks the attribute {name}"
    for name, expected in kind.arrays.items():
        if not expected.optional and name not in artifact:
            yield f"{ref} lacks the array {name}"
    lengths: dict[str, int] = {}
    for name in artifact.arrays():
        if (declared := schema.declared(ref, name)) is None:
            continue
        array = artifact.array(name)
        if array.dtype.kind not in declared.types:
            yield f"{ref}: {name} has the type {array.dtype}"
        if declared.axes is not None and len(declared.axes) != len(array.shape):
            yield f"{ref}: {name} has the shape {array.shape}, and its axes are ({', '.join(declared.axes)})"
            continue
        for axis, length in zip(declared.axes or (), array.shape, strict=False):
            if lengths.setdefault(axis, length) != length:
                yield f"{ref}: the axis {axis} is {length} long in {name}, and {lengths[axis]} elsewhere"


def _run_faults(record: RunRecord, finished: Mapping[str, Artifact | None]) -> Iterator[str]:
    run = f"runs/{record.run}"
    if isinstance(record, DamagedRun):
        yield f"{run} is damaged: its record {METADATA} cannot be read"
    entries = [*record.sources, *record.results, *record.stages]
    # A source's `name` may be a key that was typed, and so may the `source` that repeats it.
    values = (value for one in entries for field, value in one if field not in ("name", "source", "dataset"))
    for ref in sorted({value for value in values if isinstance(value, str) and REF.fullmatch(value)}):
        if ref not in finished and not ref.startswith("distances/"):  # `gc --distances` removes those
            yield f"{run} needs {ref}, which is missing"
    for result in record.results:
        if (now := finished.get(str(result.embedding))) and now.content != result.content:
            yield f"{run}: the map {result.name} was lost, and rebuilt as another fit"
