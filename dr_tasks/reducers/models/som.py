"""Kohonen's self-organising map (1982).

Online, for each item x in random order, every node moves: w += alpha K(g / lambda) (x - w), where g
is its grid distance to x's best node, K is Gaussian, and alpha and lambda shrink. In the batch form
each pass sets every node to the K-weighted mean of all items. The loss is the quantisation error,
the mean distance from an item to its best node.
"""

import math
import re
from typing import Any, Literal

import numba
import numpy as np
from pydantic import Field, field_validator
from scipy import sparse
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.executor import row_blocks, single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.numerics.vectors import (
    Centred,
    combine,
    in_memory,
    in_memory_bytes,
    metric_warnings,
    stays_sparse,
    total,
    vector_blocks,
)
from nearfar.dr_tasks.reducers.models import som_grid
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused
from nearfar.notes import Note

MAX_NODES = 10_000
FINAL_RATE = 0.02  # of the first
NEGLIGIBLE_PULL = 1e-5


class SomParams(Params):
    grid: str = Field("10x10", description="Nodes along each axis of the map")
    topology: Literal["rectangular", "hexagonal"] = Field("rectangular", description="How nodes are linked")
    steps: int = Field(80_000, ge=1, description="Items shown, in the exact form")
    epochs: int = Field(20, ge=1, description="Passes over all items, in the batch form")
    rate: float = Field(0.3, gt=0, le=1, description="The first learning rate, in the exact form")
    radius: float = Field(0.5, ge=0.01, description="The neighbourhood's final width, in nodes")
    interpolate: bool = Field(False, description="Put items between nodes, not on the best one")

    @field_validator("grid", mode="before")
    @classmethod
    def _plain_grid(cls, grid: Any) -> str:
        sides = grid if isinstance(grid, list | tuple) else re.split("[xX\u00d7*]", str(grid))
        if not all(str(side).strip().isdecimal() for side in sides):
            raise ValueError("give whole numbers of nodes, such as 10x10")
        if not 2 <= math.prod(map(int, sides)) <= MAX_NODES:
            raise ValueError(f"a grid has from 2 to {MAX_NODES} nodes")
        return "x".join(str(int(side)) for side in sides)

    @property
    def sides(self) -> list[int]:
        return [int(side) for side in self.grid.split("x")]


def _resolve(params: SomParams, shape: Shape) -> tuple[SomParams, list[str]]:
    if params.topology == "hexagonal" and shape.dims != 2:
        raise Refused(f"A hexagonal grid has 2 dimensions, not {shape.dims}.")
    if len(params.sides) == shape.dims:
        return params, []
    grid = "x".join([str(round(100 ** (1 / shape.dims)))] * shape.dims)
    if "grid" in params.model_fields_set:
        raise Refused(f"grid={params.grid} needs one side for each of {shape.dims} dimensions, as in {grid}.")
    note = Note("grid-set", f"grid set to {grid} for dims={shape.dims}.", grid=grid, dims=shape.dims)
    return params.model_copy(update={"grid": grid}), [note]


def _radii(params: SomParams, count: int) -> np.ndarray:
    return np.geomspace(params.radius, max(max(params.sides) / 3, params.radius), count)[::-1].copy()


def _fit_online(problem: Problem[SomParams]) -> Fit:
    positions = som_grid.node_positions(problem.params.sides, problem.params.topology)
    scores = problem.start.coordinates
    with single_blas():
        space, mean, back = in_memory(
            problem.space,
            problem.start.model["mean"],
            problem.executor,
            rotate=not stays_sparse(problem.space),
        )
        axes = combine(space, mean, np.linalg.pinv(scores), problem.executor)
        nodes = back(
            _train(problem, space, mean, positions, som_grid.spanning_plane(positions, scores) @ axes)
        )
    return _finish(problem, positions, nodes)


