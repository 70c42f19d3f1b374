"""How a run ends: its sources' and maps' remarks gathered, and its status."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from nearfar.flows.job import SourceJob
from nearfar.storage.core.records import RunRecord

NAMED, FAULTS = 3, 20  # that are spelt out


def faults_of(work: SourceJob) -> Iterator[str]:
    floors = {work.prefix + one.name: one.floors for one in work.wanted}
    for result in work.results:
        if result.status in ("failed", "refused"):
            yield f"{result.name} {'failed' if result.status == 'failed' else 'was refused'}."
        for score, floor in floors.get(result.name, {}).items() if result.status == "done" else ():
            if (value := result.scores.get(score)) is None:
                yield f"{result.name} has no {score}, which has a floor."
            elif value < floor:
                yield f"{result.name}: {score} is {value:.4f}, below its floor of {floor:g}."


def conclude(record: RunRecord, faults: list[str]) -> None:
    several = len(record.sources) > 1
    for kind in ("warnings", "notes"):
        lines = getattr(record, kind)
        lines += gathered((one.name * several, line) for one in record.sources for line in getattr(one, kind))
        lines += gathered((one.name, line) for one in record.results for line in getattr(one, kind))
    faults = faults[:FAULTS] + [f"And {len(faults) - FAULTS} more."] * (len(faults) > FAULTS)
    now = datetime.now(UTC)
    record.status, record.reason = ("failed", " ".join(faults)) if faults else ("done", None)
    record.finished = now.isoformat()
    record.seconds = (now - datetime.fromisoformat(record.started)).total_seconds()


def gathered(remarks: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each remark after the name of what it concerns; only once, if it concerns many."""
    names: dict[str, list[str]] = {}
    for name, remark in remarks:
        names.setdefault(remark, []).append(name)
    for remark, about in names.items():
        shown = about if len(about) <= NAMED else [f"{about[0]} and {len(about) - 1} more"]
        yield from (f"{name}: {remark}" if name else remark for name in shown)
