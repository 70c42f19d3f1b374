"""rankfit by tiles. A tile's items are ranked among each other and a weighted sample of the rest, which
thins out with the distance. Far partners all come from one random group of items."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Threads, row_blocks
from nearfar.dr_tasks.methods.method import Fit, Problem, Shape
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.rankfit.descent import BOUND, Course, bounded, schedule, strides
from nearfar.dr_tasks.reducers.rankfit.partners import (
    NEIGHBOURS,
    Partners,
    at_places,
    far_places,
    originals_in,
    ranks_and_counts,
)
from nearfar.dr_tasks.reducers.tiled.edges import EdgeRule
from nearfar.dr_tasks.reducers.tiled.rounds import (
    Moved,
    Round,
    Tile,
    TiledMethod,
    fit_in_rounds,
    numbered_locally,
    tiled_memory,
)
from nearfar.dr_tasks.reducers.tiled.start import SHARD_ITEMS, SampleFit, sample_size, spread_start
from nearfar.dr_tasks.spaces.samples import subset_of
from nearfar.dr_tasks.spaces.space import Space

STEPS_IN_ROUND = 15
SHARE_OF_STEPS = 0.5  # of `iterations`: the sample's fit has done the rest
GROUP = 8192  # items, among which the far partners are found
HALO = 4.0  # spacings round a tile, within which no item is left out
LEAST_SEEN = 4096  # of all items, however far


def fit_by_tiles(problem: Problem) -> Fit:
    space, graph, params, executor = problem.space, problem.graph, problem.params, problem.executor
    items, near = graph.indices.shape
    size = min(GROUP, items if items <= GROUP else sample_size(10 * items, space.features))
    group = np.sort(np.random.default_rng([problem.seed, 1]).choice(items, size, replace=False))
    places = far_places(items, items / size, near)
    columns = ranks_and_counts(near, items / size * (places + 1), items)
    part = subset_of(space, group, executor) if space.has_coordinates else None
    outgoing = partial(_partners, graph, space, group, part, places, executor.block_bytes // 2)
    polishing, k_range = params.polish is not None, (params.k_min, params.k_max or items - 2)
    knots = schedule(items, polishing, items / sample_size(items, space.features))
    course = Course(knots, max(1, round(SHARE_OF_STEPS * params.iterations)), k_range, items, True)
    tiling = TiledMethod(
        partial(_start, problem),
        EdgeRule(outgoing, near + len(places), None),
        partial(_move, course, near, *columns),
        course.steps,
        STEPS_IN_ROUND,
        problem.dims + 1,
    )
    fit = fit_in_rounds(problem, tiling)[0]
    # Duplicates are parted on the way, by the order of their ties, and belong on one spot.
    originals = np.concatenate(list(executor.map(_originals, row_blocks(items, SHARD_ITEMS), graph)))
    return replace(fit, coordinates=bounded(fit.coordinates[originals].T).T)


def memory_by_tiles(shape: Shape, _: Any) -> int:
    return tiled_memory(shape, NEIGHBOURS + len(far_places(shape.items, max(shape.items / GROUP, 1))))


def _originals(rows: slice, graph: Graph) -> np.ndarray:
    return originals_in(graph, rows).astype(np.int32)


def _start(problem: Problem) -> np.ndarray:
    if problem.params.polish is not None:
        start = unit_start(problem.start.coordinates, problem.seed)[0]
    else:
        sample_fit = SampleFit.by_method(problem, "rankfit", iterations=problem.params.iterations)
        start = spread_start(problem, sample_fit)
    return np.ascontiguousarray(bounded(start.T).T, f32)


def _partners(
    graph: Graph,
    space: Space,
    group: np.ndarray,
    part: Space | None,
    places: np.ndarray,
    budget: int,
    rows: slice,
) -> tuple[np.ndarray, np.ndarray]:
    far = at_places((np.arange(rows.start, rows.stop), group), space, places, budget, part)
    return np.hstack([graph.indices[rows], far.astype(np.int32)]), np.empty(0, f32)


def _move(course: Course, near: int, ranks: np.ndarray, counts: np.ndarray, tile: Tile, now: Round) -> Moved:
    (items, dims), moving = now.y.shape, len(tile.items)
    if not now.steps:
        return Moved(now.y[tile.items], tile.state)
    outside, masses = _seen_outside(now.y, tile)
    partners = tile.edges.others.reshape(moving, -1)
    known, close = numbered_locally(np.r_[tile.items, outside], partners[:, :near], items)
    # The group's items are far partners of very many. Copies that stand still take those pulls for them.
    copies, far = numbered_locally(np.empty(0, int), partners[:, near:], items)
    local = Partners(np.hstack([close, far + np.uint32(len(known))]), ranks, counts, np.empty(0))
    y = np.zeros((len(known) + len(copies), max(dims, 2)), f32)
    y[:, :dims] = now.y[np.r_[known, copies]]
    masses, state = np.r_[np.ones(moving, f32), masses], np.ascontiguousarray(tile.state.T)
    order, own = np.arange(len(masses), dtype=np.uint32), y[:moving, :dims]
    for step in now.steps:
        own += strides(y, masses, order, local, state, course, step, tile.rng, Threads(1)).T
        np.clip(own, -2 * BOUND, 2 * BOUND, out=own)
    return Moved(own.copy(), state.T)


def _seen_outside(y: np.ndarray, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the other items, and how many each stands for."""
    own, dims = y[tile.items], y.shape[1]
    axes = np.linalg.eigh(np.atleast_2d(np.cov(own.T)))[1].astype(f32)
    low, high = np.quantile(own @ axes, [0.005, 0.995], axis=0).astype(f32)
    halo = HALO * (float(np.prod(high - low)) / len(own)) ** (1 / dims) + 1e-9
    gaps = np.full(len(y), halo, f32)
    for axis in range(dims):
        along = y @ axes[:, axis]
        np.maximum(gaps, np.maximum(low[axis] - along, along - high[axis]), out=gaps)
    shares = np.clip(f32(halo) / gaps, min(LEAST_SEEN / len(y), 1), 1)
    shares[tile.items] = 0
    chosen = np.flatnonzero(tile.rng.random(len(y), f32) < shares)
    return chosen, (1 / shares[chosen]).astype(f32)
