"""What every page says of one source, from the run's record and a few attributes."""

from dataclasses import dataclass
from typing import Literal

from nearfar.errors import unknown
from nearfar.report.findings.verdict import finding_cards
from nearfar.report.text import scores
from nearfar.report.text.verdict import Finding, cautions, chance_of, label_chance_of, verdict
from nearfar.scores import SCORES, STUDY_SCORES, Score
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.store import Store

_FAULTS = {"failed": "failed", "refused": "was refused"}
NAMED = 6  # results before a remark; the rest are counted


@dataclass(frozen=True)
class Summary:
    source: SourceRecord
    steps: list[str]  # the encoder and the preprocessing
    results: list[Result]  # best first
    maps: list[Result]  # those that finished
    scores: list[Score]
    leaders: dict[str, set[str]]  # by score
    findings: list[Finding]
    warnings: list[str]
    profile: Artifact | None


def summarise(store: Store, record: RunRecord, source: SourceRecord) -> Summary:
    results, maps = (
        [result.model_copy(update={"name": scores.short_name(result)}) for result in listed(record, source)]
        for listed in (scores.ranked, scores.finished)
    )
    present = scores.scores_of(maps, (*SCORES, *STUDY_SCORES))
    profile = store.get(source.profile) if source.profile else None
    warnings = _general(record, "warnings") + source.warnings
    warnings += _by_result(
        [(r.name, f"{r.status.capitalize()}. {r.reason}") for r in results if r.status in _FAULTS]
    )
    if profile:
        warnings += cautions(profile.attrs, source.items, source.warnings)
    warnings += _by_result([(result.name, warning) for result in results for warning in result.warnings])
    return Summary(
        source=source,
        steps=_steps(store.get(source.space)),
        results=results,
        maps=maps,
        scores=present,
        leaders={score.key: scores.leaders(maps, score) for score in present},
        findings=[
            *verdict(maps, chance_of(store, maps), label_chance_of(store, source)),
            *finding_cards(source, maps),
        ],
        warnings=warnings,
        profile=profile,
    )


def _steps(space: Artifact) -> list[str]:
    encoder = space.attrs.get("encoder") or "pixels"
    steps = list(space.attrs["steps"])
    return steps if encoder == "pixels" else [encoder, *steps]


def narrowed(records: list[RunRecord], name: str) -> list[RunRecord]:
    """The runs that have this source, as if they had no other."""
    found = [
        record.model_copy(
            update={
                "sources": [source],
                "results": [result for result in record.results if result.source == name],
                "stages": [stage for stage in record.stages if stage.source == name],
                "warnings": _general(record, "warnings"),
                "notes": _general(record, "notes"),
            }
        )
        for record in records
        for source in record.sources
        if source.name == name
    ]
    if not found:
        raise unknown("source", name, {source.name: 0 for record in records for source in record.sources})
    return found


def _general(record: RunRecord, kind: Literal["warnings", "notes"]) -> list[str]:
    """The run's own lines. The others repeat a source's or a result's, after its name."""
    named = tuple({line for part in (*record.sources, *record.results) for line in getattr(part, kind)})
    return [line for line in getattr(record, kind) if not line.endswith(named)]


def shortfall(record: RunRecord) -> str:
    """Why the run failed, less the methods that did: those are explained with their source."""
    reason = f" {record.reason or ''}"
    for result in record.results:
        if result.status in _FAULTS:
            reason = reason.replace(f" {result.name} {_FAULTS[result.status]}.", "", 1)
    return reason.strip()


def decisions(record: RunRecord) -> list[str]:
    """All that was chosen automatically."""
    lone = record.sources[0].notes if len(record.sources) == 1 else []
    own = [(source.name, note) for source in record.sources for note in source.notes if not lone]
    own += [(result.name, note) for result in record.results for note in result.notes]
    return _general(record, "notes") + lone + _by_result(own)


def _by_result(remarks: list[tuple[str, str]]) -> list[str]:
    """Each remark once, after the names of all that it is about."""
    names: dict[str, list[str]] = {}
    for name, remark in remarks:
        names.setdefault(remark, []).append(name)
    return [f"{_several(about)}: {remark}" for remark, about in names.items()]


def _several(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED:,} more" if names[NAMED:] else "")
