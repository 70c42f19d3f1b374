"""The same source's results across several runs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from nearfar.report.text.scores import ranked, scores_of, settings
from nearfar.scores import AREA, Score
from nearfar.storage.core.records import Result, RunRecord, SourceRecord

Entry = tuple[RunRecord, Result]
ROWS = 600  # of a source's table


@dataclass(frozen=True)
class History:
    source: str
    entries: dict[str, list[Entry]]  # by the line's name, oldest first
    scores: list[Score]
    changes: list[str]  # of the data or of a map's settings, from one run to the next

    @property
    def results(self) -> list[Result]:
        return [result for entries in self.entries.values() for _, result in entries]

    @property
    def rows(self) -> list[Entry]:
        """For the table: newest first, each run's best first, as many as it has room for."""
        entries = [entry for own in self.entries.values() for entry in own]
        return sorted(entries, key=lambda e: (utc(e[0].started), AREA.merit(e[1])), reverse=True)[:ROWS]

    @property
    def series(self) -> list[dict[str, Any]]:
        """One line for each map. A run in which it failed leaves a gap."""
        return [
            {
                "name": name,
                "runs": [record.run for record, _ in entries],
                "times": [utc(record.started).replace(tzinfo=None).isoformat() for record, _ in entries],
                "scores": {score.key: _points(score.key, entries) for score in self.scores},
            }
            for name, entries in self.entries.items()
        ]


def utc(moment: str) -> datetime:
    return datetime.fromisoformat(moment).astimezone(UTC)


def histories(records: list[RunRecord]) -> list[History]:
    """Sources are matched by name. `records` are oldest first."""
    visits: dict[str, list[tuple[RunRecord, SourceRecord]]] = {}
    for record in records:
        for source in record.sources:
            visits.setdefault(source.name, []).append((record, source))
    return [_history(name, own) for name, own in visits.items()]


def _history(name: str, visits: list[tuple[RunRecord, SourceRecord]]) -> History:
    entries: dict[str, list[Entry]] = {}
    for record, source in reversed(visits):  # so that the newest ranking orders the maps
        for result in ranked(record, source):
            entries.setdefault(result.name, []).insert(0, (record, result))
    changed = [record.run for (_, old), (record, new) in pairwise(visits) if new.space != old.space]
    runs = ", ".join(changed) if len(changed) <= 3 else f"{len(changed)} runs, most lately {changed[-1]}"
    change = f"The items, their preprocessing or the metric changed in {runs}. That alone can move a score."
    scores = scores_of(result for own in entries.values() for _, result in own)
    lines: dict[str, list[Entry]] = {}
    changes = [change] if changed else []
    for map_name, own in entries.items():
        lines |= (parted := _lines(map_name, own))
        if len(parted) > 1:
            changes.append(
                f"{map_name} was not made alike in all runs, so each has its line: {'; '.join(parted)}."
            )
    if len(sizes := sorted({result.dims for own in entries.values() for _, result in own})) > 1:
        listed = ", ".join(f"{dims}-D" for dims in sizes)
        changes.append(f"The maps differ in dimension ({listed}). More dimensions make every score easier.")
    return History(name, lines, scores, changes)


def _lines(name: str, entries: list[Entry]) -> dict[str, list[Entry]]:
    """Only maps that were asked for alike share a line. Each is named by the settings that differ."""
    asked = [
        {"method": result.method, "dims": result.dims, **result.asked.get("params", result.params)}
        for _, result in entries
    ]
    keys = dict.fromkeys(key for own in asked for key in own)
    differing = [key for key in keys if any(own.get(key) != asked[0].get(key) for own in asked)]
    lines: dict[str, list[Entry]] = {}
    for entry, own in zip(entries, asked, strict=True):
        told = settings({key: own.get(key, "default") for key in differing})
        lines.setdefault(f"{name} ({told})" if told else name, []).append(entry)
    return lines


def _points(key: str, entries: list[Entry]) -> dict[str, list[float | None]]:
    values = [result.scores.get(key) for _, result in entries]
    spans = [
        [abs(end - (value or 0)) for end in result.intervals.get(key, [])] or [0, 0]
        for value, (_, result) in zip(values, entries, strict=True)
    ]
    return {"values": values, "below": [span[0] for span in spans], "above": [span[1] for span in spans]}
