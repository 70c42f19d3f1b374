"""Principal curves and surfaces (Hastie and Stuetzle, 1989).

Two steps alternate: project every item on the surface, then smooth the items against their places
on it. The smoother is a penalised cubic spline (Eilers and Marx, 1996), stiff at first. The loss is
the mean squared distance from an item to its projection.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import linalg, optimize
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import BSpline

from nearfar.dr_tasks.executor import row_blocks, single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.numerics.vectors import Centred, in_memory, in_memory_bytes, metric_warnings
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.spectral import geodesic, isomap, kernel_map
from nearfar.errors import Refused
from nearfar.notes import Note

# By dims: splines along each axis, points of the search grid along each, and the default `df`.
SPLINES = {1: 60, 2: 14, 3: 7}
GRID = {1: 400, 2: 40, 3: 13}
DF = {1: 20, 2: 60, 3: 100}
SETTLED = 1e-3  # the change of the loss in a round
MARGIN = 0.02  # the surface reaches this far past the last item, so that it can grow


class CurveParams(GraphParams):
    k: int = Field(10, ge=1, description="Neighbours of each item, for the Isomap start; 6 for a curve")
    df: float | None = Field(
        None, ge=2, description="The smoother's degrees of freedom; by default 20, 60 or 100, by dims"
    )
    iterations: int = Field(24, ge=1, description="Rounds of smoothing and projection, at most")
    start: Literal["both", "pca", "isomap"] = Field("both", description="With both, the likelier fit is kept")


def _resolve(params: CurveParams, shape: Shape) -> tuple[CurveParams, list[str]]:
    if shape.dims == 1 and "k" not in params.model_fields_set:
        # The end of a curve has neighbours on one side only, so 10 of them reach across to other turns.
        params = params.model_copy(update={"k": min(6, shape.items - 1)})
    params, notes = neighbourhoods.resolve(params, shape)
    most = min(shape.items, SPLINES[shape.dims] ** shape.dims) - 1
    if params.df is not None:
        if params.df > most:
            raise Refused(
                f"df={params.df:g} is too large for {shape.items} items in {shape.dims}-D: at most {most}."
            )
        return params, notes
    df = min(DF[shape.dims], max(shape.items // 3, shape.dims + 1))
    if df < DF[shape.dims]:
        sentence = f"df lowered from {DF[shape.dims]} to {df} for {shape.items} items."
        notes.append(
            Note("lowered", sentence, name="df", default=DF[shape.dims], value=df, items=shape.items)
        )
    return params.model_copy(update={"df": float(df)}), notes


def _basis(places: np.ndarray, along: int | None = None) -> np.ndarray:
    """(places, splines) for places in the unit cube: the splines' values, or their slopes along an axis."""
    count = SPLINES[places.shape[1]]
    splines = BSpline(np.arange(-3, count + 1) / (count - 3), np.eye(count), 3)
    factors = [splines(column, nu=int(axis == along)) for axis, column in enumerate(places.T)]
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), factors)


def _bending(lengths: np.ndarray) -> np.ndarray:
    """The thin-plate penalty on the control points of a surface with sides of these lengths."""
    dims, lengths = len(lengths), np.maximum(lengths / (lengths.max() or 1), 0.05)
    identity, penalty = np.eye(SPLINES[dims]), 0.0
    for a, b in np.ndindex(dims, dims):
        differences = [np.diff(identity, (axis == a) + (axis == b), axis=0) for axis in range(dims)]
        penalty = penalty + reduce(np.kron, [d.T @ d for d in differences]) / (lengths[a] * lengths[b]) ** 2
    return np.asarray(penalty)


def _smoothed(centred: Centred, places: np.ndarray, lengths: np.ndarray, df: float) -> np.ndarray:
    """Control points, (splines, features), under the penalty that leaves `df` degrees of freedom."""
    basis, bending = _basis(places), _bending(lengths)
    normal = basis.T @ basis
    bending *= np.trace(normal) / np.trace(bending)
    ridge = 1e-10 * np.trace(normal) / len(normal) * np.eye(len(normal))
    shares, modes = linalg.eigh(normal, normal + bending + ridge)
    shares = shares.clip(0, 1)

    def gains(log_weight: float) -> np.ndarray:
        return 1 / (shares + np.exp(log_weight) * (1 - shares))

    best = optimize.minimize_scalar(lambda w: abs(shares @ gains(w) - df), bounds=(-10, 14), method="bounded")
    return (modes * gains(best.x)) @ modes.T @ centred.combined(basis.T)


@dataclass(frozen=True)
class _Surface:
    """A spline surface, sampled on a grid with its tangents. All is in terms of the splines' weights."""

    controls: np.ndarray  # (splines, features)
    gram: np.ndarray  # (splines, splines): dot products of the control points
    grid: np.ndarray  # (nodes, dims)
    values: np.ndarray  # (nodes, splines)
    slopes: np.ndarray  # (nodes, dims, splines)
    metric: np.ndarray  # (nodes, dims, dims): dot products of the tangents


def _surface(controls: np.ndarray, dims: int) -> _Surface:
    grid = np.indices([GRID[dims]] * dims).reshape(dims, -1).T / (GRID[dims] - 1)
    slopes, gram = np.stack([_basis(grid, axis) for axis in range(dims)], axis=1), controls @ controls.T
    metric = np.tensordot(slopes, gram, 1) @ slopes.transpose(0, 2, 1)
    return _Surface(controls, gram, grid, _basis(grid), slopes, metric)


