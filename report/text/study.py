"""The study's section of a report: results by method, ranks, sweeps and tuning, from the run's record."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nearfar.report.text.scores import settings
from nearfar.scores import AREA, SCORES, STUDY_SCORES, Score
from nearfar.storage.core.records import Group, Ranking, RunRecord, Tuned
from nearfar.storage.core.store import Store

PANELS, ROWS, TUNINGS = 36, 1500, 24  # that the page has room for
# Scores are relative to a space, so a chart of them across these would mean nothing.
OF_THE_SPACE = ("encoder", "metric", "preprocess")
LOG_FROM = 8  # the ratio of the largest swept value to the smallest


@dataclass(frozen=True)
class Absence:
    """A method's maps of one case that were not made."""

    name: str
    status: str
    maps: int
    reason: str


@dataclass(frozen=True)
class Case:
    name: str
    groups: list[Group]  # best first
    tied: dict[str, set[int]]  # by score, the ranks that several share
    absent: list[Absence]


@dataclass(frozen=True)
class Section:
    scores: list[Score]
    cases: list[Case]
    cases_left_out: int
    absent: dict[str, int]  # by method, the cases in which it has no map at all
    unranked: list[str]  # the methods that the ranks across data sets leave out
    rankings: list[tuple[Score, Ranking]]
    tuned: list[Tuned]
    tuned_left_out: int
    charts: dict[str, Any]  # for study.js


def study_section(store: Store, record: RunRecord) -> Section | None:
    """None for a plain comparison. The record may have been narrowed to one source."""
    present = {(source.dataset, json.dumps(source.variant)) for source in record.sources}
    names = {source.name for source in record.sources}
    groups = [group for group in record.groups if (group.dataset, json.dumps(group.variant)) in present]
    tuned = [one for one in record.tuned if one.source in names]
    if not groups and not tuned:
        return None
    keys = {key for group in groups for key in group.scores}
    known = {score.key: score for score in (AREA, *STUDY_SCORES, *SCORES)}
    scores, cases = (
        [score for key, score in known.items() if key in keys],
        list(_cases(groups, _absences(record))),
    )
    shown = [case for case, before in zip(cases, _rows_before(cases), strict=True) if before < ROWS]
    ranked = record.rankings if len(record.sources) > 1 else {}
    absent = Counter(
        name
        for case in cases
        for name in {one.name for one in case.absent} - {one.name for one in case.groups}
    )
    methods = dict.fromkeys([*(group.name for group in groups), *sorted(absent)])
    return Section(
        scores=scores,
        cases=shown,
        cases_left_out=len(cases) - len(shown),
        absent=dict(sorted(absent.items())),
        unranked=[name for name in methods if AREA.key in ranked and name not in ranked[AREA.key].ranks],
        rankings=[(score, ranked[score.key]) for score in scores if score.key in ranked],
        tuned=tuned[:TUNINGS],
        tuned_left_out=len(tuned[TUNINGS:]),
        charts={
            "titles": {key: score.title for key, score in known.items()},
            "sweeps": sweeps(groups),
            "tuned": [one.model_dump() for one in tuned[:TUNINGS]],
        },
    )


def _absences(record: RunRecord) -> dict[str, list[Absence]]:
    """By case. One in which no method made a map has no group to name it."""
    names = {(group.dataset, json.dumps(group.variant)): group.case for group in record.groups}
    cases = {
        source.name: names.get((str(source.dataset), json.dumps(source.variant)))
        or _without(source.dataset or source.name, source.variant, "")
        for source in record.sources
    }
    reasons = defaultdict(list)
    for result in record.results:
        if result.status != "done":
            reasons[cases[result.source], result.group or result.name, result.status].append(result.reason)
    found = defaultdict(list)
    for (case, name, status), own in reasons.items():
        found[case].append(Absence(name, status, len(own), own[0] or ""))
    return found


def _cases(groups: list[Group], absences: dict[str, list[Absence]]) -> Iterator[Case]:
    cases = defaultdict(list)
    for group in sorted(groups, key=lambda group: -group.scores[AREA.key].mean):
        cases[group.case].append(group)
    for name in dict.fromkeys([*(group.case for group in groups), *absences]):
        counts = Counter((key, one.rank) for group in cases[name] for key, one in group.scores.items())
        tied: dict[str, set[int]] = {key: set() for key, _ in counts}
        for (key, rank), count in counts.items():
            if rank and count > 1:
                tied[key].add(rank)
        yield Case(name, cases[name], tied, absences.get(name, []))


def _rows_before(cases: list[Case]) -> Iterator[int]:
    rows = 0
    for case in cases:
        yield rows
        rows += len(case.groups) + len(case.absent)


def sweeps(groups: list[Group]) -> list[dict[str, Any]]:
    """For each swept variable, a panel for each setting of all else, with a line for each method."""
    found: dict[str, dict[str, dict[str, list]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    of_sources = {key for group in groups for key in group.variant}
    for group in groups:
        for key, value in group.variant.items():
            if key in OF_THE_SPACE:
                continue
            title = _without(group.dataset, group.variant, key)
            found[key][title][group.name].append((value, group))
        for key, value in group.swept.items():
            line = _without(group.name.partition(":")[0], group.swept, key)
            found[f"{key} of the method" if key in of_sources else key][group.case][line].append(
                (value, group)
            )
    for group in groups:
        found["method"][group.case][""].append((group.name, group))
    styles: dict[str, int] = {}
    return [
        {
            "variable": variable,
            "panels": [_panel(title, lines, styles) for title, lines in list(panels.items())[:PANELS]],
            "left_out": max(len(panels) - PANELS, 0),
        }
        for variable, panels in found.items()
    ]


def _without(name: str, values: dict[str, Any], key: str) -> str:
    others = settings({other: value for other, value in values.items() if other != key})
    return f"{name}: {others}" if others else name


def _panel(title: str, lines: dict[str, list[tuple[Any, Group]]], styles: dict[str, int]) -> dict[str, Any]:
    values = [value for points in lines.values() for value, _ in points]
    numeric = all(type(value) in (int, float) for value in values)
    scale = "category" if not numeric else "log" if 0 < LOG_FROM * min(values) <= max(values) else "linear"
    drawn = []
    for name, points in lines.items():
        points = sorted(points, key=lambda point: point[0]) if numeric else points
        drawn.append(
            {
                "name": name,
                "style": styles.setdefault(name, len(styles)) if name else 0,
                "x": [
                    value if numeric or isinstance(value, str) else json.dumps(value) for value, _ in points
                ],
                "scores": [_estimates(group) for _, group in points],
            }
        )
    return {"title": title, "scale": scale, "lines": drawn}


def _estimates(group: Group) -> dict[str, list[float]]:
    """Each score's mean, and the ends of its interval."""
    return {
        key: [round(value, 4) for value in (one.mean, *(one.interval or (one.mean, one.mean)))]
        for key, one in group.scores.items()
    }
