"""Saving runs' records in the store, and finding them again."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from nearfar.errors import BadInput
from nearfar.storage.core import lease
from nearfar.storage.core.artifact import Artifact, Damaged, group_file
from nearfar.storage.core.files import METADATA
from nearfar.storage.core.records import Result, RunRecord
from nearfar.storage.core.store import Store

REPORT = "report.html"


class DamagedRun(RunRecord):
    """Stands for a record that cannot be read, so that one such file does not hide the other runs."""


def save_run(store: Store, record: RunRecord) -> None:
    store.files.check_not_deleted()
    data = group_file(record.model_dump(mode="json"))
    store.files.write(f"runs/{record.run}/{METADATA}", data, flush=True)


def load_run(store: Store, run: str) -> RunRecord | None:
    # The lease is read first: a run saves its last record before it lets go.
    live = lease.is_held(store.files, f"runs/{run}")
    if (data := store.files.read(f"runs/{run}/{METADATA}")) is None:
        return None
    try:
        record = RunRecord(**json.loads(data)["attributes"])
        datetime.fromisoformat(record.started)
    except (ValueError, KeyError, TypeError):
        reason = f"The record runs/{run}/{METADATA} in the store {store.files.url} is damaged."
        return DamagedRun(run=run, status="failed", reason=reason, started=_start(run), study={"sources": []})
    if record.status == "running" and not live and not lease.is_held(store.files, f"runs/{run}"):
        record.status = "interrupted"
    return record


def _start(run: str) -> str:
    """As far as the id tells it."""
    try:
        return datetime.strptime(run[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).isoformat()
    except ValueError:
        return datetime.now(UTC).isoformat()


def run_ids(store: Store) -> list[str]:
    return store.files.folders("runs")


def all_runs(store: Store) -> list[RunRecord]:
    """Oldest first."""
    records = (load_run(store, run) for run in run_ids(store))
    return sorted((record for record in records if record), key=lambda record: record.started)


def find_run(store: Store, run: str) -> RunRecord:
    """By id, by a unique prefix of one, or `last`: the newest that has results."""
    if run == "last":
        for candidate in reversed(run_ids(store)):
            if (record := load_run(store, candidate)) and record.results:
                # Ids order runs to the second only.
                peers = (load_run(store, other) for other in run_ids(store) if other[:15] == candidate[:15])
                return max((peer for peer in peers if peer and peer.results), key=lambda peer: peer.started)
        raise BadInput(f"The store {store.files.url} has no run with results.")
    matches = [candidate for candidate in run_ids(store) if candidate.startswith(run)]
    if len(matches) > 1:
        raise BadInput(f"{run!r} matches several runs: {', '.join(matches)}.")
    if not matches or (record := load_run(store, matches[0])) is None:
        raise BadInput(f"The store {store.files.url} has no run {run!r}. `nearfar runs` lists them.")
    if isinstance(record, DamagedRun):
        raise Damaged(record.reason)
    return record


def find_runs(store: Store, names: Sequence[str]) -> list[RunRecord]:
    """Runs with results, each named as for `find_run` or by the name of its study."""
    scored = [record for record in all_runs(store) if record.results]
    named = (
        [record for record in scored if record.name == name] or [find_run(store, name)] for name in names
    )
    found = {record.run: record for records in named for record in records}
    if empty := [run for run, record in found.items() if not record.results]:
        raise BadInput(f"Run {empty[0]} has no results.")
    return list(found.values())


def embedding_of(store: Store, result: Result) -> Artifact:
    """The very map that a result was scored on."""
    assert result.embedding is not None
    found = store.get(result.embedding)
    if found.content != result.content:
        raise Damaged(f"The map {result.name} was lost, and {found.ref} now holds a different fit of it.")
    return found
