"""Maps and scores of arrays, in the caller's process."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of
from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.methods.recipe import make_recipe, parse_params
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.quality.assessment import Assessment, Sampling, assess_maps, check_map
from nearfar.dr_tasks.quality.labels import with_labels
from nearfar.dr_tasks.spaces.inputs import space_from


def embed(
    x: Any,
    method: str | Callable[..., Any] | Method,
    dims: int = 2,
    seed: int = 0,
    *,
    metric: str = "euclidean",
    weights: Any = None,
    **params: Any,
) -> np.ndarray:
    """A map of `x`, with one row for each item.

    `method` is a name from `nearfar methods`, or your own function or record; `params` are its parameters.
    With `metric="precomputed"`, `x` holds dissimilarities, and NaN marks a missing one. With
    `metric="neighbours"` it is a neighbour graph: a sparse matrix of distances. `weights`
    weighs pairs in the stress family. A default that was lowered is given as a warning, and so is a fit
    on landmarks that was not asked for.
    `embed(x, "rankfit", polish=y)` improves the map `y`.
    """
    record = find_method(method)
    parse_params(record, params)
    space, notes = space_from(x, metric, weights)
    recipe = make_recipe(record, params, shape_of(space, dims), seed)
    warn([*notes, *recipe.cautions])
    fit = fit_map(recipe, space, Threads())
    warn(fit.warnings)
    return fit.coordinates


def assess(
    x: Any,
    y: Any,
    *,
    metric: str = "euclidean",
    labels: Any = None,
    k: int | None = None,
    exact: bool = False,
) -> Assessment:
    """What the map `y` keeps of the data `x`.

    `k` is the neighbourhood of trustworthiness and continuity. Large data is sampled unless `exact`
    is set, and each sampled score has an entry in `intervals`.
    """
    space, notes = space_from(x, metric)
    warn(notes)
    sampling = Sampling.of(space.items, k, exact, space.metric)
    (found,) = assess_maps(space, [check_map(y, space.items)], Threads(), sampling)
    if labels is None:
        return found
    near = found.details["neighbours"], found.details["data_neighbours"]
    scores, intervals = with_labels(labels, space.items, found.queries, *near)
    return replace(found, scores=found.scores | scores, intervals=found.intervals | intervals)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
