"""The plan of one space: each map's recipe, whether it fits in memory, and what the maps share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from dask.utils import format_bytes

from nearfar.dr_tasks.methods.fitting import shape_of, start_recipe
from nearfar.dr_tasks.methods.method import Fit, Shape
from nearfar.dr_tasks.methods.recipe import Recipe, make_recipe
from nearfar.dr_tasks.neighbours.graph import width_for
from nearfar.dr_tasks.neighbours.search import is_exact
from nearfar.dr_tasks.quality.assessment import Sampling
from nearfar.dr_tasks.spaces import profile
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.history import Previous
from nearfar.flows.study.choices import Wanted
from nearfar.notes import Note
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.spaces import StoredSpace

BLOCKED_FROM = 20_000  # items; from here on, a step of a blocked fit outweighs its messages
DISTANCES_UP_TO = 10_000  # items, for which a comparison stores them


@dataclass(frozen=True)
class Fitting:
    recipe: Recipe
    memory: int
    blocked: bool  # its loop runs on the driver, over all workers
    width: int | None  # of its graph


@dataclass(frozen=True)
class Planned:
    """A wanted map, with its fitting or the reason why it has none."""

    wanted: Wanted
    fitting: Fitting | None
    start: Fitting | None = None
    previous: Previous | None = None
    status: Literal["refused", "skipped"] | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Plan:
    """What is asked of a space. Each stage reads its steps from this."""

    bank: Bank
    stored: StoredSpace
    space: Space
    capacity: Capacity
    maps: tuple[Planned, ...] = ()  # to fit
    given: Mapping[str, Fit] = field(default_factory=dict)  # maps that were made elsewhere
    made: Mapping[str, Artifact] = field(default_factory=dict)  # maps that an earlier task stored
    neighbours: tuple[int, ...] = ()  # widths of graphs, besides those of the fits
    all_pairs: bool = False  # store the distances at any size
    exact: bool = False
    search: str = "auto"  # how graphs are searched
    brief: bool = False  # a large study, in which a stage may leave out what can be computed on demand
    earlier: SourceRecord | None = None  # this source in the previous run of a named study
    reread: Callable[..., tuple[Bank, bool]] | None = None  # `make_bank` for this source
    notes: tuple[str, ...] = ()

    @property
    def fitted(self) -> list[tuple[Planned, Fitting]]:
        return [(one, one.fitting) for one in self.maps if one.fitting]

    @property
    def names(self) -> list[str]:
        return [*(one.wanted.name for one, _ in self.fitted), *self.given, *self.made]

    @property
    def widths(self) -> list[int]:
        """Of the graphs, narrowest first."""
        asked = [*self.neighbours, *(one.width for _, one in self.fitted if one.width)]
        return widths_for(self.space, asked, self.search)

    @property
    def stores_distances(self) -> bool:
        return self.all_pairs or (self.space.items <= DISTANCES_UP_TO and self.space.metric != "precomputed")

    @property
    def sampling(self) -> Sampling:
        return Sampling.of(self.space.items, exact=self.exact, metric=self.space.metric)

    @property
    def pair_seconds(self) -> float:
        """An estimate of one distance on one core, as part of a matrix product."""
        return 4e-11 * min(self.space.features or 0, 20_000)


def widths_for(space: Space, asked: Iterable[int], search: str) -> list[int]:
    """The graphs to store. The narrowest serves the profile."""
    widths = set(asked)
    if not widths or is_exact(space, search):  # an approximate graph costs too much to build one more
        widths.add(width_for(profile.K, space.items))
    return sorted(widths)


def plan_maps(wanted: Iterable[Wanted], space: Space, capacity: Capacity) -> tuple[list[Planned], list[str]]:
    """Each map's plan, and a note for each default method that is left out."""
    maps, notes = [], list[str]()
    for one in wanted:
        planned = _planned(one, shape_of(space, one.dims), capacity)
        if one.picked == "by default":
            if one.method.name == ("cmds" if space.has_coordinates else "pca"):
                continue
            if planned.fitting is None or (planned.fitting.recipe.landmarks and one.method.name != "cmds"):
                slow = f"Its exact form is slow at this size; -m {one.method.name} uses landmarks."
                text = f"{one.name} was left out of the default methods. {planned.reason or slow}"
                notes.append(Note("default-left-out", text, method=one.name))
                continue
        maps.append(planned)
    return maps, notes


def _planned(wanted: Wanted, shape: Shape, capacity: Capacity) -> Planned:
    try:
        recipe = make_recipe(wanted.method, wanted.params, shape, wanted.seed)
        needs_start = "start" in recipe.needs and not wanted.polishes
        start = _fitting(start_recipe(shape), shape, capacity) if needs_start else None
        return Planned(wanted, _fitting(recipe, shape, capacity), start)
    except Refused as refusal:
        return Planned(wanted, None, status=wanted.if_refused, reason=str(refusal))


def _fitting(recipe: Recipe, shape: Shape, capacity: Capacity) -> Fitting:
    memory, spreads = recipe.memory(shape), recipe.form.blocked and not recipe.landmarks
    blocked = spreads and (
        memory > capacity.task_bytes
        or ((capacity.workers > 1 or capacity.may_grow) and shape.items > BLOCKED_FROM)
    )
    share = memory // capacity.workers if blocked else memory
    if tiled := recipe.form_name == "tiled":  # its memory is that of one tile, which takes a block's place
        blocked, share = shape.items > BLOCKED_FROM, capacity.cores * max(memory - capacity.block_bytes, 0)
    if share > capacity.task_bytes:
        name, advice = recipe.method.name, []
        smaller = replace(
            recipe, form=recipe.method.forms[0], landmarks=(recipe.landmarks or shape.items) // 2
        )
        while smaller.landmarks and smaller.memory(shape) > capacity.task_bytes:
            smaller = replace(smaller, landmarks=smaller.landmarks * 3 // 4)
        if (fewer := min(smaller.landmarks or 0, recipe.method.landmarks)) >= 100:
            advice.append(f"fit on landmarks with -m {name}:landmarks={fewer}")
        if spreads and not tiled:
            advice.append("add workers")
        raise Refused(too_large(f"{name} in its {recipe.form_name} form", share, capacity, advice))
    return Fitting(
        recipe, memory, blocked, width_for(recipe.neighbours, shape.items) if recipe.neighbours else None
    )


def too_large(what: str, memory: int, capacity: Capacity, advice: Iterable[str]) -> str:
    enough = -(-capacity.memory_for(memory) // 10**8) / 10
    options = [*advice, f"give each worker more (--memory {enough:g}GB, perhaps with fewer --workers)"]
    return (
        f"{what} needs about {format_bytes(memory)}, and a worker of {format_bytes(capacity.memory)} has "
        f"{format_bytes(capacity.task_bytes)} for it. You can {', '.join(options)}, or take a --sample."
    )
