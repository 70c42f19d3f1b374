"""Embeddings as artifacts: their keys, their fit on the cluster, and their way back into memory."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.fitting import fit_landmarks, fit_map, place_rest
from nearfar.dr_tasks.methods.method import Fit
from nearfar.dr_tasks.methods.recipe import Recipe
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused
from nearfar.flows.planning.plan import Fitting, Plan
from nearfar.flows.planning.timing import fit_seconds
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.graph import open_graph
from nearfar.flows.stages.stage import MAP, Cost, Inputs, NotStored, Stage, Step, graph_step, map_step
from nearfar.flows.study.choices import STORED
from nearfar.notes import as_note, notes_json
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.runs import all_runs
from nearfar.storage.core.store import make_ref

FIT = "fit"  # the step of a map that is then aligned to its predecessor


@dataclass(frozen=True)
class Options:
    fitting: Fitting
    polishes: str | None = None  # the name or the key of the map that takes the place of the start
    again: bool = False


def _steps(plan: Plan) -> Iterator[Step]:
    fits = [(one, fitting) for one, fitting in plan.fitted if not (one.previous and one.previous.kept)]
    for start in [one.start for one, _ in fits if one.start][:1]:
        yield Step("start", Options(start), _needs(start))
    for one, fitting in fits:
        wanted, needs = one.wanted, _needs(fitting)
        if one.start:
            needs["start"] = "start"
        elif wanted.polishes and not wanted.polishes.startswith(STORED):
            needs["start"] = map_step(wanted.polishes)
        yield Step(
            FIT if one.previous else MAP, Options(fitting, wanted.polishes, wanted.again), needs, wanted.name
        )


def _needs(fitting: Fitting) -> dict[str, str]:
    needs = {"graph": graph_step(fitting.width)} if fitting.width else {}
    return needs | ({"distances": "distances"} if "distances" in fitting.recipe.needs else {})


def _start(inputs: Inputs) -> Artifact | None:
    """The shared start, or the map to polish."""
    name, dims = inputs.options.polishes, inputs.options.fitting.recipe.dims
    if name is None:
        return inputs.get("start")
    if name.startswith(STORED):
        results = (result for record in all_runs(inputs.store) for result in record.results)
        if not any((result.embedding, result.space) == (name, inputs.stored.ref) for result in results):
            raise Refused(f"No run in this store has {name} as a map of this data, prepared in this way.")
        found = inputs.store.find(name)
    else:
        found = None if inputs.needs["start"].error else inputs["start"]
    if found is None:
        raise Refused(f"There is no map {name} to polish.")
    if found.attrs["recipe"]["dims"] != dims:
        raise Refused(
            f"The map to polish, {name}, has {found.attrs['recipe']['dims']} dimensions, not {dims}."
        )
    return found


def _key(inputs: Inputs) -> str:
    """Inputs count by their content. A fit made `again` gets a new key, which later runs then use."""
    contents = [artifact and artifact.content for artifact in (inputs.get("graph"), _start(inputs))]
    ref = make_ref("embeddings", [inputs.stored.ref, inputs.options.fitting.recipe.identity(), contents])
    if inputs.options.again and inputs.store.files.read_only:
        raise NotStored
    return inputs.store.renew(ref) if inputs.options.again else inputs.store.current(ref)


def _build(draft: Draft, inputs: Inputs, executor: DaskExecutor) -> dict:
    recipe, space = inputs.options.fitting.recipe, inputs.space
    if recipe.landmarks:
        fit, seconds = executor.whole(_timed_landmarks, recipe, space)
        began = time.perf_counter()
        fit = place_rest(recipe, space, fit, executor)
        return write_fit(draft, fit, recipe.identity(), seconds + time.perf_counter() - began)
    given = draft, space, recipe, inputs.get("graph"), _start(inputs)
    if inputs.options.fitting.blocked:
        return _fit_and_write(*given, executor)[0]
    attrs, receipt = executor.whole(_fit_and_write, *given)
    draft.add(receipt)
    return attrs


def _timed_landmarks(recipe: Recipe, space: Space, executor: Executor) -> tuple[Fit, float]:
    began = time.perf_counter()
    return fit_landmarks(recipe, space, executor), time.perf_counter() - began


def _fit_and_write(
    draft: Draft,
    space: Space,
    recipe: Recipe,
    graph: Artifact | None,
    start: Artifact | None,
    executor: Executor,
) -> tuple[dict, dict[str, str]]:
    began = time.perf_counter()
    neighbours = open_graph(graph, recipe.neighbours) if graph else None
    if neighbours and recipe.form_name != "tiled":  # a tiled fit reads it by shards
        neighbours = neighbours.loaded()
    fit = fit_map(recipe, space, executor, neighbours, read_fit(start) if start else None)
    return write_fit(draft, fit, recipe.identity(), time.perf_counter() - began), draft.listing


def write_fit(draft: Draft, fit: Fit, recipe: dict[str, Any], seconds: float | None) -> dict:
    draft.write("coordinates", fit.coordinates, ("item", "dimension"))
    draft.write("history", np.asarray(fit.history, np.float64), ("step",))
    for name, values in fit.model.items():
        draft.write(f"model/{name}", values)
    loss = float(fit.loss) if fit.loss is not None and np.isfinite(fit.loss) else None
    return {
        "recipe": recipe,
        "loss": loss,
        "facts": dict(fit.facts),
        "warnings": notes_json(fit.warnings),
        "seconds": seconds,
    }


def read_fit(stored: Artifact) -> Fit:
    return Fit(
        coordinates=stored.read("coordinates"),
        loss=stored.attrs["loss"],
        history=stored.read("history"),
        model={name: stored.read(f"model/{name}") for name in stored.names("model")},
        facts=stored.attrs["facts"],
        warnings=tuple(map(as_note, stored.attrs["warnings"])),
    )


def _cost(plan: Plan, step: Step) -> Cost:
    fitting, recipe = step.options.fitting, step.options.fitting.recipe
    form = f"{recipe.landmarks} landmarks" if recipe.landmarks else recipe.form_name
    detail = " ".join([f"{form}, over all workers" if fitting.blocked else form, *recipe.warnings])
    return Cost(detail, fitting.memory, 8 * plan.space.items * recipe.dims, fit_seconds(recipe, plan.space))


STAGE = Stage("fit", _steps, _key, _cost, _build, essential=False)
