"""What every page says of one source, from the run's record and a few attributes."""

from dataclasses import dataclass

from nearfar.report import scores
from nearfar.report.verdict import Finding, chance_of, verdict
from nearfar.storage.artifact import Artifact
from nearfar.storage.runs import Result, RunRecord, SourceRecord
from nearfar.storage.store import Store


@dataclass(frozen=True)
class Summary:
    source: SourceRecord
    results: list[Result]  # best first
    maps: list[Result]  # those that finished
    scores: list[scores.Score]
    leaders: dict[str, set[str]]  # by score
    findings: list[Finding]
    warnings: list[str]
    profile: Artifact | None


def summarise(store: Store, record: RunRecord, source: SourceRecord) -> Summary:
    results, maps = scores.ranked(record, source), scores.finished(record, source)
    present = scores.scores_of(maps)
    # The run's own warnings may repeat a source's or a result's, after its name.
    named = [warning for part in (*record.sources, *record.results) for warning in part.warnings]
    warnings = [warning for warning in record.warnings if not warning.endswith(tuple(named))]
    warnings += source.warnings
    warnings += [f"{r.name} {_ENDS[r.status]}: {r.reason}" for r in results if r.status in _ENDS]
    warnings += _by_result([(result.name, warning) for result in results for warning in result.warnings])
    return Summary(
        source=source,
        results=results,
        maps=maps,
        scores=present,
        leaders={score.key: scores.leaders(maps, score) for score in present},
        findings=verdict(maps, chance_of(store, maps)),
        warnings=warnings,
        profile=store.get(source.profile) if source.profile else None,
    )


_ENDS = {"failed": "failed", "refused": "was refused"}


def decisions(record: RunRecord) -> list[str]:
    """All that was chosen automatically."""
    own = [(source.name, note) for source in record.sources for note in source.notes]
    own += [(result.name, note) for result in record.results for note in result.notes]
    general = [note for note in record.notes if not note.endswith(tuple(text for _, text in own))]
    forms = [
        (r.name, f"The {r.form} form was used.") for r in record.results if r.form not in (None, "exact")
    ]
    return general + _by_result(own + forms)


def _by_result(remarks: list[tuple[str, str]]) -> list[str]:
    """Each remark once, after the names of all that it is about."""
    names: dict[str, list[str]] = {}
    for name, remark in remarks:
        names.setdefault(remark, []).append(name)
    return [f"{', '.join(about)}: {remark}" for remark, about in names.items()]
