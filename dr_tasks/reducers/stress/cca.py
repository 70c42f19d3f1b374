"""Curvilinear component analysis: minimise sum w (delta - d)² H(lambda - d), with lambda shrinking.

Only pairs that are close in the map count, so the map may tear. The paper's rule holds the step H
fixed when it differentiates. That gives the true gradient of the continuous loss
(delta - min(d, lambda))², which L-BFGS can follow. Demartines and Hérault (1997), "Curvilinear
component analysis"; with graph distances, Lee, Lendasse and Verleysen (2004).
"""

from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import Held
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape, at_most
from nearfar.dr_tasks.numerics.optimiser import minimise, unit_start
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.numerics.vector_math import f32, formula, named_kernel
from nearfar.dr_tasks.reducers.placement import descend_alone
from nearfar.dr_tasks.reducers.spectral import geodesic
from nearfar.dr_tasks.reducers.stress.pairs import (
    TOUCHING,
    UNWEIGHTED,
    Strip,
    as_axes,
    pair_loop,
    strips,
    sum_alone,
    sum_pairs,
)
from nearfar.dr_tasks.reducers.stress.stress import (
    EXACT_UP_TO,
    hold_distances,
    in_units,
    strip_memory,
)

FIRST_RADIUS = 2.0
STEPS_IN_STAGE = 20
BLENDED = 8  # nearest items, from which a new one starts
REACH = 1.0  # how many lambdas it may move from there


class CcaParams(Params):
    radius: float = Field(0.3, gt=0, description="The last lambda, as a share of the root-mean-square delta")
    stages: int = Field(24, ge=1, description="How many values lambda takes on its way down")
    geodesic: bool = Field(False, description="Keep shortest paths in the neighbour graph")
    k: int = Field(10, ge=1, description="Neighbours in that graph")


@formula
def _loss_term(squared: f32, delta: f32, radius: f32) -> tuple[f32, f32]:
    d = np.sqrt(squared + TOUCHING)
    inside = f32(1) if d < radius else f32(0)
    return inside * (delta - d) * (delta - d), inside * (d - delta) / d


@formula
def _continuous_term(squared: f32, delta: f32, radius: f32) -> tuple[f32, f32]:
    """Less (delta - lambda)², a constant that would drown the changes in float32."""
    d = min(np.sqrt(squared + TOUCHING), radius)
    return (radius - d) * (f32(2) * delta - d - radius), _loss_term(squared, delta, radius)[1]


@named_kernel
def _losses(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_loss_term, targets, weights, points, axes, first, parameter)


@named_kernel
def _continuous(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_continuous_term, targets, weights, points, axes, first, parameter)


def fit(problem: Problem[CcaParams]) -> Fit:
    space, params, executor = problem.space, problem.params, problem.executor
    y, unit = unit_start(problem.start.coordinates, problem.seed)
    model, warnings = dict[str, np.ndarray](), tuple[str, ...]()
    if params.geodesic:
        links, warnings = geodesic.joined_links(space, problem.graph, executor)
        held, model = executor.hold(_paths, strips(space.items), links, unit), geodesic.links_to_model(links)
    else:
        held = hold_distances(space, unit, executor)
    radii = _typical(held) * np.geomspace(params.radius, max(FIRST_RADIUS, params.radius), params.stages)
    history = []
    for radius in radii[::-1]:
        y, _ = minimise(partial(sum_pairs, held, _continuous, parameter=radius), y, STEPS_IN_STAGE)
        history.append(unit**2 * sum_pairs(held, _losses, y, radius)[0])
    last = float(unit * radii[0])
    return Fit(
        unit * y,
        history[-1],
        np.array(history),
        model | {"lambda": np.array([last])},
        {"lambda": last},
        warnings,
    )


def _paths(rows: slice, links: Any, unit: float) -> Strip:
    return Strip(rows, in_units(geodesic.paths_from(rows, links)[:, : rows.stop], unit), UNWEIGHTED)


def _typical(held: Held) -> float:
    """The root-mean-square delta."""
    squares, weights = np.sum(held.map(_moments), axis=0)
    return float(np.sqrt(squares / weights))


def _moments(strip: Strip) -> tuple[float, float]:
    weights = np.tri(len(strip.targets), strip.rows.stop, strip.rows.start - 1, f32)
    if len(strip.weights):
        weights *= strip.weights
    return float((weights * strip.targets**2).sum(dtype=np.float64)), float(weights.sum(dtype=np.float64))


def place(fitted: Fitted[CcaParams], rows: Any) -> np.ndarray:
    distances, model = fitted.space.distances_from(rows), fitted.fit.model
    if fitted.params.geodesic:
        distances = geodesic.paths_from_new(distances, fitted.params.k, geodesic.links_from_model(model))
    unit = model["lambda"][0]
    indices, found = nearest(distances, min(BLENDED, distances.shape[1]))
    points = _blend(fitted.fit.coordinates[indices] / unit, found / unit)
    # An item that is beyond lambda from all others is only pushed away, and would stray into empty space.
    if (held := found[:, 0] < unit).any():
        targets, axes = in_units(distances[held], unit), as_axes(fitted.fit.coordinates / unit)
        own_loss = partial(sum_alone, _continuous, targets, axes=axes, parameter=1.0)
        points[held] = descend_alone(own_loss, points[held], 0.02, reach=REACH)
    return unit * points


def _blend(around: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """A mean of the nearest items' places, in which those that the map tore from the first hardly count."""
    offsets, deltas = around - around[:, :1], np.maximum(deltas, 1e-9)
    weights = (deltas[:, :1] / deltas) ** 8 / np.maximum((offsets**2).sum(axis=2) / deltas**2, 1)
    return around[:, 0] + np.einsum("ik,ikd->id", weights / weights.sum(axis=1, keepdims=True), offsets)


def resolve(params: CcaParams, shape: Shape) -> tuple[CcaParams, list[str]]:
    return at_most(params, "k", shape.items - 1, shape) if params.geodesic else (params, [])


EXACT: Form[CcaParams] = Form(
    "exact",
    fit,
    place,
    strip_memory,
    needs=("distances", "start"),
    neighbours=lambda params: params.k if params.geodesic else 0,
    up_to=EXACT_UP_TO,
    blocked=True,
)

CCA = Method(
    "cca",
    "Curvilinear component analysis: keeps the distances that are short in the map, and may tear",
    CcaParams,
    (EXACT,),
    resolve,
    version=3,
)
