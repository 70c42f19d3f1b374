"""t-SNE: minimise KL(p ‖ q) over all pairs.

p is the data's affinities, symmetrised; q = w / Z, with w = 1 / (1 + d²) and Z the sum of w.
Van der Maaten and Hinton (2008), "Visualizing data using t-SNE".
"""

from typing import Any

import numpy as np
from pydantic import Field, model_validator

from nearfar.dr_tasks.executor import Executor, Held
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape, at_most
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.numerics.vector_math import exp, f32, formula, kernel, log, named_kernel
from nearfar.dr_tasks.reducers.placement import place_alone
from nearfar.dr_tasks.reducers.sne.affinities import (
    affinities,
    bandwidths,
    gaps_of,
    lower_perplexity,
    mark_own,
    neighbours_for,
)
from nearfar.dr_tasks.reducers.stress.pairs import (
    UNWEIGHTED,
    Strip,
    as_axes,
    earlier_distances,
    pair_loop,
    strips,
    sum_alone,
    sum_pairs,
)
from nearfar.dr_tasks.reducers.tiled.rounds import tiled_memory
from nearfar.dr_tasks.reducers.tiled.start import SampleFit
from nearfar.dr_tasks.reducers.tsne.descent import RECORD_EVERY, Setting, advance, schedule
from nearfar.dr_tasks.reducers.tsne.sparse import ALL_PAIRS_UP_TO, descend
from nearfar.dr_tasks.reducers.tsne.tiled import fit_by_tiles
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused
from nearfar.notes import Note

START_RADIUS = 1e-2
# From this size on, the start from a sample holds the layout, and a narrow graph does the rest.
LARGE, LARGE_PERPLEXITY, LARGE_NEIGHBOURS = 200_001, 10.0, 15
# A new item has no pull on its neighbours, so a wide row would leave it between their clusters.
PLACING_PERPLEXITY = 5.0


class TsneParams(Params):
    perplexity: float = Field(32, ge=1, description="The effective number of neighbours")
    neighbours: int | None = Field(None, ge=2, description="In the graph; by default, 3 times the perplexity")
    iterations: int = Field(600, ge=1, description="Gradient steps; the first 30% are exaggerated")
    early_exaggeration: float = Field(12, ge=1, description="The factor on attraction in the first steps")

    @model_validator(mode="after")
    def _enough_neighbours(self) -> "TsneParams":
        if self.neighbours and self.neighbours < self.perplexity:
            raise ValueError(f"neighbours={self.neighbours} cannot give perplexity={self.perplexity:g}")
        return self


def graph_width(params: TsneParams) -> int:
    return params.neighbours or neighbours_for(params)


@formula
def _force_term(squared: f32, p: f32, repulsion: f32) -> tuple[f32, f32]:
    """The slope of `_loss_term` without its logarithm, and w, whose sum is the next step's Z."""
    w = f32(1) / (f32(1) + squared)
    return w, (p - repulsion * w) * w


@formula
def _loss_term(squared: f32, p: f32, repulsion: f32) -> tuple[f32, f32]:
    """With repulsion = 1 / Z, the sum has the gradient of KL(p ‖ q)."""
    w, slope = _force_term(squared, p, repulsion)
    return p * log(f32(1) + squared) + repulsion * w, slope


@named_kernel
def _forces(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_force_term, targets, weights, points, axes, first, parameter)


@named_kernel
def _losses(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_loss_term, targets, weights, points, axes, first, parameter)


