"""Prefect events for what an automation may act on: drift, and a floor or ceiling that was broken."""

from typing import Any

from prefect.events import emit_event

from nearfar.notes import as_note
from nearfar.storage.core.records import RunRecord

DRIFT, BOUND = "nearfar.drift.detected", "nearfar.bound.broken"
MOST = 100  # of each kind, from one run


def announce(record: RunRecord, report: str | None) -> None:
    def emit(event: str, payload: dict[str, Any]) -> None:
        study = record.name or "unnamed"
        resource = {"prefect.resource.id": f"nearfar.study.{study}", "prefect.resource.name": study}
        emit_event(event, resource, payload={"run": record.run, "report": report, **payload})

    for source in [one for one in record.sources if one.drift and one.drift["drifted"]][:MOST]:
        emit(DRIFT, {"source": source.name, **(source.drift or {})})
    for note in map(as_note, record.broken[:MOST]):
        emit(BOUND, {"kind": note.code, "text": str(note), **note.fields})
