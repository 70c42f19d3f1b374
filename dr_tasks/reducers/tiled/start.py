"""The start of a tiled fit: a sample is mapped whole, and the other items follow it through the graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from nearfar.dr_tasks.executor import Executor, Threads, gathered, row_blocks
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of
from nearfar.dr_tasks.methods.method import Problem
from nearfar.dr_tasks.methods.recipe import Recipe, make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.neighbours.graph import Graph, width_for
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.numerics.vector_math import f32, kernel
from nearfar.dr_tasks.reducers.tiled.support import CANDIDATES, by_support
from nearfar.dr_tasks.spaces.given_graph import nearest_sampled
from nearfar.dr_tasks.spaces.samples import subset_of
from nearfar.dr_tasks.spaces.space import Space

SAMPLE_SHARE, LEAST_SAMPLE, MOST_SAMPLE = 0.1, 500, 20_000
SAMPLE_BYTES = 2**28  # of the sample's rows, or of its distances
SHARD_ITEMS = 2**16
REVISIONS = 3  # passes in which every item chooses its guide anew
GUIDES = 9  # placed neighbours, of which an item follows the most central
MOST_PASSES = 12
SCATTER = 0.5  # round the guide, in distances between neighbours of the sample


@dataclass(frozen=True)
class SampleFit:
    """How the sample is mapped, as one task. Its rows and its graph come from all workers."""

    neighbours: int  # 0 if it needs no graph
    map_whole: Callable[[Space, Any], np.ndarray]  # from the sample and its graph

    @classmethod
    def by_method(cls, problem: Problem, method: str, **params: Any) -> "SampleFit":
        shape = shape_of(problem.space, problem.dims)
        shape = replace(shape, items=sample_size(shape.items, shape.features), graph_only=False)
        recipe = make_recipe(find_method(method), params, shape, problem.seed)
        return cls(recipe.neighbours, partial(_by_recipe, recipe))


def _by_recipe(recipe: Recipe, sample: Space, graph: Graph | None) -> np.ndarray:
    return fit_map(recipe, sample, Threads(1), graph).coordinates


def sample_size(items: int, features: int | None) -> int:
    room = SAMPLE_BYTES // (8 * features) if features else int((SAMPLE_BYTES / 8) ** 0.5)
    return min(items, max(LEAST_SAMPLE, min(int(SAMPLE_SHARE * items), MOST_SAMPLE, room)))


def sample_of(space: Space, seed: int) -> np.ndarray:
    size = sample_size(space.items, space.features)
    return np.sort(np.random.default_rng(seed).choice(space.items, size, replace=False))


def is_thin(space: Space) -> bool:
    """Whether its sample has to be less than the usual share."""
    return sample_size(space.items, space.features) < int(SAMPLE_SHARE * space.items)


def spread_start(problem: Problem, fit: SampleFit) -> np.ndarray:
    """float32 coordinates of all items, each near the item of the sample that it follows."""
    space, executor = problem.space, problem.executor
    sample, shards = sample_of(space, problem.seed), row_blocks(space.items, SHARD_ITEMS)
    part = subset_of(space, sample, executor)
    if fit.neighbours and is_thin(space):
        # With all on one spot, an item follows its nearest neighbour that has a guide.
        guides = _first_guides(problem, sample, np.zeros((len(sample), 1), f32))
        lists = _lists(part, max(fit.neighbours, CANDIDATES), executor)
        (places,) = executor.map(_map_sample, [fit], part, by_support(lists, problem.graph, guides, executor))
    else:
        graph = _lists(part, fit.neighbours, executor) if fit.neighbours else None
        (places,) = executor.map(_map_sample, [fit], part, graph)
        guides = _first_guides(problem, sample, places)
    del part
    # An item's first guide came from the few neighbours that had a place then. Now all of them have one.
    for _ in range(REVISIONS):
        guides = gathered(
            executor.map(_guides_in_graph, shards, problem.graph, guides, places, True), len(guides)
        )
    gap = float(np.median(KDTree(places).query(places, 2)[0][:, 1])) or 1e-3
    start = np.random.default_rng(problem.seed).standard_normal((space.items, problem.dims), f32)
    start *= f32(SCATTER * gap)
    start += places[guides]
    return start


def _lists(sample: Space, k: int, executor: Executor) -> Graph:
    return neighbour_graph(sample, width_for(min(k, sample.items - 1), sample.items), executor)


def _map_sample(fit: SampleFit, sample: Space, graph: Graph | None) -> np.ndarray:
    return np.ascontiguousarray(fit.map_whole(sample, graph), f32)


def _first_guides(problem: Problem, sample: np.ndarray, places: np.ndarray) -> np.ndarray:
    space, executor = problem.space, problem.executor
    guides, shards = np.full(space.items, -1, np.int32), row_blocks(space.items, SHARD_ITEMS)
    guides[sample] = np.arange(len(sample))
    for _ in range(MOST_PASSES):
        if not (waiting := [rows for rows in shards if guides[rows].min() < 0]):
            break
        found = list(executor.map(_guides_in_graph, waiting, problem.graph, guides, places))
        for rows, part in zip(waiting, found, strict=True):
            guides[rows] = part
    # A closed group, such as many copies of one item, may have no path to the sample.
    cut_off = np.flatnonzero(guides < 0)
    blocks = [cut_off[block] for block in row_blocks(len(cut_off), SHARD_ITEMS)]
    parts = executor.map(_guides_in_data, blocks, space, sample, executor.block_bytes)
    guides[cut_off] = gathered(parts, len(cut_off))
    return guides


def _guides_in_graph(
    rows: slice, graph: Graph, guides: np.ndarray, places: np.ndarray, anew: bool = False
) -> np.ndarray:
    chosen = np.full_like(guides[rows], -1) if anew else guides[rows].copy()
    return _most_central(guides[graph.indices[rows]], chosen, places)


@kernel
def _most_central(offered: Any, chosen: Any, places: Any) -> np.ndarray:
    """A mean of the neighbours' places could lie between two clusters, so one of those places is taken."""
    first = np.empty(GUIDES, np.int32)
    for i in range(len(chosen)):
        if chosen[i] >= 0:
            continue
        count, least = 0, np.inf
        for guide in offered[i]:
            if guide >= 0 and count < GUIDES:
                first[count] = guide
                count += 1
        for a in range(count):
            total = 0.0
            for b in range(count):
                for axis in range(places.shape[1]):
                    total += abs(places[first[a], axis] - places[first[b], axis])
            if total < least:
                least, chosen[i] = total, first[a]
    return chosen


def _guides_in_data(items: np.ndarray, space: Space, sample: np.ndarray, budget: int) -> np.ndarray:
    if space.graph_only:
        return nearest_sampled(space.rows[:], sample)[0][items]
    part = space.subset(sample)
    blocks = (part if space.has_coordinates else space).blocks(budget, len(items))
    seen = (space.seen_from(sample, items[block]) for block in blocks)
    return np.concatenate([part.distances_from(rows).argmin(axis=1) for rows in seen])
