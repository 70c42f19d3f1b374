"""The record that describes a method. Validation, the plan and the command line all derive from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.user_code import UserCode
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused
from nearfar.notes import Note

PLACED_BY = 5  # nearest fitted items


class Params(BaseModel):
    """A method's parameters: JSON values, each with a default and a description."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


P = TypeVar("P", bound=Params)

# rows: coordinates in the data space. distances: all pairs, stored beforehand when they are few.
# start: the `pca` map, or `cmds` without coordinates. A form asks for the graph by `neighbours`.
Need = Literal["rows", "distances", "start"]


@dataclass(frozen=True)
class Shape:
    """What the plan knows before any fit."""

    items: int
    features: int | None  # None without coordinates
    dims: int
    sparse: bool = False
    graph_only: bool = False  # as `Space.graph_only`


@dataclass(frozen=True)
class Fit:
    coordinates: np.ndarray  # float64, (items, dims)
    loss: float | None = None  # the method's own loss, at these coordinates
    history: np.ndarray = field(default_factory=lambda: np.empty(0))  # the loss along the way
    model: Mapping[str, np.ndarray] = field(default_factory=dict)  # what placing and the report need
    facts: Mapping[str, Any] = field(default_factory=dict)  # JSON: diagnostics and automatic choices
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Problem(Generic[P]):
    """What a fit is given. It has the graph, cut to its own k, and the start only if it asked."""

    space: Space
    params: P
    dims: int
    seed: int
    executor: Executor
    _graph: Graph | None = None
    _start: Fit | None = None

    @property
    def graph(self) -> Graph:
        assert self._graph is not None, "the form asked for no neighbours"
        return self._graph

    @property
    def start(self) -> Fit:
        assert self._start is not None, "the form asked for no start"
        return self._start


@dataclass(frozen=True)
class Fitted(Generic[P]):
    """A finished map, on which new items are placed."""

    space: Space
    params: P
    fit: Fit


def place_among_neighbours(fitted: Fitted, rows: Any) -> np.ndarray:
    """The median of the nearest fitted items' places. It stays inside a cluster, where a mean would not."""
    closest, _ = nearest(fitted.space.distances_from(rows), min(PLACED_BY, fitted.space.items))
    return np.median(fitted.fit.coordinates[closest], axis=1)


def two_copies(shape: Shape, params: Params) -> int:
    """The bytes of the rows as float64, and of one copy of them."""
    return 16 * shape.items * (1 if shape.sparse else shape.features or 0)


@dataclass(frozen=True)
class Form(Generic[P]):
    """One way to compute a method. Only a form that approximates nothing is called `exact`."""

    name: str
    fit: Callable[[Problem[P]], Fit]
    # A block function: coordinates for a block of new rows, each independent of the others.
    place: Callable[[Fitted[P], Any], np.ndarray] = place_among_neighbours
    # Peak bytes of a fit in one process, without the working memory of its blocks.
    memory: Callable[[Shape, P], int] = two_copies
    needs: tuple[Need, ...] = ()
    neighbours: Callable[[P], int] | None = None
    # The plan chooses this form up to so many items.
    up_to: int | None = None
    # All that is large goes through the executor, so the loop can run on the driver of a cluster.
    blocked: bool = False
    # Distributions whose version decides the result.
    libraries: tuple[str, ...] = ()
    max_dims: int | None = None  # where it is below the method's
    # From so many items with coordinates on, the plan chooses this form before the others.
    first_from: int | None = None


@dataclass(frozen=True)
class Method(Generic[P]):
    name: str
    summary: str
    params: type[P]
    # In order of preference. Past the last one's `up_to`, the first is fitted on landmarks and
    # places the other items.
    forms: tuple[Form[P], ...]
    # Fits the parameters to the data's size, with a note for each change; or raises `Refused`.
    resolve: Callable[[P, Shape], tuple[P, list[str]]] = lambda params, shape: (params, [])
    max_dims: int | None = None
    seeded: bool = True  # False when the seed does not affect the map
    polishes: bool = False  # its parameter `polish` gives a map, which becomes the start
    landmarks: int = 3000  # how many, by default
    # What the fit sees where a wide gap parts far values from the rest (spaces/survey.py): the gap
    # narrowed; the same, with the far items then moved out to their true distance; or the values as they are.
    far_values: Literal["narrowed", "restored", "kept"] = "narrowed"
    version: int | str = 1  # raised whenever the same input would give another map
    # Distributions that nearfar does not install. Their versions are part of the key.
    requires: tuple[str, ...] = ()
    # Set by the registry for a user's method: its code, and the name by which it can be loaded again.
    code: UserCode | None = None
    path: str | None = None


def at_most(params: P, name: str, bound: float, shape: Shape) -> tuple[P, list[str]]:
    """Lower a default that is too large for the data; refuse such a value from the user."""
    value = getattr(params, name)
    if value <= bound:
        return params, []
    if name in params.model_fields_set:
        raise Refused(f"{name}={value:g} is too large for {shape.items} items: at most {bound:g}.")
    sentence = f"{name} lowered from {value:g} to {bound:g} for {shape.items} items."
    note = Note("lowered", sentence, name=name, default=value, value=bound, items=shape.items)
    return params.model_copy(update={name: bound}), [note]
