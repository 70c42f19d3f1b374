"""Tuning with Optuna: the same number of trials for each method, and a winner to fit with fresh seeds."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from distributed import KilledWorker

from nearfar.errors import BadInput
from nearfar.flows.job import SourceJob
from nearfar.flows.planning.plan import make_plan
from nearfar.flows.record import results
from nearfar.flows.study.choices import Wanted, as_json
from nearfar.flows.study.model import Range, Tuning
from nearfar.flows.study.variants import is_generated
from nearfar.flows.sweeps import batches
from nearfar.flows.sweeps.ranges import Searched, within
from nearfar.storage.core.records import LOWER_IS_BETTER, Stage, Trial, Tuned

RANDOM_TRIALS = 5  # before the sampler learns; fixed, so that a larger budget repeats the first trials
FIRST_SEED = 2**31
DIGITS = 3  # of a suggested number


def tune(work: SourceJob) -> None:
    """Give each wanted map that has a search the parameters of its group's best trial."""
    tuning, groups = work.study.tuning, {one.group: one for one in work.wanted if one.search}
    if tuning is None or not groups:
        return
    _check_aim(work, tuning.aim)
    found = batches.side_by_side(work, lambda wanted: _search(work, wanted, tuning), list(groups.values()))
    winners = {tuned.group: params for tuned, params in found}
    work.tuned = [tuned for tuned, _ in found]
    work.want([replace(one, params=one.params | winners.get(one.group, {})) for one in work.wanted])


def _check_aim(work: SourceJob, aim: str) -> None:
    lacking = {
        "a generated source": aim.startswith("truth_") and not is_generated(work.source),
        "labels": aim == "label_accuracy" and work.bank.labels is None,
        "coordinates": aim == "procrustes" and not work.space.has_coordinates,
        "more items": (work.study.tuning.k or [1])[0] > work.space.items - 2,  # type: ignore[union-attr]
    }
    for what in filter(lacking.get, lacking):
        raise BadInput(f"{work.name} cannot be tuned for {aim}, which needs {what}.")


def _search(work: SourceJob, wanted: Wanted, tuning: Tuning) -> tuple[Tuned, dict[str, Any]]:
    seed = next(seed for seed in itertools.count(FIRST_SEED) if seed not in work.study.seeds)
    search, progress = within(wanted.search, work.space.items, work.study.dims), work.job.progress
    label, sign = f"{work.prefix}{wanted.group} tuning", -1 if tuning.aim in LOWER_IS_BETTER else 1
    tried: list[dict[str, Any]] = []
    trials: list[Trial] = []
    with progress.bar(label) as bar:
        bar.start(tuning.trials)

        def merit(params: dict[str, Any]) -> float | None:
            one = replace(wanted, params=wanted.params | params, seed=seed, picked="by name", again=False)
            tried.append(params)
            trials.append(trial := _trial(work, one, as_json(params), tuning.aim))
            bar.advance(1)
            return None if trial.value is None else sign * trial.value

        defaults = {key: field.default for key, field in wanted.method.params.model_fields.items()}
        best = optimise(merit, search, defaults, tuning.trials)
    if work.as_tasks:
        progress.finished(label, f"{len(trials)} trials")
    log = [key for key, values in search.items() if isinstance(values, Range) and values.log]
    tuned = Tuned(
        source=work.name, group=wanted.group, score=tuning.aim, seed=seed, trials=trials, best=best, log=log
    )
    # Without a winner the first trial is repeated, so that the result gives the reason.
    return tuned, tried[best or 0]


def _trial(work: SourceJob, wanted: Wanted, shown: dict[str, Any], aim: str) -> Trial:
    try:
        found = batches.outcome(work, make_plan(work.study, [wanted], work.space, work.executor.capacity))
    except KilledWorker as error:
        return Trial(params=shown, reason=results.explained(error))
    (result,) = found.results
    # The record names these keys, so that `gc` keeps them for a larger budget.
    work.stages += [stage for stage in found.stages if stage.stage.startswith("graph") and not stage.reused]
    work.stages += [
        Stage(stage=f"{wanted.group} trial", source=work.name, key=key, reused=result.reused, seconds=seconds)
        for key, seconds in ((result.embedding, result.seconds or 0), (result.assessment, 0))
        if key
    ]
    return Trial(params=shown, value=result.scores.get(aim), reason=result.reason)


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
