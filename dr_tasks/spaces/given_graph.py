"""Distances in a neighbour graph that was made elsewhere: a sparse matrix whose row i lists i's neighbours.

A listed pair has its given distance. Any other pair has the length of its shortest path, and at least a
little more than either item's farthest listed neighbour. So each item's nearest are the listed ones.
"""

import heapq
from typing import Any

import numba
import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import row_blocks

# Each item's distances take a search through the whole graph, so in a larger one only the methods that
# need nothing but neighbours run.
ALL_METHODS_UP_TO = 20_000  # items
GRAPH_METHODS = ("tsne", "umap")
BEYOND = 1 + 1e-9  # far enough not to tie


def reaches(rows: Any) -> np.ndarray:
    """No item that a row does not list is nearer than this."""
    farthest = np.zeros(rows.shape[0])
    filled = np.diff(rows.indptr) > 0
    farthest[filled] = np.maximum.reduceat(rows.data, rows.indptr[:-1][filled])
    return BEYOND * farthest


def graph_distances(graph: Any, items: np.ndarray, unreachable: float) -> np.ndarray:
    """From these items to all, by the whole graph in memory."""
    from scipy.sparse.csgraph import dijkstra

    found, reach = dijkstra(graph, directed=False, indices=items), reaches(graph)
    np.clip(found, reach, unreachable, out=found)
    np.maximum(found, reach[items, None], out=found)
    for listed in (graph[:, items].T.tocoo(), graph[items].tocoo()):  # an item's own list has the last word
        found[listed.coords] = listed.data
    found[np.arange(len(items)), items] = 0
    return found


def nearest_sampled(graph: Any, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each item, the place in the ascending `sample` of the nearest by paths, and the path's length.

    An item that no path joins to the sample gets the first, at an infinite length.
    """
    from scipy.sparse.csgraph import dijkstra

    lengths, _, sources = dijkstra(
        graph, directed=False, indices=sample, return_predecessors=True, min_only=True
    )
    nearest = np.searchsorted(sample, sources)
    nearest[sample] = np.arange(len(sample))
    return nearest, lengths


def sample_distances(graph: Any, sample: np.ndarray, unreachable: float) -> np.ndarray:
    """Among an ascending sample, from one search of the whole graph (Mehlhorn, 1988).

    Two sampled items are joined where an edge joins the items nearest to them. A path through such joins
    is somewhat longer than the shortest.
    """
    from scipy.sparse.csgraph import dijkstra

    (nearest, lengths), joins = nearest_sampled(graph, sample), np.full((len(sample),) * 2, np.inf)
    for block in row_blocks(graph.shape[0], 2**15):
        edges = graph[block].tocoo()
        ends = edges.row + block.start, edges.col
        np.minimum.at(
            joins, (nearest[ends[0]], nearest[ends[1]]), lengths[ends[0]] + edges.data + lengths[ends[1]]
        )
    joined = np.nonzero(np.isfinite(joins))
    joins = dijkstra(sparse.csr_array((joins[joined], joined), joins.shape), directed=False)
    return np.minimum(joins, unreachable, out=joins)


def graph_lists(graph: Any, items: np.ndarray, k: int, unreachable: float) -> tuple[np.ndarray, np.ndarray]:
    """Each item's k nearest: those that it lists, and after them the nearest by paths.

    Only these items' rows are read, unless one of them lists too few.
    """
    own = graph[items]
    counts = np.diff(own.indptr)
    rows = np.repeat(np.arange(len(items)), counts)
    order, places = np.lexsort((own.indices, own.data, rows)), np.arange(own.nnz) - own.indptr[rows]
    indices, distances = np.full((len(items), k), -1, np.int32), np.empty((len(items), k))
    kept = places < k
    indices[rows[kept], places[kept]] = own.indices[order[kept]]
    distances[rows[kept], places[kept]] = own.data[order[kept]]
    if counts.min() < k:
        whole = graph[:]
        edges = tuple(
            (side.indptr.astype(np.int64), side.indices.astype(np.int32, copy=False), side.data)
            for side in (whole, sparse.csr_array(whole.T))
        )
        _extend(edges, items, counts, reaches(own), unreachable, indices, distances)
    return indices, distances


@numba.njit(nogil=True, cache=True)
def _extend(
    edges: Any,
    items: np.ndarray,
    counts: np.ndarray,
    reach: np.ndarray,
    unreachable: float,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Dijkstra's search along the edges in both directions, until each list is full."""
    size, k = len(edges[0][0]) - 1, indices.shape[1]
    # An entry counts only where it holds the number of the current row, so nothing is ever cleared.
    listed, seen, lengths = np.full(size, -1), np.full(size, -1), np.empty(size)
    for row in range(len(items)):
        filled, item = min(counts[row], k), np.int64(items[row])
        for place in range(filled):
            listed[indices[row, place]] = row
        listed[item], seen[item], lengths[item] = row, row, 0.0
        frontier = [(0.0, item)]
        while frontier and filled < k:
            length, node = heapq.heappop(frontier)
            if length > lengths[node]:
                continue
            if listed[node] != row:
                indices[row, filled], distances[row, filled] = node, min(max(length, reach[row]), unreachable)
                listed[node], filled = row, filled + 1
            for starts, others, steps in edges:
                for at in range(starts[node], starts[node + 1]):
                    other, further = np.int64(others[at]), length + steps[at]
                    if seen[other] != row or further < lengths[other]:
                        seen[other], lengths[other] = row, further
                        heapq.heappush(frontier, (further, other))
        for stranger in range(size if filled < k else 0):  # its piece of the graph is too small
            if listed[stranger] != row:
                indices[row, filled], distances[row, filled] = stranger, unreachable
                filled += 1
                if filled == k:
                    break
