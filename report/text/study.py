"""The study's section of a report: results by method, ranks, sweeps and tuning, from the run's record."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nearfar.report.text.scores import AREA, SCORES, Score, settings
from nearfar.storage.core.records import Group, Ranking, RunRecord, Tuned
from nearfar.storage.core.store import Store

PANELS, ROWS, TUNINGS = 36, 1500, 24  # that the page has room for
LOG_FROM = 8  # the ratio of the largest swept value to the smallest

OWN_SCORES = (
    Score("rnx_range", "R_NX in range", "The R_NX area over the range of K that was tuned for."),
    Score("truth_rnx_auc", "R_NX to truth", "The R_NX area against the clean coordinates, outliers aside."),
    Score("truth_spearman", "Spearman to truth", "Spearman against the clean coordinates, outliers aside."),
    Score("truth_procrustes", "Procrustes to truth", "Procrustes against the clean coordinates.", False),
)


@dataclass(frozen=True)
class Case:
    name: str
    groups: list[Group]  # best first
    tied: dict[str, set[int]]  # by score, the ranks that several share


@dataclass(frozen=True)
class Section:
    scores: list[Score]
    cases: list[Case]
    cases_left_out: int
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
    known = {score.key: score for score in (AREA, *OWN_SCORES, *SCORES)}
    scores, cases = [score for key, score in known.items() if key in keys], list(_cases(groups))
    shown = [case for case, before in zip(cases, _rows_before(cases), strict=True) if before < ROWS]
    ranked = record.rankings if len(record.sources) > 1 else {}
    return Section(
        scores=scores,
        cases=shown,
        cases_left_out=len(cases) - len(shown),
        rankings=[(score, ranked[score.key]) for score in scores if score.key in ranked],
        tuned=tuned[:TUNINGS],
        tuned_left_out=len(tuned[TUNINGS:]),
        charts={
            "titles": {key: score.title for key, score in known.items()},
            "sweeps": sweeps(groups),
            "tuned": [one.model_dump() for one in tuned[:TUNINGS]],
        },
    )


def _cases(groups: list[Group]) -> Iterator[Case]:
    cases = defaultdict(list)
    for group in sorted(groups, key=lambda group: -group.scores[AREA.key].mean):
        cases[group.case].append(group)
    for name in dict.fromkeys(group.case for group in groups):
        counts = Counter((key, one.rank) for group in cases[name] for key, one in group.scores.items())
        tied: dict[str, set[int]] = {key: set() for key, _ in counts}
        for (key, rank), count in counts.items():
            tied[key].update([rank] if rank and count > 1 else [])
        yield Case(name, cases[name], tied)


def _rows_before(cases: list[Case]) -> Iterator[int]:
    rows = 0
    for case in cases:
        yield rows
        rows += len(case.groups)


def sweeps(groups: list[Group]) -> list[dict[str, Any]]:
    """For each swept variable, a panel for each setting of all else, with a line for each method."""
    found: dict[str, dict[str, dict[str, list]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    of_sources = {key for group in groups for key in group.variant}
    for group in groups:
        for key, value in group.variant.items():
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
