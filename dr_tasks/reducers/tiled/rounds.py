"""The rounds of a tiled fit, for any method that can move some items while the others stand still.

A round cuts the map into tiles along a fresh direction, so that no border stays, and each tile's task
takes some steps alone. Between rounds the driver passes on the coordinates, and what the method wants to
know of the whole map. The optimiser's few numbers for each item wait on a shelf. Each round is a checkpoint.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, Shelf
from nearfar.dr_tasks.methods.method import Fit, Problem, Shape
from nearfar.dr_tasks.neighbours.shuffle import LostPart, required
from nearfar.dr_tasks.numerics.locality import patches
from nearfar.dr_tasks.reducers.tiled.edges import (
    SHUFFLED_EDGES,
    EdgeRule,
    TileEdges,
    read_edges,
    shuffle_edges,
)
from nearfar.dr_tasks.reducers.tiled.start import SAMPLE_BYTES
from nearfar.dr_tasks.reducers.tiled.states import States, by_patch

USUAL_TILES, LEAST_TILE, LARGEST_TILE = 16, 256, 2**17  # the latter two in items
PATCHES_IN_TILE = 16


@dataclass(frozen=True)
class Tile:
    items: np.ndarray  # their numbers in the round's map
    edges: TileEdges
    state: np.ndarray  # float32, (items, some): the optimiser's, zero before the first step
    rng: np.random.Generator


@dataclass(frozen=True)
class Round:
    """What all tiles of a round share, and none may change."""

    steps: range
    y: np.ndarray  # float32, (all items, dims)
    field: Any


@dataclass(frozen=True)
class Moved:
    y: np.ndarray  # of the tile's items
    state: np.ndarray
    loss: float = np.nan  # the tile's share of it, before these steps


@dataclass(frozen=True)
class TiledMethod:
    """One method's part in a tiled fit."""

    start: Callable[[], np.ndarray]
    edges: EdgeRule
    move: Callable[[Tile, Round], Moved]
    steps: int
    steps_in_round: int
    state_width: int = 0
    # From the map and the round's steps to the round's field, as one task.
    field: Callable[[np.ndarray, range], Any] | None = None