def hold_affinities(space: Space, perplexity: float, executor: Executor) -> Held:
    """Strips of p, which sums to 1 over the pairs, each taken once."""
    rows = np.hstack(
        list(executor.map(_calibrated, space.blocks(executor.block_bytes // 2), space, perplexity))
    )
    return executor.hold(_strip, strips(space.items), space, rows)


def _calibrated(rows: slice, space: Space, perplexity: float) -> np.ndarray:
    gaps, least, units = gaps_of(mark_own(space.distances(rows), rows))
    precisions, offsets = bandwidths(gaps, perplexity)
    return np.stack([least, precisions / units, offsets + np.log(space.items)])


def _strip(rows: slice, space: Space, calibrated: np.ndarray) -> Strip:
    distances = np.ascontiguousarray(earlier_distances(space, rows))
    return Strip(rows, _symmetrised(distances, rows.start, *calibrated), UNWEIGHTED)


@kernel
def _symmetrised(distances: Any, first: int, least: Any, precisions: Any, offsets: Any) -> np.ndarray:
    p = np.zeros(distances.shape, f32)
    for i in range(first, first + len(p)):
        row, delta = p[i - first], distances[i - first]
        for j in range(i):
            squared = delta[j] * delta[j]
            given_i = exp(f32(-precisions[i] * max(squared - least[i], 0.0) - offsets[i]))
            given_j = exp(f32(-precisions[j] * max(squared - least[j], 0.0) - offsets[j]))
            row[j] = given_i + given_j
    return p


def _entropy(strip: Strip) -> float:
    return -float(_p_log_p(strip.targets.ravel()))


@kernel
def _p_log_p(p: np.ndarray) -> float:
    total = 0.0
    for j in range(len(p)):
        total += p[j] * log(max(p[j], f32(1e-30)))
    return total


def divergence(held: Held, entropy: float, y: np.ndarray) -> tuple[float, np.ndarray, float]:
    """KL(p ‖ q), its gradient, and Z."""
    normaliser = sum_pairs(held, _forces, y)[0]
    total, gradient = sum_pairs(held, _losses, y, 1 / normaliser)
    return total - 1 + float(np.log(normaliser)) - entropy, gradient, normaliser


def _steps(params: TsneParams) -> list[Setting]:
    return schedule(params.iterations, params.early_exaggeration)


def _start(problem: Problem[TsneParams]) -> np.ndarray:
    return START_RADIUS * unit_start(problem.start.coordinates, problem.seed)[0]


def fit_sparse(problem: Problem[TsneParams]) -> Fit:
    return descend(problem, _start(problem), _steps(problem.params))


def fit_tiled(problem: Problem[TsneParams]) -> Fit:
    """The sample gives the layout, so its perplexity is the usual one."""
    given = problem.params.model_dump(exclude={"perplexity", "neighbours"})
    return fit_by_tiles(problem, SampleFit.by_method(problem, "tsne", **given))


def fit_exact(problem: Problem[TsneParams]) -> Fit:
    items = problem.space.items
    held = hold_affinities(problem.space, problem.params.perplexity, problem.executor)
    entropy = sum(held.map(_entropy))
    y = np.ascontiguousarray(_start(problem), f32)
    state, history, normaliser = np.zeros((items, 2 * problem.dims), f32), [], items * (items - 1) / 2
    for at, step in enumerate(_steps(problem.params)):
        if at % RECORD_EVERY == 0:
            history.append(divergence(held, entropy, y)[0])
        # Z is a step old, which saves a pass over the pairs and changes no resting point.
        normaliser, gradient = sum_pairs(held, _forces, y, 1 / (step.exaggeration * normaliser))
        advance(y, np.ascontiguousarray(gradient, f32), state, step.momentum, items / 4, step.longest)
    y -= y.mean(axis=0)
    loss, _, normaliser = divergence(held, entropy, y)
    return Fit(y, loss, np.array([*history, loss]), {"normaliser": np.array([normaliser])})


def place(fitted: Fitted[TsneParams], rows: Any) -> np.ndarray:
    """A new item's pairs hold 2 / N of p, and add their w to Z."""
    distances, coordinates = fitted.space.distances_from(rows), fitted.fit.coordinates
    p, axes = affinities(distances, min(fitted.params.perplexity, PLACING_PERPLEXITY)), as_axes(coordinates)
    repulsion = len(coordinates) / (2 * fitted.fit.model["normaliser"][0])
    return place_alone(lambda points: sum_alone(_losses, p, points, axes, repulsion), distances, coordinates)


EXACT: Form[TsneParams] = Form(
    "exact",
    fit_exact,
    place,
    memory=lambda shape, params: 3 * shape.items**2 + 200 * shape.items * shape.dims,
    needs=("distances", "start"),
    up_to=3000,
    blocked=True,
)


def resolve(params: TsneParams, shape: Shape) -> tuple[TsneParams, list[str]]:
    if shape.dims > 3 and shape.items > ALL_PAIRS_UP_TO:
        raise Refused(f"tsne gives at most 3 dimensions above {ALL_PAIRS_UP_TO} items. Use form=landmarks.")
    if params.neighbours:
        at_most(params, "neighbours", shape.items - 1, shape)
    elif shape.items >= LARGE and "perplexity" not in params.model_fields_set:
        narrow = {"perplexity": LARGE_PERPLEXITY, "neighbours": LARGE_NEIGHBOURS}
        sentence = (
            f"perplexity lowered from {params.perplexity:g} to {LARGE_PERPLEXITY:g}, over "
            f"{LARGE_NEIGHBOURS} neighbours, for {shape.items} items."
        )
        fields = {"name": "perplexity", "default": params.perplexity, "value": LARGE_PERPLEXITY}
        return params.model_copy(update=narrow), [Note("lowered", sentence, items=shape.items, **fields)]
    return lower_perplexity(params, shape)


SPARSE: Form[TsneParams] = Form(
    "sparse",
    fit_sparse,
    place,
    # For each neighbour: 12 bytes of graph, and 16 of p in each of two orders.
    memory=lambda shape, params: shape.items * (46 * graph_width(params) + 200) + 2**27,
    needs=("start",),
    neighbours=graph_width,
    libraries=("openTSNE",),
)

TILED: Form[TsneParams] = Form(
    "tiled",
    fit_tiled,
    place,
    memory=lambda shape, params: tiled_memory(shape, 2 * graph_width(params)) + 2**28,
    neighbours=graph_width,
    blocked=True,
    max_dims=2,
    first_from=LARGE,
)

TSNE = Method(
    "tsne",
    "t-SNE: keeps neighbours, and opens gaps between clusters",
    TsneParams,
    (EXACT, SPARSE, TILED),
    resolve,
    version=3,
)
