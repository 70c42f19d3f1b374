"""The plan of one space: each map's recipe, the stages they share, and whether it all fits in memory."""

from dataclasses import dataclass, replace
from typing import Literal

from dask.utils import format_bytes

from nearfar.dr_tasks.methods.fitting import shape_of, start_recipe
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import Recipe, make_recipe
from nearfar.dr_tasks.neighbours import search as neighbours
from nearfar.dr_tasks.neighbours.graph import width_for
from nearfar.dr_tasks.quality.assessment import Sampling
from nearfar.dr_tasks.spaces import profile
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput, Refused
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.stages.distances import DISTANCES_UP_TO
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import Study

# From here on, a step of a blocked fit outweighs its messages.
BLOCKED_FROM = 20_000  # items


@dataclass(frozen=True)
class Fitting:
    recipe: Recipe
    memory: int
    blocked: bool  # its loop runs on the driver, over all workers
    width: int | None  # of its graph


@dataclass(frozen=True)
class Planned:
    wanted: Wanted
    fitting: Fitting | None
    status: Literal["refused", "skipped"] | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Plan:
    maps: list[Planned]
    start: Fitting | None
    widths: list[int]  # of the graphs; the first serves the profile
    stores_distances: bool
    sampling: Sampling
    notes: list[str]


def make_plan(study: Study, wanted: list[Wanted], space: Space, capacity: Capacity) -> Plan:
    shape, notes = shape_of(space, study.dims), []
    maps = []
    for one in wanted:
        planned = _planned(one, shape, capacity)
        if one.picked == "by default":
            if one.method.name == ("cmds" if space.has_coordinates else "pca"):
                continue
            if planned.fitting is None or (planned.fitting.recipe.landmarks and one.method.name != "cmds"):
                reason = (
                    planned.reason
                    or f"Its exact form is slow at this size; -m {one.method.name} uses landmarks."
                )
                notes.append(f"{one.name} was left out of the default methods. {reason}")
                continue
        maps.append(planned)
    fittings = [planned.fitting for planned in maps if planned.fitting]
    needs_start = any("start" in fitting.recipe.needs for fitting in fittings)
    widths = {fitting.width for fitting in fittings if fitting.width}
    if not widths or neighbours.is_exact(space):  # an approximate graph costs too much to build one more
        widths.add(width_for(profile.K, space.items))
    sampling = Sampling.of(space.items, exact=study.exact)
    _check_shared(space, max(widths), sampling, capacity, study.exact)
    return Plan(
        maps=maps,
        start=_fitting(start_recipe(shape), shape, capacity) if needs_start else None,
        widths=sorted(widths),
        stores_distances=space.items <= DISTANCES_UP_TO and space.metric != "precomputed",
        sampling=sampling,
        notes=notes + _sampling_notes(sampling, space.items),
    )


def _planned(wanted: Wanted, shape: Shape, capacity: Capacity) -> Planned:
    try:
        recipe = make_recipe(wanted.method, wanted.params, shape, wanted.seed)
        if "start" in recipe.needs:
            _fitting(start_recipe(shape), shape, capacity)
        return Planned(wanted, _fitting(recipe, shape, capacity))
    except Refused as refusal:
        return Planned(wanted, None, "refused" if wanted.picked == "by name" else "skipped", str(refusal))


def _fitting(recipe: Recipe, shape: Shape, capacity: Capacity) -> Fitting:
    memory, spreads = recipe.memory(shape), recipe.form.blocked and not recipe.landmarks
    blocked = spreads and (
        memory > capacity.task_bytes or (capacity.workers > 1 and shape.items > BLOCKED_FROM)
    )
    share = memory // capacity.workers if blocked else memory
    if share > capacity.task_bytes:
        name = recipe.method.name
        smaller = replace(
            recipe, form=recipe.method.forms[0], landmarks=(recipe.landmarks or shape.items) // 2
        )
        while smaller.landmarks and smaller.memory(shape) > capacity.task_bytes:
            smaller = replace(smaller, landmarks=smaller.landmarks * 3 // 4)
        fewer = min(smaller.landmarks or 0, recipe.method.landmarks)
        advice = [f"fit on landmarks with -m {name}:landmarks={fewer}"] * (fewer >= 100) + [
            "add workers"
        ] * spreads
        raise Refused(_too_large(f"{name} in its {recipe.form_name} form", share, capacity, advice))
    return Fitting(
        recipe, memory, blocked, width_for(recipe.neighbours, shape.items) if recipe.neighbours else None
    )


def _check_shared(space: Space, width: int, sampling: Sampling, capacity: Capacity, exact: bool) -> None:
    check_graph(space, width, capacity)
    if (memory := sampling.memory(space.items)) > capacity.task_bytes:
        advice = ["leave out --exact"] * exact
        raise BadInput(
            _too_large(f"The exact Spearman score of {space.items} items", memory, capacity, advice)
        )


def check_graph(space: Space, width: int, capacity: Capacity) -> None:
    if (memory := neighbours.task_memory(space, width)) > capacity.task_bytes:
        raise BadInput(_too_large("The neighbour graph", memory, capacity, []))


def _too_large(what: str, memory: int, capacity: Capacity, advice: list[str]) -> str:
    enough = -(-capacity.memory_for(memory) // 10**8) / 10
    options = [*advice, f"give each worker more (--memory {enough:g}GB, perhaps with fewer --workers)"]
    return (
        f"{what} needs about {format_bytes(memory)}, and a worker of {format_bytes(capacity.memory)} has "
        f"{format_bytes(capacity.task_bytes)} for it. You can {', '.join(options)}, or take a --sample."
    )


def _sampling_notes(sampling: Sampling, items: int) -> list[str]:
    if sampling.queries:
        return [
            f"Scores are estimated from {sampling.queries} query items, each ranked against all {items}, "
            "and come with 95% intervals. --exact uses every item."
        ]
    return ["Spearman is estimated from a sample of pairs, with a 95% interval."] * (
        not sampling.exact_spearman
    )
