"""A bounded sample of a space, held in memory, and distances to it.

The findings use distances alone, so they serve pixels, sparse rows, matrices and graphs alike.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import BLOCK_BYTES, Executor, row_blocks
from nearfar.dr_tasks.spaces.samples import rows_at
from nearfar.dr_tasks.spaces.space import Space

K = 15  # neighbours of an item
BY_PATHS = ("path", "neighbours")  # metrics under which an item's distances take a search of the whole graph
BLOCK_ITEMS = 4096
SAMPLE_BYTES = 64 * 2**20
FEWEST = 200  # items of a sample, however wide the rows are


def lengths(distances: np.ndarray, metric: str) -> np.ndarray:
    """Cosine and correlation distances grow as the square of a length, so they are turned into chords."""
    return np.sqrt(2 * np.maximum(distances, 0)) if metric in ("cosine", "correlation") else distances


def intrinsic_dimension(inner: np.ndarray, reach: np.ndarray, k: int) -> float:
    """From the lengths to neighbour k // 3 + 1 and to the last. Copies would be among the nearer ones."""
    usable = inner > 0
    growth = np.median(np.log(reach[usable] / inner[usable])) if usable.any() else 0
    return float((1 / np.arange(k // 3 + 1, k)).sum() / growth) if growth > 0 else 1.0


def draw(items: int | np.ndarray, size: int, seed: int = 0) -> np.ndarray:
    """Up to `size` of the items, in order."""
    items = np.arange(items) if isinstance(items, int) else items
    if len(items) <= size:
        return items
    return np.sort(np.random.default_rng(seed).choice(items, size, replace=False))


def affordable(space: Space, size: int) -> int:
    """`size`, or fewer items where their rows would be too large to send to every worker."""
    if not space.has_coordinates:
        return size
    first = space.rows[: min(space.items, 16)]
    held = 2 * first.data.nbytes if sparse.issparse(first) else first.nbytes
    return min(size, max(FEWEST, SAMPLE_BYTES * first.shape[0] // max(held, 1)))


@dataclass(frozen=True)
class Sample:
    space: Space
    items: np.ndarray
    rows: Any  # in memory; None without coordinates

    @classmethod
    def of(cls, space: Space, items: np.ndarray, executor: Executor) -> "Sample":
        return cls(space, items, rows_at(space, items, executor) if space.has_coordinates else None)

    def lengths_from(self, items: np.ndarray) -> np.ndarray:
        """(these items of the space, the sample)."""
        space = self.space
        if space.has_coordinates:
            spans = row_blocks(len(items), BLOCK_BYTES // (64 * space.rows.shape[1]) + 64)
            return np.concatenate([self.lengths_from_rows(space.rows[items[span]]) for span in spans])
        if space.metric in BY_PATHS and space.stored is None and len(items) > len(self.items):
            return _between(space, self.items, items).T  # fewer searches for shortest paths
        return _between(space, items, self.items)

    def lengths_from_rows(self, rows: Any) -> np.ndarray:
        """Of new items. Without coordinates, a new item is its distances to all the space's items."""
        if not self.space.has_coordinates:
            return self.space.distances_from(rows)[:, self.items]
        return lengths(Space(self.rows, self.space.metric).distances_from(rows), self.space.metric)

    def lengths_within(self) -> np.ndarray:
        """float32, (the sample, the sample), in units of a typical length so that squares stay in range."""
        if self.space.graph_only:  # all from one search, so they are a little too long
            between = self.space.subset(self.items).rows[:]
            return (between / (between.mean() or 1)).astype(np.float32)
        found, unit = np.empty((len(self.items),) * 2, np.float32), 0.0
        for block in row_blocks(len(self.items), 512):
            held = self.rows is not None
            part = self.lengths_from_rows(self.rows[block]) if held else self.lengths_from(self.items[block])
            unit = unit or float(part.mean())
            found[block] = part / (unit or 1)
        return found


def _between(space: Space, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    blocks = space.blocks(BLOCK_BYTES // 4, len(these))
    return np.concatenate([space.distances(these[block])[:, those] for block in blocks])


def item_blocks(space: Space, items: int) -> list[slice]:
    """Blocks of items that are each measured against a sample. `BY_PATHS`, each costs as much as a
    search from every item of the sample, so there are few."""
    return row_blocks(items, max(BLOCK_ITEMS, items // 8) if space.metric in BY_PATHS else BLOCK_ITEMS)
