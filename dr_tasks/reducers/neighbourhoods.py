"""What the methods that work on the neighbour graph share."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearfar.dr_tasks.methods.method import Fit, Fitted, Params, Problem, Shape, at_most
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused


class GraphParams(Params):
    k: int = Field(10, ge=1, description="Neighbours of each item")


G = TypeVar("G", bound=GraphParams)


def neighbours(params: GraphParams) -> int:
    return params.k


def resolve(params: G, shape: Shape) -> tuple[G, list[str]]:
    return at_most(params, "k", shape.items - 1, shape)


@dataclass(frozen=True)
class Distinct:
    """One of each set of duplicates. Copies fill each other's neighbourhoods and cut them off from the
    rest, and a map of such a graph shows little but that cut."""

    space: Space
    graph: Graph
    kept: np.ndarray  # the items that stand for the others
    stand_in: np.ndarray  # for every item, a position in `kept`

    def restore(self, fit: Fit) -> Fit:
        """The map of all items, with each copy on its original."""
        facts = {**fit.facts, "duplicates_merged": len(self.stand_in) - len(self.kept)}
        model = {**fit.model, "distinct": self.kept}
        return replace(fit, coordinates=fit.coordinates[self.stand_in], model=model, facts=facts)


def distinct_items(problem: Problem) -> Distinct:
    space, graph, items = problem.space, problem.graph, problem.space.items
    copies, ranks = np.nonzero(graph.distances == 0)
    if not len(copies):
        return Distinct(space, graph, np.arange(items), np.arange(items))
    same = sparse.csr_array((np.ones(len(copies)), (copies, graph.indices[copies, ranks])), (items, items))
    groups = connected_components(same, directed=False)[1]
    kept, stand_in = np.unique(np.unique(groups, return_index=True)[1][groups], return_inverse=True)
    if len(kept) < 2:
        raise Refused("All items are equal, so there is nothing to map.")
    space, k = space.subset(kept), min(graph.indices.shape[1], len(kept) - 1)
    return Distinct(space, neighbour_graph(space, k, problem.executor), kept, stand_in)


def nearest_distinct(fitted: Fitted[G], rows: object) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest distinct fitted items of each new one, and their distances."""
    kept = fitted.fit.model["distinct"]
    found = fitted.space.distances_from(rows).take(kept, axis=1)
    indices, distances = nearest(found, min(fitted.params.k, len(kept)))
    return kept[indices], distances


def adjacency(indices: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """The directed graph with these weights, from arrays of shape (items, k)."""
    items, k = indices.shape
    ends = (np.repeat(np.arange(items, dtype=np.int32), k), indices.ravel())
    return sparse.csr_array((weights.ravel(), ends), shape=(items, items))
