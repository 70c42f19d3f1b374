"""The neighbour graph, and its exact construction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import BLOCK_BYTES, Executor, row_blocks
from nearfar.dr_tasks.neighbours.shuffle import Arrays
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.dr_tasks.spaces.given_graph import graph_lists
from nearfar.dr_tasks.spaces.space import Space

# A method gets the first width that holds its own k, so its map never depends on what runs beside it.
WIDTHS = (15, 32, 96, 256, 1024)
EXACT_UP_TO = 30_000  # items
# Up to here, an approximate search finds t-SNE's 96 neighbours at least, so one search serves a whole run.
# Beyond, the methods ask for few, and the wider graph would cost more than the second search that it saves.
WIDE_UP_TO, WIDE = 200_000, 96
SHARD_EDGES = 2**21

# `keep(start, indices, distances)` runs in the task that finished a shard, and gives what the driver gets.
Keep = Callable[[int, np.ndarray, np.ndarray], Arrays]


@dataclass(frozen=True)
class Graph:
    """Each item's nearest others, nearest first: never the item itself, never a gap.

    The two arrays are in memory, or in the store. There they pickle as references, and block functions
    `read` their own shards.
    """

    indices: Any  # int32, (items, k)
    distances: Any  # float64, (items, k)
    recall: dict[int, float] | None = None  # by k, measured on a sample; None when the graph is exact

    @property
    def items(self) -> int:
        return self.indices.shape[0]

    @property
    def k(self) -> int:
        return self.indices.shape[1]

    def shards(self) -> list[slice]:
        return row_blocks(self.items, power_of_two(SHARD_EDGES // self.k))

    def runs(self, most: int) -> list[list[slice]]:
        """The shards, in no more than so many runs."""
        shards = self.shards()
        return [shards[run] for run in row_blocks(len(shards), -(-len(shards) // most))]

    def read(self, items: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.indices[items], self.distances[items]

    def cut(self, k: int) -> "Graph":
        return Graph(_first_columns(self.indices, k), _first_columns(self.distances, k), self.recall)

    def loaded(self) -> "Graph":
        return Graph(*self.read(slice(None)), self.recall)


def _first_columns(rows: Rows, k: int) -> Rows:
    if isinstance(rows, np.ndarray):
        return np.ascontiguousarray(rows[:, :k])
    return _FirstColumns(rows, k) if k < rows.shape[1] else rows


@dataclass(frozen=True)
class _FirstColumns:
    """Of stored rows. They are read in pieces, so the wider array is never held."""

    rows: Rows
    k: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], self.k

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    def __getitem__(self, items: slice | np.ndarray) -> np.ndarray:
        wanted = np.arange(*items.indices(self.shape[0])) if isinstance(items, slice) else np.asarray(items)
        out, order = np.empty((len(wanted), self.k), self.dtype), np.argsort(wanted, kind="stable")
        for piece in row_blocks(len(wanted), power_of_two(SHARD_EDGES // self.rows.shape[1])):
            out[order[piece]] = self.rows[wanted[order[piece]]][:, : self.k]
        return out


def power_of_two(at_most: int) -> int:
    return 1 << max(int(at_most).bit_length() - 1, 0)


def width_for(k: int, items: int) -> int:
    if EXACT_UP_TO < items <= WIDE_UP_TO:
        k = max(k, WIDE)
    return min(next((width for width in WIDTHS if width >= k), k), items - 1)


def exact_graph(space: Space, k: int, executor: Executor, items: np.ndarray | None = None) -> Graph:
    """The true neighbours of all items, or of the given ones."""
    items = np.arange(space.items) if items is None else items
    blocks = [items[block] for block in space.blocks(executor.block_bytes, len(items))]
    parts = list(executor.map(_neighbours_of, blocks, space, k, resume="exact neighbours"))
    indices, distances = (np.concatenate([part[name] for part in parts]) for name in ("indices", "distances"))
    return Graph(indices, distances)


def _neighbours_of(items: np.ndarray, space: Space, k: int) -> Arrays:
    indices, distances = exact_lists(items, space, k)
    return {"indices": indices, "distances": distances}


def exact_lists(
    items: np.ndarray, space: Space, k: int, block_bytes: int = BLOCK_BYTES
) -> tuple[np.ndarray, np.ndarray]:
    """The true neighbours of these items, and their distances, within one task."""
    if space.metric == "neighbours":
        return graph_lists(space.rows, items, k, space.unreachable)
    blocks = (items[block] for block in space.blocks(block_bytes, len(items)))
    indices, distances = zip(*(nearest(space.distances(own), k, own) for own in blocks), strict=True)
    return np.concatenate(indices), np.concatenate(distances)
