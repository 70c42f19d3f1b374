"""A space: items, and the distance between any two of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import BLOCK_BYTES, row_blocks
from nearfar.dr_tasks.spaces import given_graph
from nearfar.dr_tasks.spaces.distances import METRICS, Rows, dense, distances
from nearfar.dr_tasks.spaces.gaps import Gaps, Narrowed

Items = slice | np.ndarray


@dataclass(frozen=True)
class Space:
    """Over stored rows a space pickles as a reference, so it is cheap to send with a block.

    The metric is one of `METRICS` over coordinates; `precomputed`, when `rows` is the complete
    symmetric matrix; `path`, when `rows` is a symmetric sparse matrix of edge lengths; or `neighbours`,
    when `rows` is a neighbour graph that was made elsewhere.
    """

    rows: Rows
    metric: str = "euclidean"
    # (items, items), for the stress family. A pair of weight 0 is unknown, and its entry in `rows`
    # is an estimate.
    weights: Rows | None = None
    # Under `path` and `neighbours`, the distance between items that no path joins.
    unreachable: float = np.inf
    # All pair distances, where they have been computed already.
    stored: Rows | None = None
    # Where far values lie beyond the rest, as `survey.surveyed` finds them.
    gaps: Gaps | None = None

    @property
    def items(self) -> int:
        return self.rows.shape[0]

    @property
    def has_coordinates(self) -> bool:
        return self.metric in METRICS

    @property
    def features(self) -> int | None:
        return self.rows.shape[1] if self.has_coordinates else None

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.rows[:1])

    def distances(self, items: Items) -> np.ndarray:
        """A new float64 array, (these items, all items)."""
        if self.stored is not None:
            return np.array(self.stored[items], dtype=np.float64, order="C")
        if self.metric == "path":
            from scipy.sparse.csgraph import dijkstra

            found = dijkstra(self.rows[:], indices=np.arange(self.items)[items])
            return np.minimum(found, self.unreachable, out=found)
        if self.metric == "neighbours":
            return given_graph.graph_distances(self.rows[:], np.arange(self.items)[items], self.unreachable)
        return self.distances_from(self.rows[items])

    def distances_from(self, rows: Any) -> np.ndarray:
        """From new items. Without coordinates, a new item is its distances to this space's items."""
        if self.has_coordinates:
            return distances(rows, self.rows, self.metric)
        return dense(rows).copy()

    def blocks(self, block_bytes: int = BLOCK_BYTES, items: int | None = None) -> list[slice]:
        """Row blocks, of the space or of `items` queries, whose distances to all items fit the bytes."""
        size = block_bytes // (8 * self.items + 16 * (self.features or 0))
        most = 256 if self.items < 20_000 else 512
        return row_blocks(self.items if items is None else items, min(size, most))

    @property
    def graph_only(self) -> bool:
        """A given neighbour graph that is too large for all its distances to be found."""
        return self.metric == "neighbours" and self.items > given_graph.ALL_METHODS_UP_TO

    def narrowed(self) -> "Space":
        """With its far values brought next to the rest."""
        if not self.gaps:
            return self
        return replace(self, rows=Narrowed(self.rows, self.gaps), stored=None, gaps=None)

    def subset(self, items: np.ndarray) -> "Space":
        """These items alone, in memory."""
        if self.graph_only:
            return Space(given_graph.sample_distances(self.rows[:], items, self.unreachable), "precomputed")
        blocks = [items[block] for block in self.blocks(BLOCK_BYTES // 4, len(items))]
        weights = self.weights
        if weights is not None:
            weights = np.concatenate([weights[block][:, items] for block in blocks])
        if self.has_coordinates:
            return Space(self.rows[items], self.metric, weights)
        return Space(np.concatenate([self.distances(b)[:, items] for b in blocks]), "precomputed", weights)

    def seen_from(self, subset: np.ndarray, items: Items) -> Any:
        """These items, as new items of `self.subset(subset)`."""
        return self.rows[items] if self.has_coordinates else self.distances(items)[:, subset]
