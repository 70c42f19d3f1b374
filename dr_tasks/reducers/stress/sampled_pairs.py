"""A weighted sample of each item's pairs, from which its whole row can be estimated.

A row's sums are dominated by the items that are near in the data or near in the map. The first
come from the graph. For the second, the map is cut into patches. A patch takes the nearest patches
whole, and then the same number of items from each of a series of rings that double in size.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nearfar.dr_tasks.executor import Executor, Held, row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.locality import patches
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.sne.affinities import ABSENT, gaps_of
from nearfar.dr_tasks.reducers.sne.softmax import Panel
from nearfar.dr_tasks.spaces.distances import distances
from nearfar.dr_tasks.spaces.space import Space

PATCH = 64
WHOLE = 6 * PATCH
FROM_EACH_RING = 80
PATCHES_IN_BLOCK = 32


@dataclass(frozen=True)
class Patchwork:
    items: np.ndarray  # patch after patch
    starts: np.ndarray
    sizes: np.ndarray
    centres: np.ndarray


def sampled_width(items: int) -> int:
    return min(items, WHOLE) + FROM_EACH_RING * (len(_ring_edges(items)) - 1)


def hold_sample(space: Space, graph: Graph, y: np.ndarray, seed: tuple[int, int], executor: Executor) -> Held:
    leaves = patches(y, PATCH)
    sizes = np.array([len(leaf) for leaf in leaves])
    centres = np.array([y[leaf].mean(axis=0) for leaf in leaves])
    patchwork = Patchwork(np.concatenate(leaves).astype(np.int32), np.cumsum(sizes) - sizes, sizes, centres)
    return executor.hold(_panels, row_blocks(len(leaves), PATCHES_IN_BLOCK), patchwork, space, graph, seed)


def _ring_edges(items: int) -> list[int]:
    edges = [min(WHOLE, items)]
    while edges[-1] < items:
        edges.append(min(2 * edges[-1], items))
    return edges


def _panels(
    block: slice, patchwork: Patchwork, space: Space, graph: Graph, seed: tuple[int, int]
) -> list[Panel]:
    panels = []
    for patch in range(block.start, block.stop):
        items = patchwork.items[patchwork.starts[patch] :][: patchwork.sizes[patch]]
        columns, counts = _columns(patchwork, patch, np.random.default_rng([*seed, patch]))
        near = np.ascontiguousarray(graph.indices[items], np.int32)
        sampled = _without(
            _between(space, items, columns), columns, np.column_stack([items, near]), space.items
        )
        gaps = gaps_of(np.hstack([graph.distances[items], sampled]))[0]
        panels.append(Panel(items, near, columns, np.r_[np.ones(near.shape[1]), counts].astype(f32), gaps))
    return panels


def _columns(patchwork: Patchwork, patch: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample of the items, ranked by their patch's distance; and each one's weight."""
    edges = _ring_edges(len(patchwork.items))
    ranks, counts = [np.arange(edges[0])], [np.ones(edges[0])]
    for inner, outer in pairwise(edges):
        size = outer - inner
        drawn = min(FROM_EACH_RING, size)
        ranks.append(inner + (np.arange(drawn) * size + random.integers(size)) // drawn)
        counts.append(np.full(drawn, size / drawn))
    order = np.argsort(((patchwork.centres - patchwork.centres[patch]) ** 2).sum(axis=1), kind="stable")
    ends, rank = np.cumsum(patchwork.sizes[order]), np.concatenate(ranks)
    at = np.searchsorted(ends, rank, side="right")
    return patchwork.items[patchwork.starts[order[at]] + ends[at] - 1 - rank], np.concatenate(counts)


def _between(space: Space, items: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if space.has_coordinates and space.stored is None:
        return distances(space.rows[items], space.rows[columns], space.metric)
    return space.distances(items).take(columns, axis=1)


def _without(sampled: np.ndarray, columns: np.ndarray, known: np.ndarray, items: int) -> np.ndarray:
    """Mark each row's `known` items as absent from the sample, so that none counts twice."""
    places = np.full(items, -1, np.int32)
    places[columns] = np.arange(len(columns))
    found = places[known]
    sampled[np.nonzero(found >= 0)[0], found[found >= 0]] = ABSENT
    return sampled