def tiles_for(items: int) -> int:
    """By the size alone, so that no map depends on the number of workers."""
    return max(1, min(USUAL_TILES, items // LEAST_TILE), -(-items // LARGEST_TILE))


def tiled_memory(shape: Shape, edges: int) -> int:
    """Of one task: the sample's fit, a share of the shuffle or a tile with `edges` for each item. To each
    come a few numbers for every item."""
    tile = 24 * edges * shape.items // tiles_for(shape.items)
    fixed = min(max(2 * SAMPLE_BYTES, 80 * SHUFFLED_EDGES), 2**24 + 2**15 * shape.items)
    return max(fixed, tile) + shape.items * (16 + 12 * shape.dims)


def fit_in_rounds(problem: Problem, tiling: TiledMethod) -> tuple[Fit, Any]:
    """The fit, and the field of its last map."""
    shelf = problem.executor.shelf("tiles")
    try:
        return _from_checkpoint(problem, tiling, shelf)
    except LostPart:  # without the edges or the optimiser's state, the checkpoint is of no use
        shelf.drop("checkpoint")
        return _from_checkpoint(problem, tiling, shelf)


def _from_checkpoint(problem: Problem, tiling: TiledMethod, shelf: Shelf) -> tuple[Fit, Any]:
    executor, layout = problem.executor, shelf.get("layout") or _lay_out(tiling, shelf, problem.executor)
    order, bounds = layout["order"], layout["bounds"]
    if (saved := shelf.get("checkpoint")) is None:
        shuffle_edges(tiling.edges, order, bounds, shelf, executor)
        saved = {"y": layout["y"], "tile_of": np.zeros(len(bounds) - 1, int), "history": np.empty(0)}
        shelf.put("checkpoint", saved)
    del layout
    firsts = range(0, tiling.steps, tiling.steps_in_round)
    # The last round takes no step: it measures the loss.
    rounds = [range(at, min(at + tiling.steps_in_round, tiling.steps)) for at in (*firsts, tiling.steps)]
    for steps in rounds[len(saved["history"]) :]:
        saved, field = _one_round(saved, steps, bounds, tiling, problem.seed, shelf, executor)
        if steps:
            shelf.put("checkpoint", saved)
        executor.progress(len(saved["history"]), len(rounds))
    y = np.empty_like(saved["y"])
    y[order] = saved["y"]
    history = saved["history"][np.isfinite(saved["history"])]
    facts = {"tiles": tiles_for(len(y)), "rounds": len(firsts)}
    return Fit(y, float(history[-1]) if len(history) else None, history, facts=facts), field


def _lay_out(tiling: TiledMethod, shelf: Shelf, executor: Executor) -> dict[str, np.ndarray]:
    (layout,) = executor.map(_in_patches, [None], tiling.start())
    shelf.put("layout", layout)
    return layout


def _in_patches(_: None, start: np.ndarray) -> dict[str, np.ndarray]:
    found = patches(start, -(-len(start) // (PATCHES_IN_TILE * tiles_for(len(start)))))
    # Within a patch too, neighbours in the map become neighbours in memory.
    order = np.concatenate([patch[part] for patch in found for part in patches(start[patch], 512)])
    bounds = np.r_[0, np.cumsum([len(patch) for patch in found])]
    return {"order": order.astype(np.int32), "bounds": bounds, "y": start[order]}


def _one_round(
    saved: dict[str, np.ndarray],
    steps: range,
    bounds: np.ndarray,
    tiling: TiledMethod,
    seed: int,
    shelf: Shelf,
    executor: Executor,
) -> tuple[dict[str, np.ndarray], Any]:
    y, tile_of, loss, field = np.empty_like(saved["y"]), np.empty_like(saved["tile_of"]), 0.0, None
    if tiling.field:
        (field,) = executor.map(_field, [steps], shelf, tiling.field)
    tiles = list(enumerate(_cut(saved["y"], bounds, np.random.default_rng([seed, steps.start]))))
    states = States(shelf, len(saved["history"]), tiling.state_width, bounds, saved["tile_of"])
    moves = executor.map(_move, tiles, Round(steps, saved["y"], field), tiling.move, seed, states)
    for (number, tile), (places, share) in zip(tiles, moves, strict=True):
        for patch, own in by_patch(places, tile, bounds).items():
            y[bounds[patch] : bounds[patch + 1]] = own
        tile_of[tile], loss = number, loss + share
    return {"y": y, "tile_of": tile_of, "history": np.r_[saved["history"], loss]}, field


def _field(steps: range, shelf: Shelf, field: Callable[[np.ndarray, range], Any]) -> Any:
    return field(required(shelf, "checkpoint")["y"], steps)


def _cut(y: np.ndarray, bounds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The patches of each tile."""
    runs = pairwise(bounds)
    centres = np.array(
        [np.median(y[first : stop : 1 + (stop - first) // 64], axis=0) for first, stop in runs]
    )
    turn = np.linalg.qr(rng.normal(size=(y.shape[1], y.shape[1])))[0]
    return [np.sort(tile) for tile in patches(centres @ turn, -(-len(centres) // tiles_for(len(y))))]


def _items_of(tile: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.concatenate([np.arange(bounds[patch], bounds[patch + 1]) for patch in tile])


def _move(
    task: tuple[int, np.ndarray], now: Round, move: Callable[[Tile, Round], Moved], seed: int, states: States
) -> tuple[np.ndarray, float]:
    """`task` is a tile's number and its patches. Gives its items' new places, and its share of the loss."""
    number, tile = task
    items, rng = _items_of(tile, states.bounds), np.random.default_rng([seed, now.steps.start, tile[0]])
    moved = move(Tile(items, read_edges(tile, states.shelf), states.read(tile), rng), now)
    if now.steps:
        states.write(number, tile, moved.state)
    return moved.y, moved.loss


def numbered_locally(first: np.ndarray, others: np.ndarray, items: int) -> tuple[np.ndarray, np.ndarray]:
    """The items `first` and then the rest of `others`; and `others` as places in that list."""
    touched, places = np.zeros(items, bool), np.empty(items, np.uint32)
    touched[others] = True
    touched[first] = False
    known = np.r_[first, np.flatnonzero(touched)]
    places[known] = np.arange(len(known), dtype=np.uint32)
    return known, places[others]
