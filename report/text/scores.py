"""How results are ranked and their numbers written."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from nearfar.scores import AREA, SCORES, Score
from nearfar.storage.core.records import Result, RunRecord, SourceRecord


def scores_of(results: Iterable[Result], known: Iterable[Score] = SCORES) -> list[Score]:
    """Those that at least one result has."""
    present = {key for result in results for key, value in result.scores.items() if value is not None}
    return [score for score in known if score.key in present]


def ranked(record: RunRecord, source: SourceRecord) -> list[Result]:
    """One source's results, best first. Scores of different sources cannot be compared."""
    own = (result for result in record.results if result.source == source.name)
    return sorted(own, key=lambda result: (result.status != "done", -AREA.merit(result)))


def finished(record: RunRecord, source: SourceRecord) -> list[Result]:
    """Those of `ranked` that have a map and its assessment."""
    return [result for result in ranked(record, source) if result.status == "done" and result.assessment]


def leaders(results: list[Result], score: Score) -> set[str]:
    """The names of the best maps among those of equal dimension, where there is a contest."""
    names = set()
    for dims in {result.dims for result in results}:
        rivals = [r for r in results if r.dims == dims and r.scores.get(score.key) is not None]
        if len(rivals) > 1:
            best = max(map(score.merit, rivals))
            names |= {rival.name for rival in rivals if score.merit(rival) > best - 1e-9}
    return names


def short_name(result: Result) -> str:
    """Without its source's, for where that goes without saying."""
    return result.name.removeprefix(f"{result.source}/")


def sized_name(result: Result) -> str:
    return short_name(result) if result.dims == 2 else f"{short_name(result)} ({result.dims}-D)"


def decimals(value: float | None) -> str:
    return "" if value is None else f"{value:z.3f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.01:
        return "< 0.01 s"
    if seconds < 600:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min"


def settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_setting(value)}" for name, value in values.items() if value is not None)


def _setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
