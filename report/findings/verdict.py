"""The findings' cards in a source's verdict."""

from collections.abc import Iterator

from nearfar.report.findings import sentences
from nearfar.report.text.verdict import Finding
from nearfar.storage.core.records import Result, SourceRecord

OTHERS = 4  # maps whose groups are counted beside the first


def finding_cards(source: SourceRecord, maps: list[Result]) -> Iterator[Finding]:
    """`maps` are best first."""
    if grouped := [one for one in maps if one.groups.get("visible", 0) > 1]:
        yield _groups(grouped[0], grouped[1:])
    if source.drift:
        headline, detail = sentences.drift(source.drift)
        yield Finding("Change", headline.rstrip("."), detail + _new_scores(maps))
    if found := sentences.suspects(source.suspects):
        yield Finding("Suspect items", "Some items deserve a look", f"{found}.")


def _groups(best: Result, others: list[Result]) -> Finding:
    visible, supported = best.groups["visible"], best.groups["supported"]
    headline = f"The data seems to support {supported:,} of the {visible:,} groups that {best.name} shows"
    detail = "Each gap between them is also a gap in the data."
    if supported < visible:
        detail = "The other gaps may be the method's own work: the data shows none there."
    if counts := [f"{one.name} {one.groups['supported']:,} of {one.groups['visible']:,}" for one in others]:
        detail += f" Other maps: {', '.join(counts[:OTHERS])}{', and more' if counts[OTHERS:] else ''}."
    sample = best.groups.get("sampled")
    return Finding("Groups", headline, detail, f"Judged on a sample of {sample:,} items." if sample else "")


def _new_scores(maps: list[Result]) -> str:
    if not maps or not (scores := maps[0].new_scores) or None in scores.values():
        return ""
    return (
        f" On {maps[0].name} the new items have an R_NX area of {scores['rnx_auc']:.3f}, "
        f"and the earlier ones {scores['earlier_rnx_auc']:.3f}."
    )