def _train(
    problem: Problem[SomParams], space: Space, mean: np.ndarray, positions: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Centred nodes, after the online rule."""
    params, rng = problem.params, np.random.default_rng(problem.seed)
    order = np.concatenate([rng.permutation(space.items) for _ in range(0, params.steps, space.items)])
    rates = np.geomspace(params.rate, params.rate * FINAL_RATE, params.steps)
    radii = _radii(params, params.steps)
    if stays_sparse(space):
        centred = Centred(space.rows, space.metric, mean)
        rows, columns = centred.rows, np.ascontiguousarray((nodes + centred.mean).T)
        apart = cdist(positions, positions, "sqeuclidean")
        _sparse_online_rule(columns, apart, rows.indptr, rows.indices, rows.data, order, rates, radii)
        return columns.T - centred.mean
    unit = np.abs(nodes).max() or 1.0

    def single(centred: np.ndarray) -> np.ndarray:
        # Around 1, not 0, where a weight that decays would turn subnormal and slow.
        return (centred / unit + 1).astype(np.float32, order="C")

    weights = single(nodes)
    for steps in row_blocks(params.steps, max(16, 2**17 // len(mean))):
        shown = single(Centred(space.rows[order[steps]], space.metric, mean).dense())
        _online_rule(weights, positions, shown, rates[steps], radii[steps])
    return (weights.astype(np.float64) - 1) * unit


@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _online_rule(
    weights: np.ndarray, positions: np.ndarray, shown: np.ndarray, rates: np.ndarray, radii: np.ndarray
) -> None:
    """One sweep over the weights both learns an item and finds the next one's best node."""
    best = 0
    for step in range(-1, len(shown)):
        item, following = shown[max(step, 0)], shown[min(step + 1, len(shown) - 1)]
        winner, least = best, np.float32(np.inf)
        for node in range(len(weights)):
            apart = 0.0
            for axis in range(positions.shape[1]):
                apart += (positions[node, axis] - positions[winner, axis]) ** 2
            closeness = np.exp(-apart / (2 * radii[step] ** 2)) if step >= 0 else 0.0
            weight, squared = weights[node], np.float32(0)
            if closeness > NEGLIGIBLE_PULL:
                pull = np.float32(rates[step] * closeness)
                for c in range(len(weight)):
                    weight[c] += pull * (item[c] - weight[c])
                    squared += (weight[c] - following[c]) * (weight[c] - following[c])
            else:
                for c in range(len(weight)):
                    squared += (weight[c] - following[c]) * (weight[c] - following[c])
            if squared < least:
                best, least = node, squared


@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _sparse_online_rule(
    columns: np.ndarray,
    apart: Any,
    starts: Any,
    features: Any,
    values: Any,
    order: Any,
    rates: Any,
    radii: Any,
) -> None:
    """The same rule at a cost that follows the stored values. A node is its column times its scale, so a
    step shrinks the scale and changes the column only where the item is not 0."""
    scales, squares = np.ones(len(apart)), (columns * columns).sum(axis=0)
    dots, added = np.empty(len(apart)), np.empty(len(apart))
    for step in range(len(rates)):
        first, last, own = starts[order[step]], starts[order[step] + 1], 0.0
        dots[:] = 0
        for at in range(first, last):
            row, value = columns[features[at]], values[at]
            own += value * value
            for node in range(len(dots)):
                dots[node] += value * row[node]
        dots *= scales
        winner = (squares - 2 * dots).argmin()
        for node in range(len(dots)):
            pull = min(rates[step] * np.exp(-apart[winner, node] / (2 * radii[step] ** 2)), 1 - 1e-9)
            pull = pull if pull > rates[step] * NEGLIGIBLE_PULL else 0.0
            rest = 1 - pull
            squares[node] = rest * rest * squares[node] + 2 * rest * pull * dots[node] + pull * pull * own
            scales[node] *= rest
            if scales[node] < 1e-100:
                columns[:, node] *= scales[node]
                scales[node] = 1
            added[node] = pull / scales[node]
        for at in range(first, last):
            row, value = columns[features[at]], values[at]
            for node in range(len(dots)):
                row[node] += value * added[node]
    columns *= scales


def _fit_batch(problem: Problem[SomParams]) -> Fit:
    space, params, start = problem.space, problem.params, problem.start
    positions = som_grid.node_positions(params.sides, params.topology)
    blocks, apart = vector_blocks(space, problem.executor, len(positions)), cdist(positions, positions)
    with single_blas():
        nodes = som_grid.spanning_plane(positions, start.coordinates) @ start.model["axes"].T
        for radius in _radii(params, params.epochs):
            sums = total(_node_sums, blocks, problem.executor, space, start.model["mean"], nodes)
            smoothed = np.exp(-0.5 * (apart / radius) ** 2) @ sums
            np.divide(smoothed[:, :-1], smoothed[:, -1:], out=nodes, where=smoothed[:, -1:] > 1e-100)
    return _finish(problem, positions, nodes)


def _node_sums(block: slice, space: Space, mean: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """For each node, the sum of the items that it wins and, last, their number."""
    centred = Centred(space.rows[block], space.metric, mean)
    best = (np.einsum("ij,ij->i", nodes, nodes) - 2 * centred.times(nodes.T)).argmin(axis=1)
    wins = sparse.csr_array((np.ones(len(best)), (best, np.arange(len(best)))), (len(nodes), len(best)))
    return np.column_stack([centred.combined(wins), wins.sum(axis=1)])


def _finish(problem: Problem[SomParams], positions: np.ndarray, nodes: np.ndarray) -> Fit:
    space, params, mean = problem.space, problem.params, problem.start.model["mean"]
    links = som_grid.linked_nodes(positions)
    gaps = np.column_stack([np.linalg.norm(nodes[linked] - nodes, axis=1) for linked in links.T])
    model = {"codebook": nodes + mean, "mean": mean, "positions": positions, "links": links, "gaps": gaps}
    blocks = vector_blocks(space, problem.executor, 2 * len(nodes))
    parts = problem.executor.map(_assign_block, blocks, space, model, params.interpolate)
    coordinates, best, second, errors = (np.concatenate(part) for part in zip(*parts, strict=True))
    model["umatrix"] = gaps.sum(axis=1) / (links != np.arange(len(links))[:, None]).sum(axis=1)
    model["hits"] = np.bincount(best, minlength=len(nodes))
    torn = np.linalg.norm(positions[best] - positions[second], axis=1) > som_grid.TOUCHING
    facts = {
        "grid": params.sides,
        "topology": params.topology,
        "quantisation_error": float(errors.mean()),
        "topographic_error": float(torn.mean()),
    }
    warnings = metric_warnings(space, "som")
    return Fit(coordinates, float(errors.mean()), model=model, facts=facts, warnings=warnings)


def _assign_block(block: slice, space: Space, model: Any, interpolate: bool) -> tuple[np.ndarray, ...]:
    return _assign(space.rows[block], space.metric, model, interpolate)


def _assign(rows: Any, metric: str, model: Any, interpolate: bool) -> tuple[np.ndarray, ...]:
    """The items' coordinates, best nodes, second best nodes, and distances to the best."""
    centred, nodes = Centred(rows, metric, model["mean"]), model["codebook"] - model["mean"]
    squared = centred.squares()[:, None] - 2 * centred.times(nodes.T) + np.einsum("ij,ij->i", nodes, nodes)
    # Nodes can coincide. Within rounding noise the first wins, whatever the batch.
    least = squared.min(axis=1, keepdims=True)
    best = (squared <= least + eigen.NEGLIGIBLE * squared.max(axis=1, keepdims=True)).argmax(axis=1)
    coordinates = model["positions"][best]
    if interpolate:
        coordinates = som_grid.between_nodes(squared, best, model["positions"], model["links"], model["gaps"])
    squared[np.arange(len(best)), best] = np.inf
    return coordinates, best, squared.argmin(axis=1), np.sqrt(least[:, 0].clip(0))


def _place(fitted: Fitted[SomParams], rows: Any) -> np.ndarray:
    return _assign(rows, fitted.space.metric, fitted.fit.model, fitted.params.interpolate)[0]


def _batch_memory(shape: Shape, params: SomParams) -> int:
    nodes = math.prod(params.sides)
    return 64 * nodes * (shape.features or 0) + 24 * nodes**2 + 16 * shape.items * (shape.dims + 3)


def _online_memory(shape: Shape, params: SomParams) -> int:
    return _batch_memory(shape, params) + in_memory_bytes(shape) + 40 * params.steps


SOM = Method(
    "som",
    "Self-organising map: a grid of prototypes that bends to fill the data",
    SomParams,
    (
        Form("exact", _fit_online, _place, _online_memory, needs=("rows", "start"), up_to=20_000),
        Form("batch", _fit_batch, _place, _batch_memory, needs=("rows", "start"), blocked=True),
    ),
    resolve=_resolve,
    max_dims=6,
    version=3,
)