def _projected(centred: Centred, surface: _Surface) -> tuple[np.ndarray, np.ndarray]:
    """Each item's place in the unit cube, and its squared distance from the surface there.

    The place is the nearest grid node, then a step in the tangent plane.
    """
    dots, node_dots = centred.times(surface.controls.T), surface.values @ surface.gram
    halves = np.einsum("ns,ns->n", node_dots, surface.values) / 2
    parts = row_blocks(len(dots), 256)
    nodes = np.concatenate([(dots[part] @ surface.values.T - halves).argmax(axis=1) for part in parts])
    pulls = np.einsum("ids,is->id", surface.slopes[nodes], dots - node_dots[nodes])
    steps = np.einsum("ide,ie->id", np.linalg.pinv(surface.metric, 1e-9, hermitian=True)[nodes], pulls)
    cell = 1 / (GRID[steps.shape[1]] - 1)
    places = (surface.grid[nodes] + steps.clip(-cell, cell)).clip(0, 1)
    basis = _basis(places)
    return places, (centred.squares() + np.einsum("is,is->i", basis @ surface.gram - 2 * dots, basis)).clip(0)


def _arc_lengths(surface: _Surface, places: np.ndarray) -> np.ndarray:
    """(dims, grid points): the length along each axis so far, averaged over where the items are."""
    dims = places.shape[1]
    speeds = np.sqrt(np.diagonal(surface.metric, axis1=1, axis2=2).clip(0)).T.reshape(
        dims, *[GRID[dims]] * dims
    )
    weights = np.histogramdd(places, GRID[dims], [(0, 1)] * dims)[0] + 1e-3
    others = [tuple(other for other in range(dims) if other != axis) for axis in range(dims)]
    means = np.array(
        [np.average(speeds[axis], others[axis], weights) if dims > 1 else speeds[0] for axis in range(dims)]
    )
    return cumulative_trapezoid(means, dx=1 / (GRID[dims] - 1), initial=0)


def _unrolled(places: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [np.interp(t, np.linspace(0, 1, len(arc)), arc) for t, arc in zip(places.T, arcs, strict=True)]
    )


def _alternate(start: tuple[str, np.ndarray], centred: Centred, params: CurveParams) -> Fit:
    name, coordinates = start
    dims, history = coordinates.shape[1], []
    df = params.df or DF[dims]
    # A flat start is bent gradually, over two thirds of the rounds. Isomap's is bent already, and a
    # stiff surface would lose it.
    bending = 2 * params.iterations // 3 if name == "pca" else 0
    for freedom in [*np.geomspace(min(2 * dims + 2, df), df, bending), *[df] * (params.iterations - bending)]:
        lengths = np.ptp(coordinates, axis=0)
        places = MARGIN + (1 - 2 * MARGIN) * (coordinates - coordinates.min(axis=0)) * eigen.inverse(lengths)
        surface = _surface(_smoothed(centred, places, lengths, freedom), dims)
        places, errors = _projected(centred, surface)
        arcs = _arc_lengths(surface, places) * (lengths > 0)[:, None]
        coordinates = _unrolled(places, arcs)
        history.append(float(errors.mean()))
        if len(history) > bending + 1 and abs(history[-2] - history[-1]) <= SETTLED * history[-1]:
            break
    model = {"controls": surface.controls, "arcs": arcs}
    return Fit(coordinates, history[-1], np.array(history), model, {"start": name})


def _surprise(fit: Fit) -> float:
    """Minus the log-likelihood of items spread evenly over the surface, with Gaussian noise across it.

    The loss alone would favour a surface that doubles back through the noise.
    """
    across = max(fit.model["controls"].shape[1] - fit.coordinates.shape[1], 1)
    sides = np.ptp(fit.coordinates, axis=0)
    return float(np.log(sides[sides > 0]).sum() + across / 2 * np.log(max(fit.history[-1], 1e-300)))


def _fit(problem: Problem[CurveParams]) -> Fit:
    space, params, executor = problem.space, problem.params, problem.executor
    starts = []
    if params.start != "isomap":
        starts.append(("pca", problem.start.coordinates))
    if params.start != "pca":
        links = geodesic.joined_links(space, problem.graph, executor)[0]
        starts.append(("isomap", isomap.map_of_paths(links, problem.dims, executor).coordinates))
    with single_blas():
        loaded, mean, back = in_memory(space, problem.start.model["mean"], executor)
        fits = executor.map(_alternate, starts, Centred(loaded.rows, loaded.metric, mean), params)
        fit = min(fits, key=_surprise)
        model = {**fit.model, "mean": problem.start.model["mean"], "controls": back(fit.model["controls"])}
    return replace(
        fit, model=model, warnings=problem.start.warnings + metric_warnings(space, "principal-curve")
    )


def _place(fitted: Fitted[CurveParams], rows: Any) -> np.ndarray:
    model = fitted.fit.model
    surface = _surface(model["controls"], len(model["arcs"]))
    return _unrolled(_projected(Centred(rows, fitted.space.metric, model["mean"]), surface)[0], model["arcs"])


def _neighbours(params: CurveParams) -> int:
    return 0 if params.start == "pca" else params.k


def _memory(shape: Shape, params: CurveParams) -> int:
    features, splines = shape.features or 0, SPLINES[shape.dims] ** shape.dims
    paths = 0 if params.start == "pca" else kernel_map.memory(shape, params)
    return (
        2 * in_memory_bytes(shape)
        + paths
        + 16 * splines * ((shape.items + 2500) * (shape.dims + 5) + 4 * features)
    )


PRINCIPAL_CURVE = Method(
    "principal-curve",
    "Principal curve or surface: a smooth sheet through the middle of the data",
    CurveParams,
    (Form("exact", _fit, _place, _memory, needs=("rows", "start"), neighbours=_neighbours, up_to=10_000),),
    resolve=_resolve,
    max_dims=3,
    seeded=False,
    landmarks=6000,
    version=2,
)
