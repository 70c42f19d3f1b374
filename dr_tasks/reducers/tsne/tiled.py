"""t-SNE by tiles. A tile's items repel each other as they move, and feel the rest as a frozen field."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from nearfar.dr_tasks.methods.method import Fit, Problem
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.tiled.edges import EdgeRule
from nearfar.dr_tasks.reducers.tiled.rounds import (
    Moved,
    Round,
    Tile,
    TiledMethod,
    fit_in_rounds,
    numbered_locally,
)
from nearfar.dr_tasks.reducers.tiled.start import SampleFit, sample_size, spread_start
from nearfar.dr_tasks.reducers.tsne.attraction import Links, attract, conditional_affinities
from nearfar.dr_tasks.reducers.tsne.descent import COARSE_SPACING, FINE_SPACING, Setting, advance
from nearfar.dr_tasks.reducers.tsne.jumps import better_places
from nearfar.dr_tasks.reducers.tsne.repulsion import (
    GridField,
    charges_of,
    fast_size,
    field_of,
    in_plane,
    potential_of,
    slopes_at,
)

STEPS_IN_ROUND = 20
SHARE_OF_STEPS = 0.6  # of `iterations`: the sample's fit has done the rest
MOMENTUM = 0.9
JUMPING = range(1, 15, 2)  # the rounds that start with jumps
# Tiles cannot make the whole map grow, so the sample's is stretched by this power of their sizes' ratio.
GROWTH = 0.15
LONGEST = {0.0: 2.0, 0.7: 1.0, 1.0: 0.2}  # move in one step, by the share of the steps that are done
STRAYS = 0.01  # the share of a tile's items, on each side, that its window need not hold
MARGIN = 4.0  # round the window, in the map's units
REACH = 10.0  # of an item in one round; farther away, what it knows of the others is out of date


def fit_by_tiles(problem: Problem, sample_fit: SampleFit) -> Fit:
    params, graph = problem.params, problem.graph
    steps = _schedule(params.iterations)
    edges = EdgeRule(partial(_outgoing, graph, params.perplexity), graph.indices.shape[1], add)
    move, field = partial(_move, steps), partial(_field, steps)
    tiling = TiledMethod(
        partial(_start, problem, sample_fit),
        edges,
        move,
        len(steps),
        STEPS_IN_ROUND,
        2 * problem.dims,
        field,
    )
    fit, last = fit_in_rounds(problem, tiling)
    return replace(fit, model={"normaliser": np.array([last.normaliser])})


def _start(problem: Problem, sample_fit: SampleFit) -> np.ndarray:
    items = problem.space.items
    return spread_start(problem, sample_fit) * f32(
        (items / sample_size(items, problem.space.features)) ** GROWTH
    )


def _schedule(iterations: int) -> list[Setting]:
    count = max(1, round(SHARE_OF_STEPS * iterations))
    shares = np.arange(count) / count
    return [
        Setting(1.0, MOMENTUM, COARSE_SPACING if share < 0.8 else FINE_SPACING, float(longest))
        for share, longest in zip(
            shares, np.interp(shares, list(LONGEST), list(LONGEST.values())), strict=True
        )
    ]


def _outgoing(graph: Graph, perplexity: float, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    return graph.indices[rows], conditional_affinities(rows, graph, perplexity)


def _field(schedule: Sequence[Setting], y: np.ndarray, steps: range) -> GridField:
    return field_of(in_plane(y), schedule[min(steps.start, len(schedule) - 1)].spacing)


def _move(schedule: Sequence[Setting], tile: Tile, now: Round) -> Moved:
    (items, dims), count = now.y.shape, len(tile.items)
    known, others = numbered_locally(tile.items, tile.edges.others, items)
    links, y = Links(slice(0, count), tile.edges.starts, others, tile.edges.weights), in_plane(now.y[known])
    own, field = y[:count], now.field
    loss = attract(links, y, True)[0] + np.log(field.normaliser) * count / items
    repel = _repulsion(own, field)
    if now.steps.start // STEPS_IN_ROUND in JUMPING and now.steps:
        places = better_places(links, y, field)
        jumping = np.flatnonzero(places != np.arange(count))
        own[jumping] = y[places[jumping]] + tile.rng.normal(0, 0.2, (len(jumping), 2)) * (np.arange(2) < dims)
        tile.state[jumping] = 0
    low, high = own - f32(REACH), own + f32(REACH)
    for step in schedule[now.steps.start : now.steps.stop]:
        gradient = repel(own)
        gradient *= f32(1 / (field.spacing * field.normaliser))
        gradient += attract(links, y, False)[1]
        advance(own[:, :dims], gradient, tile.state, step.momentum, items / 4, step.longest)
        np.clip(own, low, high, out=own)
    return Moved(own[:, :dims].copy(), tile.state, loss)


def _repulsion(origin: np.ndarray, field: GridField) -> Callable[[np.ndarray], np.ndarray]:
    """From the tile's coordinates to the slopes of the potential there.

    Inside a window round the tile, its own part of the potential is made anew at each step. The few items
    outside that window are part of the frozen field, and feel that alone.
    """
    scale, spacing = f32(1 / field.spacing), field.spacing
    # The tile may grow past the edge of the field, where the slopes are those at that edge.
    last = field.corner + (np.array(field.potential.shape, f32) - 4) * f32(spacing)
    box = np.quantile(origin[:: 1 + len(origin) // 4096], [STRAYS, 1 - STRAYS], axis=0)
    first = np.floor((box[0] - MARGIN - field.corner) / spacing)
    corner = (field.corner + first * spacing).astype(f32)
    rows, columns = (fast_size(side / spacing) for side in box[1] + MARGIN - corner)
    far_corner = corner + f32(spacing) * (np.array([rows, columns], f32) - 4)
    strays = np.flatnonzero(((origin < corner) | (origin > far_corner)).any(axis=1))
    inside = np.setdiff1d(np.arange(len(origin)), strays, assume_unique=True)

    def own_potential(y: np.ndarray) -> np.ndarray:
        held = np.clip(y.take(inside, axis=0), corner, far_corner)
        return potential_of(charges_of(held, corner, scale, rows, columns), spacing)

    at_origin = own_potential(origin)

    def slopes(y: np.ndarray) -> np.ndarray:
        found = slopes_at(np.clip(y, field.corner, last), field.corner, scale, field.potential)
        change = slopes_at(np.clip(y, corner, far_corner), corner, scale, own_potential(y) - at_origin)
        change[strays] = 0
        return found + change

    return slopes
