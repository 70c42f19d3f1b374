"""A run's record, put together from the references that its tasks gave."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from nearfar.flows.record import changes, spaces
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.stages.embedding import FIT
from nearfar.flows.stages.stage import MAP
from nearfar.flows.study.model import numbered
from nearfar.flows.sweeps import statistics
from nearfar.notes import Note, as_note, notes_json
from nearfar.storage.core.records import RunRecord, SourceRecord, StageRecord
from nearfar.storage.core.store import Store

NAMED, FAULTS = 3, 20  # that are spelt out


def by_source(references: Iterable[Reference]) -> list[list[Reference]]:
    found: dict[tuple[str, str, str], list[Reference]] = {}
    for one in references:
        assert one.record is not None
        found.setdefault((one.record.name, one.record.bank, one.record.space), []).append(one)
    return list(found.values())


def gathered(run: RunRecord, references: Sequence[Reference]) -> RunRecord:
    """The record with each source's stages and results, under names that are unique in it."""
    record, sources = run.model_copy(deep=True), by_source(references)
    built = {stage.key for one in references for stage in one.stages if not stage.reused}
    for name, own in zip(numbered([one[0].stages[0].source for one in sources]), sources, strict=True):
        prefix, maps = f"{name}/" if len(sources) > 1 else "", _maps(own)
        record.sources.append(_merged([one.record for one in own if one.record], name))
        record.stages += _stages(own, name, prefix, built)
        record.tuned += own[0].tuned
        for one, called in zip(maps, distinct_names(maps), strict=True):
            reused = bool(one.result.embedding) and one.result.embedding not in built
            update = {"name": prefix + called, "source": name, "reused": reused}
            record.results.append(one.called(called).result.model_copy(update=update, deep=True))
    return record


def concluded(store: Store, run: RunRecord, references: Sequence[Reference]) -> RunRecord:
    """The finished record: with statistics over all sources, their notes, and the run's status."""
    record = gathered(run, references)
    maps = [one for own in by_source(references) for one in _maps(own)]
    seeded = {result.name for result, one in zip(record.results, maps, strict=True) if one.seeded}
    record.groups = statistics.groups(store, record, seeded)
    record.rankings = statistics.rankings(record.groups)
    _enter_findings(store, record)
    several = len(record.sources) > 1
    for kind in ("warnings", "notes"):
        lines = getattr(record, kind)
        lines += _once((one.name if several else "", n) for one in record.sources for n in getattr(one, kind))
        lines += _once((one.name, note) for one in record.results for note in getattr(one, kind))
    broken = [*_broken_floors(record, maps), *changes.broken_ceilings(record)]
    record.broken = notes_json(broken)
    faults = [*_failures(record), *broken]
    if len(faults) > FAULTS:
        faults[FAULTS:] = [f"And {len(faults) - FAULTS} more."]
    now = datetime.now(UTC)
    record.status, record.reason = ("failed", " ".join(faults)) if faults else ("done", None)
    record.finished = now.isoformat()
    record.seconds = (now - datetime.fromisoformat(record.started)).total_seconds()
    return record


def _enter_findings(store: Store, record: RunRecord) -> None:
    """Those that span sources or runs. A failure here must not cost the run its record."""
    try:
        changes.follow(store, record)
        record.spaces = spaces.rank_spaces(store, record)
    except Exception as error:
        text = f"The spaces and the study's runs could not be compared. {type(error).__name__}: {error}"
        record.warnings.append(Note("stage-failed", text, stage="comparison"))


def distinct_names(maps: Sequence[MapReference]) -> list[str]:
    """Maps that were asked for one by one may share a name. Each then gets what tells it from the others."""
    settings: dict[str, list[dict]] = {}
    asked = [one.result.asked.get("params", {}) | {"seed": one.result.seed} for one in maps]
    for one, own in zip(maps, asked, strict=True):
        settings.setdefault(one.name, []).append(own)
    names = []
    for one, own in zip(maps, asked, strict=True):
        differing = [key for key in own if any(other.get(key) != own[key] for other in settings[one.name])]
        words = ",".join(f"{key}={own[key]}" for key in differing)
        names.append(f"{one.name}:{words}" if words else one.name)
    return numbered(names)


def _maps(references: Iterable[Reference]) -> list[MapReference]:
    return [one for one in references if isinstance(one, MapReference)]


def _merged(records: list[SourceRecord], name: str) -> SourceRecord:
    """The last one has the most keys, and each may have notes of its own."""
    update: dict[str, object] = {"name": name, "case": records[-1].case or name}
    for kind in ("warnings", "notes"):
        update[kind] = list(dict.fromkeys(note for one in records for note in getattr(one, kind)))
    return records[-1].model_copy(update=update)


def _stages(references: list[Reference], source: str, prefix: str, built: set[str]) -> Iterator[StageRecord]:
    """Each once. A result names its own map and assessment, so all scores are one entry."""
    entries: dict[tuple[str, str | None, str], list[StageRecord]] = {}
    for stage in dict.fromkeys(stage for one in references for stage in one.stages):
        if stage.stage not in (MAP, FIT):
            same = ("scores", None, "") if stage.stage == "scores" else (stage.stage, stage.map, stage.key)
            entries.setdefault(same, []).append(stage)
    for (_, map, _), own in entries.items():
        reused, seconds = built.isdisjoint(one.key for one in own), sum(one.seconds for one in own)
        yield own[0].model_copy(
            update={"source": source, "map": map and prefix + map, "reused": reused, "seconds": seconds}
        )


def _failures(record: RunRecord) -> Iterator[str]:
    for result in record.results:
        if result.status in ("failed", "refused"):
            yield f"{result.name} {'failed' if result.status == 'failed' else 'was refused'}."


def _broken_floors(record: RunRecord, maps: Sequence[MapReference]) -> Iterator[Note]:
    for result, one in zip(record.results, maps, strict=True):
        for score, floor in one.floors.items() if result.status == "done" else ():
            value = result.scores.get(score)
            fields = {"about": result.name, "measure": score, "value": value, "bound": floor}
            if value is None:
                yield Note("floor", f"{result.name} has no {score}, which has a floor.", **fields)
            elif value < floor:
                text = f"{result.name}: {score} is {value:.4f}, below its floor of {floor:g}."
                yield Note("floor", text, **fields)


def _once(notes: Iterable[tuple[str, str]]) -> Iterator[Note]:
    """Each note after the name of what it concerns; only once, if it concerns many."""
    names: dict[str, list[str]] = {}
    for name, note in notes:
        names.setdefault(note, []).append(name)
    for note, about in ((as_note(note), about) for note, about in names.items()):
        shown = [[name] for name in about] if len(about) <= NAMED else [about]
        for own in shown:
            name = own[0] if len(own) == 1 else f"{own[0]} and {len(own) - 1} more"
            yield Note(note.code, f"{name}: {note}", **note.fields | {"about": own}) if name else note
