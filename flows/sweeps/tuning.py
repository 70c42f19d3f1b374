"""Tuning with Optuna: the same number of trials for each method, and a winner to fit with fresh seeds."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nearfar.dr_tasks.methods.parameters import shown
from nearfar.errors import BadInput
from nearfar.flows import pipeline
from nearfar.flows.context import Context
from nearfar.flows.planning.plan import Plan, plan_maps
from nearfar.flows.record import results
from nearfar.flows.references import Reference
from nearfar.flows.runtime.cluster import worker_died
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import Range, Tuning
from nearfar.flows.sweeps import batches
from nearfar.flows.sweeps.ranges import Searched, within
from nearfar.storage.core.records import LOWER_IS_BETTER, StageRecord, Trial, Tuned

RANDOM_TRIALS = 5  # before the sampler learns; fixed, so that a larger budget repeats the first trials
FIRST_SEED = 2**31
DIGITS = 3  # of a suggested number


def tune(context: Context, space: Reference, wanted: list[Wanted]) -> tuple[Reference, list[Wanted]]:
    """The space with its trials, and the maps, each with the parameters of its group's best trial."""
    groups, study = (
        {one.group: one for one in wanted if one.search},
        context.variant and context.variant.study,
    )
    if not (study and study.tuning and groups):
        return space, wanted
    plan = pipeline.open_plan(context, space)
    search = Tuner(context, space, plan, study.tuning, study.seeds)
    search.check_aim()
    found = batches.side_by_side(context, search.best, list(groups.values()))
    winners = {tuned.group: params for tuned, params, _ in found}
    stages = space.stages + tuple(stage for _, _, own in found for stage in own)
    return (
        replace(space, tuned=tuple(tuned for tuned, _, _ in found), stages=stages),
        [replace(one, params=one.params | winners.get(one.group, {})) for one in wanted],
    )


@dataclass(frozen=True)
class Tuner:
    context: Context
    space: Reference
    plan: Plan
    tuning: Tuning
    seeds: list[int]  # of the final fits, which no trial uses

    def check_aim(self) -> None:
        aim, space = self.tuning.aim, self.plan.space
        lacking = {
            "a generated source": aim.startswith("truth_") and not self.space.source.is_generated,
            "labels": aim == "label_accuracy" and not self.plan.bank.has_labels,
            "coordinates": aim == "procrustes" and not space.has_coordinates,
            "more items": (self.tuning.k or [1])[0] > space.items - 2,
        }
        for what in filter(lacking.get, lacking):
            raise BadInput(f"{self.space.source.name} cannot be tuned for {aim}, which needs {what}.")

    def best(self, wanted: Wanted) -> tuple[Tuned, dict[str, Any], list[StageRecord]]:
        """The trials, the winner's parameters, and the keys that `gc` must keep for a larger budget."""
        seed = next(seed for seed in itertools.count(FIRST_SEED) if seed not in self.seeds)
        search, aim = within(wanted.search, self.space.items, wanted.dims), self.tuning.aim
        began, label = time.perf_counter(), f"{wanted.group} tuning"
        tried, trials, stages = list[dict[str, Any]](), list[Trial](), list[StageRecord]()
        with self.context.bar(label) as executor:

            def merit(params: dict[str, Any]) -> float | None:
                one = replace(wanted, params=wanted.params | params, seed=seed, picked="by name", again=False)
                tried.append(params)
                trials.append(trial := self._trial(one, shown(params), stages))
                executor.progress(len(trials), self.tuning.trials)
                return (
                    None if trial.value is None else -trial.value if aim in LOWER_IS_BETTER else trial.value
                )

            defaults = {key: field.default for key, field in wanted.method.params.model_fields.items()}
            best = optimise(merit, search, defaults, self.tuning.trials)
        self.context.finished(label, all(stage.reused for stage in stages), began)
        log = [key for key, values in search.items() if isinstance(values, Range) and values.log]
        name = str(self.space.source.name)
        tuned = Tuned(
            source=name, group=wanted.group, score=aim, seed=seed, trials=trials, best=best, log=log
        )
        # Without a winner the first trial is repeated, so that the result gives the reason.
        return tuned, tried[best or 0], stages

    def _trial(self, wanted: Wanted, params: dict[str, Any], stages: list[StageRecord]) -> Trial:
        maps, _ = plan_maps([wanted], self.plan.space, self.plan.capacity)
        try:
            (found,) = batches.one_batch(self.context, self.space, maps, only_scores=True)
        except Exception as error:
            if not worker_died(error):
                raise
            return Trial(params=params, reason=results.explained(error))
        trial = {"stage": f"{wanted.group} trial", "map": None}
        stages += [one.model_copy(update=trial) if one.map else one for one in found.stages[2:]]
        return Trial(params=params, value=found.scores.get(self.tuning.aim), reason=found.result.reason)


def optimise(
    merit: Callable[[dict[str, Any]], float | None], search: Searched, defaults: dict[str, Any], trials: int
) -> int | None:
    """The number of the best trial. The first takes the defaults, where the search holds them."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    # Optuna sees a choice as its place in the list, so that it may be of any type.
    first: dict[str, Any] = {}
    for key, values in search.items():
        default: Any = defaults.get(key)
        if isinstance(values, list) and default in values:
            first[key] = values.index(default)
        elif (
            isinstance(values, Range)
            and type(default) in (int, float)
            and values.low <= default <= values.high
        ):
            first[key] = default
    study.enqueue_trial(first)
    merits = []
    for _ in range(trials):
        trial = study.ask()
        merits.append(value := merit({key: _suggested(trial, key, values) for key, values in search.items()}))
        study.tell(trial, -float("inf") if value is None else value)  # so that the sampler keeps away
    scored = {at: value for at, value in enumerate(merits) if value is not None}
    return max(scored, key=scored.__getitem__, default=None)


def _suggested(trial: Any, key: str, values: Range | list[Any]) -> Any:
    if isinstance(values, list):
        return values[trial.suggest_categorical(key, list(range(len(values))))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    exact = trial.suggest_float(key, values.low, values.high, log=values.log)
    rounded = float(f"{exact:.{DIGITS}g}")
    return rounded if values.low <= rounded <= values.high else exact
