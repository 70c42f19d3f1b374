"""The neighbour graph, and its exact construction."""

from dataclasses import dataclass

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.space import Space

# A method gets the first width that holds its own k, so its map never depends on what runs beside it.
WIDTHS = (15, 32, 96, 256, 1024)


@dataclass(frozen=True)
class Graph:
    """Each item's nearest others, nearest first: never the item itself, never a gap."""

    indices: np.ndarray  # int32, (items, k)
    distances: np.ndarray  # float64, (items, k)
    recall: dict[int, float] | None = None  # by k, measured on a sample; None when the graph is exact

    def cut(self, k: int) -> "Graph":
        indices, distances = (np.ascontiguousarray(part[:, :k]) for part in (self.indices, self.distances))
        return Graph(indices, distances, self.recall)


def width_for(k: int, items: int) -> int:
    return min(next((width for width in WIDTHS if width >= k), k), items - 1)


def exact_graph(space: Space, k: int, executor: Executor, items: np.ndarray | None = None) -> Graph:
    """The true neighbours of all items, or of the given ones."""
    items = np.arange(space.items) if items is None else items
    blocks = [items[block] for block in space.blocks(executor.block_bytes, len(items))]
    parts = list(executor.map(_neighbours_of, blocks, space, k, resume="exact neighbours"))
    indices, distances = (np.concatenate([part[name] for part in parts]) for name in ("indices", "distances"))
    return Graph(indices, distances)


def _neighbours_of(items: np.ndarray, space: Space, k: int) -> dict[str, np.ndarray]:
    indices, distances = nearest(space.distances(items), k, own=items)
    return {"indices": indices, "distances": distances}
