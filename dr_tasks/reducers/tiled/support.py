"""The lists of a thin sample, put in the order in which the whole graph supports them.

Among few items, groups that lie close are each other's neighbours, and the sample's map would draw them on
top of each other. The whole graph tells them apart: few of its edges join the followers of the one to those
of the other.
"""

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.neighbours.graph import Graph

CANDIDATES = 96  # of each sampled item, at least
COUNTED_FOLLOWERS = 50  # of each, on average; the edges of more would change little
MOST_TASKS = 16  # each gives a count for every place in the lists


def by_support(lists: Graph, graph: Graph, guides: np.ndarray, executor: Executor) -> Graph:
    """`guides` has the sampled item that each item of `graph` follows. Each place in a list keeps its
    distance, so duplicates stay first. Ties keep their order."""
    runs, stride = graph.runs(MOST_TASKS), -(-graph.items // (COUNTED_FOLLOWERS * lists.items))
    support = np.asarray(sum(executor.map(_joining_edges, runs, stride, graph, guides, lists.indices)))
    order = np.argsort(np.where(lists.distances > 0, -support, -np.inf), axis=1, kind="stable")
    return Graph(np.take_along_axis(lists.indices, order, axis=1), lists.distances)


def _joining_edges(
    shards: list[slice], stride: int, graph: Graph, guides: np.ndarray, listed: np.ndarray
) -> np.ndarray:
    """For each listed pair, the edges in either direction between the followers of the two."""
    own = np.concatenate([guides[shard][::stride] for shard in shards]).repeat(graph.k)
    others = np.concatenate([guides[graph.indices[shard][::stride]].ravel() for shard in shards])
    edges = sparse.csr_array((np.ones(len(own), np.int32), (own, others)), (len(listed),) * 2)
    askers = np.arange(len(listed)).repeat(listed.shape[1])
    return (edges + edges.T)[askers, listed.ravel()].reshape(listed.shape)
