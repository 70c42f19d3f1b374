"""UMAP by tiles: the paper's forces, summed over each item's edges and its sampled other pairs.

An epoch pulls an item along all its edges at once, each by its membership, where the paper samples them
by it. It pushes the item from as many random items as those samples would draw, of the whole map.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of, start_recipe
from nearfar.dr_tasks.methods.method import Fit, Problem
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.numerics.vector_math import exp, f32, kernel, log
from nearfar.dr_tasks.reducers.tiled.edges import EdgeRule, TileEdges
from nearfar.dr_tasks.reducers.tiled.rounds import Moved, Round, Tile, TiledMethod, fit_in_rounds
from nearfar.dr_tasks.reducers.tiled.start import SampleFit, is_thin, spread_start
from nearfar.dr_tasks.reducers.umap.memberships import curve, either, memberships
from nearfar.dr_tasks.spaces.space import Space

EPOCHS, SAMPLE_EPOCHS, EPOCHS_IN_ROUND = 200, 500, 20
THIN_SAMPLE_EPOCHS = 100  # more would drive its groups farther apart than a whole fit does
NEGATIVES = 5  # for each sampled edge
DRAWN = 32  # random items that stand for an item's negatives
LARGEST_FORCE = 4.0  # of one pair, along an axis
RATE, SAMPLE_RATE = 0.2, 0.3  # of the first epoch; it falls to 0
START_RADIUS = 4.0


class Descent(NamedTuple):
    a: float
    b: float
    epochs: int
    rate: float


def fit_by_tiles(problem: Problem) -> Fit:
    params, graph = problem.params, problem.graph
    descent = Descent(*curve(params.min_dist), params.epochs or EPOCHS, RATE)
    first = descent._replace(epochs=THIN_SAMPLE_EPOCHS if is_thin(problem.space) else SAMPLE_EPOCHS)
    whole = SampleFit(params.k, partial(_map_sample, first, params.k, problem.dims, problem.seed))
    edges = EdgeRule(partial(_outgoing, graph), params.k, either)
    tiling = TiledMethod(
        partial(spread_start, problem, whole), edges, partial(_move, descent), descent.epochs, EPOCHS_IN_ROUND
    )
    return replace(fit_in_rounds(problem, tiling)[0], model={"curve": np.array(descent[:2])})


def _outgoing(graph: Graph, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    return graph.indices[rows], memberships(graph.distances[rows])


def _map_sample(descent: Descent, k: int, dims: int, seed: int, sample: Space, graph: Graph) -> np.ndarray:
    """As one tile, from the usual start."""
    items, k = sample.items, min(k, sample.items - 2)
    others, weights = _outgoing(graph.cut(k), slice(0, items))
    links = sparse.csr_array((weights.ravel(), others.ravel(), np.arange(items + 1) * k), (items, items))
    links = either(links, links.T.tocsr())
    edges = TileEdges(links.indptr.astype(np.int64), links.indices.astype(np.uint32), links.data)
    start = fit_map(start_recipe(shape_of(sample, dims)), sample, Threads(1)).coordinates
    y = (START_RADIUS * unit_start(start, seed)[0]).astype(f32)
    tile = Tile(np.arange(items), edges, np.empty((items, 0), f32), np.random.default_rng(seed))
    return _move(descent._replace(rate=SAMPLE_RATE), tile, Round(range(descent.epochs), y, None)).y


def _move(descent: Descent, tile: Tile, now: Round) -> Moved:
    (items, dims), edges, count = now.y.shape, tile.edges, len(tile.items)
    y = np.zeros((items, max(dims, 2)), f32)
    y[:, :dims] = now.y
    for epoch in now.steps:
        # Each item takes a run of one pool, which is read in order where single draws would not be.
        pool = np.zeros((3, count + DRAWN), f32)
        pool[: y.shape[1]] = y.take(tile.rng.integers(items, size=count + DRAWN), axis=0).T
        runs = tile.rng.integers(count, size=count, dtype=np.uint32)
        numbers = f32(descent.a), f32(descent.b), f32(descent.rate * (1 - epoch / descent.epochs))
        _epoch(y, tile.items, edges.starts, edges.others, edges.weights, pool, runs, *numbers)
    return Moved(y[tile.items, :dims], tile.state)


@kernel
def _epoch(
    y: Any,
    items: Any,
    starts: Any,
    others: Any,
    weights: Any,
    pool: Any,
    runs: Any,
    a: f32,
    b: f32,
    rate: f32,
) -> None:
    """y has two or three axes."""
    deep, most = y.shape[1] > 2, f32(LARGEST_FORCE)
    near = np.zeros((3, np.diff(starts).max()), f32)
    near_x, near_y, near_z = near[0], near[1], near[2]
    for at in range(len(items)):
        item, other, weight = (
            items[at],
            others[starts[at] : starts[at + 1]],
            weights[starts[at] : starts[at + 1]],
        )
        own_x, own_y, own_z = y[item, 0], y[item, 1], y[item, 2] if deep else f32(0)
        for j in range(len(other)):
            near_x[j], near_y[j], near_z[j] = (
                y[other[j], 0],
                y[other[j], 1],
                y[other[j], 2] if deep else f32(0),
            )
        pull_x = pull_y = pull_z = total = f32(0)
        for j in range(len(other)):
            dx, dy, dz = near_x[j] - own_x, near_y[j] - own_y, near_z[j] - own_z
            squared = dx * dx + dy * dy + dz * dz + f32(1e-12)
            power = a * exp(b * log(squared))
            force = f32(2) * b * power / (squared * (f32(1) + power))
            pull_x += weight[j] * max(-most, min(force * dx, most))
            pull_y += weight[j] * max(-most, min(force * dy, most))
            pull_z += weight[j] * max(-most, min(force * dz, most))
            total += weight[j]
        run = slice(runs[at], runs[at] + DRAWN)
        far_x, far_y, far_z = pool[0][run], pool[1][run], pool[2][run]
        push_x = push_y = push_z = f32(0)
        for j in range(len(far_x)):
            dx, dy, dz = own_x - far_x[j], own_y - far_y[j], own_z - far_z[j]
            squared = dx * dx + dy * dy + dz * dz + f32(1e-12)
            force = f32(2) * b / ((f32(1e-3) + squared) * (f32(1) + a * exp(b * log(squared))))
            push_x += max(-most, min(force * dx, most))
            push_y += max(-most, min(force * dy, most))
            push_z += max(-most, min(force * dz, most))
        # An edge is sampled from each of its ends, and moves both, so it pulls twice.
        share = total * f32(NEGATIVES / DRAWN)
        y[item, 0] += rate * (f32(2) * pull_x + share * push_x)
        y[item, 1] += rate * (f32(2) * pull_y + share * push_y)
        if deep:
            y[item, 2] += rate * (f32(2) * pull_z + share * push_z)
