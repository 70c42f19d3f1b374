"""The true neighbours of a sample of items. They set the effort of a search, and measure its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.neighbours.cells import Cells
from nearfar.dr_tasks.neighbours.kernels import empty_lists, insert
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.distances import distances

TARGET = 0.98
# The share of true neighbours that must lie in probed cells. The margin is for the sample's error, and
# for the neighbours that a short list drops.
COVERAGE = 0.988
QUERIES = 400
PANEL_ROWS = 8192


@dataclass(frozen=True)
class Truth:
    queries: np.ndarray  # ascending
    indices: np.ndarray
    distances: np.ndarray
    on_sphere: bool = False  # a graph's distances then come from unit vectors, perhaps in float32

    @property
    def widths(self) -> list[int]:
        return sorted({min(15, self.indices.shape[1]), self.indices.shape[1]})

    def recall(self, found: np.ndarray) -> dict[int, float]:
        """From the distances that a graph gives the queries. A neighbour that ties with the k-th counts."""
        bounds = self.distances * (1 + 1e-5) + (2e-7 * np.sqrt(self.distances) if self.on_sphere else 0)
        return {k: float((found[:, :k] <= bounds[:, k - 1 : k]).mean()) for k in self.widths}


def nearest_in_block(
    queries: np.ndarray, query_rows: Any, rows: Any, start: int, metric: str, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest others of each query, among rows that begin at item `start`."""
    lists, places = empty_lists(len(queries), k), np.arange(len(queries))
    for panel in row_blocks(rows.shape[0], PANEL_ROWS):
        found = distances(query_rows, rows[panel], metric)
        columns, lengths = nearest(found, min(k + 1, found.shape[1]))
        insert(places, queries, columns + np.int32(start + panel.start), lengths, *lists)
    return lists


def probes_needed(
    cells: Cells, points: np.ndarray, homes: np.ndarray, widths: list[int], most: int, by_region: bool
) -> tuple[int, bool]:
    """The fewest probes that reach `COVERAGE` of the true neighbours, and whether `most` are enough.

    `points` are the queries' sketches, and `homes` the cells of their true neighbours.
    """
    group = np.append(cells.region if by_region else np.arange(len(cells.region)), -1)
    count, most = 4, min(most, len(cells.centres))
    while True:
        count = min(count, most)
        probed = group[cells.probes(points, count)]
        seen = np.zeros((len(points), len(group)), bool)
        np.put_along_axis(seen, probed, True, axis=1)
        reached = np.take_along_axis(seen, group[homes], axis=1)
        enough = min(reached[:, :k].mean() for k in widths) >= COVERAGE
        if enough or count == most:
            return count, bool(enough)
        count += max(1, count // 8)
