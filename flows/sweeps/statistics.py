"""A run's results by method: means over seeds, the stability of the maps, and ranks with their ties."""

import itertools
from collections import defaultdict

import numpy as np

from nearfar.dr_tasks.numerics.alignment import movement
from nearfar.dr_tasks.quality import contest
from nearfar.dr_tasks.quality.intervals import interval
from nearfar.storage.core.records import LOWER_IS_BETTER, Estimate, Group, Ranking, Result, RunRecord
from nearfar.storage.core.store import Store

NEIGHBOURS = 10
OF_THE_DATA = ("data_label_accuracy",)


def groups(store: Store, record: RunRecord, seeded: set[str]) -> list[Group]:
    """None for a plain comparison, whose results say it all. `seeded` names the maps that a seed affects."""
    sources = {source.name: source for source in record.sources}
    cases: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in record.results:
        if result.status == "done":
            cases[str(sources[result.source].case)][str(result.group)].append(result)
    if len(cases) < 2 and not any(
        len(own) > 1 or own[0].swept for one in cases.values() for own in one.values()
    ):
        return []
    found: list[Group] = []
    for case, members in cases.items():
        source, own = sources[next(iter(members.values()))[0].source], {}
        resampled = source.replicate is not None
        for name, results in members.items():
            times = [result.seconds for result in results if result.seconds is not None]
            stability, moved = (None, None) if resampled or len(results) < 2 else _agreement(store, results)
            own[name] = Group(
                case=case,
                dataset=str(source.dataset),
                variant=source.variant,
                name=name,
                method=results[0].method,
                swept=results[0].swept,
                maps=len(results),
                seconds=float(np.mean(times)) if times else None,
                stability=stability,
                movement=moved,
            )
        # One map of a method that depends on its seed says nothing of its spread.
        testable = all(
            len(results) > 1 or not (resampled or results[0].name in seeded or results[0].form == "landmarks")
            for results in members.values()
        )
        scores = dict.fromkeys(key for results in members.values() for key in results[0].scores)
        for score in (key for key in scores if key not in OF_THE_DATA):
            for name, estimate in _estimates(members, score, testable, resampled).items():
                own[name].scores[score] = estimate
        found += own.values()
    return found


def _estimates(
    members: dict[str, list[Result]], score: str, testable: bool, resampled: bool
) -> dict[str, Estimate]:
    by_seed = {
        name: {one.seed: value for one in results if (value := one.scores.get(score)) is not None}
        for name, results in members.items()
    }
    values = {name: np.array(list(own.values())) for name, own in by_seed.items() if own}
    ranks, found = {}, {}
    if (
        testable
        and len(values) > 1
        and all(len(own) > 1 or len(members[name]) == 1 for name, own in values.items())
    ):
        paired = resampled and len({tuple(by_seed[name]) for name in values}) == 1
        merits = [_sign(score) * own for own in values.values()]
        ranks = dict(zip(values, contest.tied_ranks(merits, paired), strict=True))
    for name, own in values.items():
        mean = float(own.mean())
        ends = list(interval(mean, own, limits=(-np.inf, np.inf))) if len(own) > 1 else None
        found[name] = Estimate(mean=mean, interval=ends, rank=ranks.get(name))
    return found


def rankings(groups: list[Group]) -> dict[str, Ranking]:
    scores = dict.fromkeys(score for group in groups for score in group.scores)
    found = {score: _ranking(groups, score) for score in scores}
    return {score: ranking for score, ranking in found.items() if ranking}


def _ranking(groups: list[Group], score: str) -> Ranking | None:
    """Variants of one data set are not independent, so together they count once."""
    cases: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for group in groups:
        if score in group.scores:
            cases[group.dataset, group.case][group.name] = _sign(score) * group.scores[score].mean
    # Where sources have different methods, take the field that covers the most.
    fields = {frozenset(merits): list(merits) for merits in cases.values() if len(merits) > 1}
    datasets = {own: {key[0] for key, merits in cases.items() if own <= merits.keys()} for own in fields}
    field = max(fields, key=lambda own: len(own) * (len(datasets[own]) - 1), default=None)
    if field is None or len(datasets[field]) < 2:
        return None
    names, places = fields[field], defaultdict(list)
    for (dataset, _), merits in cases.items():
        if field <= merits.keys():
            places[dataset].append(contest.places(np.array([merits[name] for name in names])))
    means = np.mean([np.mean(own, axis=0) for own in places.values()], axis=0)
    ranks, critical = contest.nemenyi(means, len(places))
    order = np.argsort(means, kind="stable")
    return Ranking(
        datasets=list(places),
        mean_ranks={names[at]: float(means[at]) for at in order},
        ranks={names[at]: ranks[at] for at in order},
        critical_difference=critical,
    )


def _agreement(store: Store, results: list[Result]) -> tuple[float, float]:
    """Between the maps of successive seeds: the share of near neighbours in common, and the movement."""
    maps = (
        (
            store.get(str(one.assessment)).read("neighbours")[:, :NEIGHBOURS],
            store.get(str(one.embedding)).read("coordinates"),
        )
        for one in results
    )
    found = [
        ((near[:, :, None] == others[:, None, :]).any(axis=2).mean(), movement(before, after))
        for (near, before), (others, after) in itertools.pairwise(maps)
    ]
    stability, moved = np.mean(found, axis=0)
    return float(stability), float(moved)


def _sign(score: str) -> int:
    return -1 if score in LOWER_IS_BETTER else 1
