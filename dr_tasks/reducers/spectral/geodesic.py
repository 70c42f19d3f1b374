"""The neighbour graph as one connected, undirected graph, and shortest paths through it."""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

# A piece is linked to at most so many others in a round, which keeps a shattered graph sparse.
LINKS_PER_PIECE = 32

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # from, to, length


def joined_links(space: Space, graph: Graph, executor: Executor) -> tuple[sparse.csr_array, tuple[str, ...]]:
    """Symmetric edge lengths of the graph, with its pieces joined by their shortest links; and the
    warning, if there were pieces. Duplicates are linked by stored zeros."""
    items, k = graph.indices.shape
    edges = [(np.repeat(np.arange(items), k), graph.indices.ravel(), graph.distances.ravel())]
    warnings: list[str] = []
    while True:
        links = _undirected(edges, items)
        count, pieces = connected_components(links, directed=False)
        if count == 1:
            return links, tuple(warnings[:1])
        sentence = (
            f"The graph of {k} neighbours is in {count} pieces, which were joined by their shortest links."
        )
        warnings.append(Note("pieces-joined", sentence, k=k, pieces=int(count)))
        # Every link has an end outside the largest piece, so only those items need their distances.
        outside = np.flatnonzero(pieces != np.bincount(pieces).argmax())
        outside = outside[np.argsort(pieces[outside], kind="stable")]
        blocks = [outside[block] for block in space.blocks(executor.block_bytes // 2, len(outside))]
        found = _concatenated(list(executor.map(_links_from, blocks, space, pieces)))
        edges.append(_shortest_between(found, pieces))


def _links_from(items: np.ndarray, space: Space, pieces: np.ndarray) -> Edges:
    distances, found = space.distances(items), []
    for piece in np.unique(pieces[items]):
        own, others = pieces[items] == piece, np.flatnonzero(pieces != piece)
        part = distances[own]
        edges = (items[own][part.argmin(axis=0)[others]], others, part.min(axis=0)[others])
        found.append(_shortest_between(edges, pieces))
    return _concatenated(found)


def _shortest_between(edges: Edges, pieces: np.ndarray) -> Edges:
    """Of these edges, the shortest from each piece to each of its nearest pieces."""
    start, end, length = edges
    order = np.lexsort((length, pieces[start]))
    pairs = pieces[start].astype(np.int64) * len(pieces) + pieces[end]
    order = order[np.sort(np.unique(pairs[order], return_index=True)[1])]
    origins = pieces[start[order]]
    order = order[np.arange(len(order)) - np.searchsorted(origins, origins) < LINKS_PER_PIECE]
    return start[order], end[order], length[order]


def _concatenated(edges: list[Edges]) -> Edges:
    start, end, length = (np.concatenate(part) for part in zip(*edges, strict=True))
    return start, end, length


def _undirected(edges: list[Edges], items: int) -> sparse.csr_array:
    # Built by hand, because sparse arithmetic drops edges of length 0.
    start, end, length = _concatenated(edges)
    low, high = np.minimum(start, end).astype(np.int64), np.maximum(start, end)
    once = np.unique(low * items + high, return_index=True)[1]
    low, high = low[once].astype(np.int32), high[once].astype(np.int32)
    both_ways = (np.concatenate([high, low]), np.concatenate([low, high]))
    return sparse.csr_array((np.tile(length[once], 2), both_ways), shape=(items, items))


def links_to_model(links: sparse.csr_array) -> dict[str, np.ndarray]:
    return {"link_lengths": links.data, "link_ends": links.indices, "link_starts": links.indptr}


def links_from_model(model: Mapping[str, np.ndarray]) -> sparse.csr_array:
    items = len(model["link_starts"]) - 1
    return sparse.csr_array((model["link_lengths"], model["link_ends"], model["link_starts"]), (items, items))


def paths_from(sources: slice | np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """A block function: lengths of the shortest paths, (sources, items)."""
    entries = np.arange(links.shape[0])[sources, None]
    return _paths(links, entries, np.zeros(entries.shape))


def paths_from_new(distances: np.ndarray, k: int, links: sparse.csr_array) -> np.ndarray:
    """The same for new items with these distances to all items. Each enters by its k nearest."""
    return _paths(links, *nearest(distances, k))


def _paths(links: sparse.csr_array, entries: np.ndarray, tolls: np.ndarray) -> np.ndarray:
    found = np.full((len(entries), links.shape[0]), np.inf)
    starts, ends = links.indptr.astype(np.uint64), links.indices.astype(np.uint32)
    _dijkstra(starts, ends, links.data.astype(np.float64), entries.astype(np.int64, order="C"), tolls, found)
    return found


@numba.njit(nogil=True, cache=True)
def _dijkstra(
    starts: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    entries: np.ndarray,
    tolls: np.ndarray,
    found: np.ndarray,
) -> None:
    """With a binary heap from slot 1 on. `slots` has each item's place in it, 0 before it gets one."""
    items = found.shape[1]
    heap, keys, slots = np.zeros(items + 2, np.uint32), np.empty(items + 2), np.empty(items, np.uint32)
    keys[0] = -np.inf

    def lower(item: int, key: float, size: int) -> int:
        slot: Any = np.int64(slots[item])
        if slot == 0:
            size += 1
            slot = size
        while keys[slot >> 1] > key:
            heap[slot], keys[slot] = heap[slot >> 1], keys[slot >> 1]
            slots[heap[slot]] = slot
            slot >>= 1
        heap[slot], keys[slot], slots[item] = item, key, slot
        return size

    for source in range(len(found)):
        best, size = found[source], 0
        slots[:] = 0
        for entry in range(entries.shape[1]):
            best[entries[source, entry]] = tolls[source, entry]
            size = lower(entries[source, entry], tolls[source, entry], size)
        while size:
            item, reached = heap[1], keys[1]
            last, key, slot = heap[size], keys[size], 1
            keys[size] = np.inf
            size -= 1
            while 2 * slot <= size:
                child = 2 * slot + (keys[2 * slot + 1] < keys[2 * slot])
                if keys[child] >= key:
                    break
                heap[slot], keys[slot] = heap[child], keys[child]
                slots[heap[slot]] = slot
                slot = child
            heap[slot], keys[slot], slots[last] = last, key, slot
            for edge in range(starts[item], starts[item + 1]):
                if reached + lengths[edge] < best[ends[edge]]:
                    best[ends[edge]] = reached + lengths[edge]
                    size = lower(ends[edge], reached + lengths[edge], size)
