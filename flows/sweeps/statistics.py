"""A run's results by method: means over seeds, the stability of the maps, and ranks with their ties."""

import itertools
from collections import defaultdict

import numpy as np

from nearfar.dr_tasks.numerics.alignment import movement
from nearfar.dr_tasks.quality import contest
from nearfar.dr_tasks.quality.intervals import interval
from nearfar.flows.job import SourceJob
from nearfar.storage.core.records import LOWER_IS_BETTER, Estimate, Group, Ranking, Result
from nearfar.storage.core.store import Store

NEIGHBOURS = 10
OF_THE_DATA = ("data_label_accuracy",)


class Tally:
    """Takes the sources of a run as they finish."""

    def __init__(self) -> None:
        self._members: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        self._groups: dict[tuple[str, str], Group] = {}
        self._certain: set[tuple[str, str]] = set()  # groups that no seed affects
        self._resampled: set[str] = set()

    def add(self, work: SourceJob) -> None:
        variant, seeded = (
            work.variant,
            {one.group for one in work.wanted if one.method.seeded},
        )
        members: dict[str, list[Result]] = defaultdict(list)
        for result in work.results:
            if result.status == "done":
                members[str(result.group)].append(result)
        for name, results in members.items():
            stability, moved = _agreement(work.job.store, results) if len(results) > 1 else (None, None)
            self._members[variant.case][name] += results
            self._groups[variant.case, name] = Group(
                case=variant.case,
                dataset=variant.dataset,
                variant=variant.values,
                name=name,
                method=results[0].method,
                swept=results[0].swept,
                maps=len(self._members[variant.case][name]),
                stability=stability,
                movement=moved,
            )
            if variant.replicate is not None:
                self._resampled.add(variant.case)
            elif name not in seeded and results[0].form != "landmarks":
                self._certain.add((variant.case, name))

    def groups(self) -> list[Group]:
        """None for a plain comparison, whose results say it all."""
        if len(self._members) < 2 and not any(one.maps > 1 or one.swept for one in self._groups.values()):
            return []
        for case, members in self._members.items():
            for name, results in members.items():
                times = [result.seconds for result in results if result.seconds is not None]
                self._groups[case, name].seconds = float(np.mean(times)) if times else None
            keys = dict.fromkeys(key for results in members.values() for key in results[0].scores)
            for score in (key for key in keys if key not in OF_THE_DATA):
                self._estimate(case, score)
        return [self._groups[case, name] for case, members in self._members.items() for name in members]

    def _estimate(self, case: str, score: str) -> None:
        by_seed = {
            name: {one.seed: value for one in results if (value := one.scores.get(score)) is not None}
            for name, results in self._members[case].items()
        }
        values = {name: np.array(list(own.values())) for name, own in by_seed.items() if own}
        # One map of a method that depends on its seed says nothing of its spread.
        tested = [name for name in values if len(values[name]) > 1 or (case, name) in self._certain]
        ranks = {}
        if len(tested) == len(values) > 1:
            paired = case in self._resampled and len({tuple(by_seed[name]) for name in tested}) == 1
            merits = [_sign(score) * values[name] for name in tested]
            ranks = dict(zip(tested, contest.tied_ranks(merits, paired), strict=True))
        for name, own in values.items():
            mean = float(own.mean())
            ends = list(interval(mean, own, limits=(-np.inf, np.inf))) if len(own) > 1 else None
            self._groups[case, name].scores[score] = Estimate(mean=mean, interval=ends, rank=ranks.get(name))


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
