"""Overlapping cells that follow the data's geometry: each item joins its two nearest k-means centres."""

import warnings
from dataclasses import dataclass

import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.spaces.distances import dense, on_sphere
from nearfar.dr_tasks.spaces.space import Space

OVERLAP = 2
SAMPLE_FOR_CENTRE = 200
PANEL_VALUES = 2**22


@dataclass(frozen=True)
class Frame:
    """Rows as float32 of about unit size, in which Euclidean order is the metric's (but Manhattan's)."""

    space: Space
    origin: np.ndarray
    scale: float

    @classmethod
    def of(cls, space: Space) -> "Frame":
        first = on_sphere(
            dense(space.rows[: max(2, PANEL_VALUES // 16 // space.rows.shape[1])]), space.metric
        )
        origin = first.mean(axis=0)
        return cls(space, origin, float(np.abs(first - origin).max() or np.abs(origin).max() or 1))

    def points(self, items: np.ndarray) -> np.ndarray:
        rows = self.space.rows[items]
        out = np.empty(rows.shape, np.float32)
        for panel in row_blocks(len(items), PANEL_VALUES // 16 // rows.shape[1]):
            out[panel] = (on_sphere(dense(rows[panel]), self.space.metric) - self.origin) / self.scale
        return out

    def distances(self, lengths: np.ndarray) -> np.ndarray:
        """Lengths between points, as the space's distances."""
        found = lengths.astype(np.float64) * self.scale
        return found**2 / 2 if self.space.metric in ("cosine", "correlation") else found


@dataclass(frozen=True)
class Partition:
    cells: list[np.ndarray]  # each cell's items, ascending
    membership: np.ndarray  # (items, OVERLAP): an item's cells, its home first


def partition(frame: Frame, most: int, executor: Executor) -> Partition:
    """No cell holds more than `most` items."""
    items = frame.space.items
    count = max(OVERLAP + 1, -(-3 * OVERLAP * items // (2 * most)))
    (found,) = executor.map(_centres, [count], frame, most, resume="centres")
    blocks = row_blocks(items, 4 * PANEL_VALUES // frame.space.rows.shape[1])
    parts = list(
        executor.map(_nearest_centres, blocks, frame, found["centres"], found["axis"], resume="cells")
    )
    nearest, along = (np.concatenate([part[name] for part in parts]) for name in ("nearest", "along"))

    # A crowded cell is sliced along the data's main axis.
    places = np.lexsort((np.repeat(along, OVERLAP), nearest.ravel()))
    cells: list[np.ndarray] = []
    membership = np.empty(items * OVERLAP, np.int32)
    for crowd in np.split(places, np.flatnonzero(np.diff(nearest.ravel()[places])) + 1):
        for piece in np.array_split(crowd, -(-len(crowd) // most)):
            membership[piece] = len(cells)
            cells.append(np.sort(piece // OVERLAP))
    return Partition(cells, membership.reshape(items, OVERLAP))


def _centres(count: int, frame: Frame, most: int) -> dict[str, np.ndarray]:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    items = frame.space.items
    size = min(items, max(4 * count, min(SAMPLE_FOR_CENTRE * count, most)))
    sample = frame.points(np.sort(np.random.default_rng(0).choice(items, size, replace=False)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct items
        centres = KMeans(count, max_iter=20, random_state=0).fit(sample).cluster_centers_
    return {
        "centres": centres,
        "axis": np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[2][0],
    }


def _nearest_centres(
    block: slice, frame: Frame, centres: np.ndarray, axis: np.ndarray
) -> dict[str, np.ndarray]:
    points = frame.points(np.arange(block.start, block.stop))
    farness = (centres**2).sum(axis=1) / 2 - points @ centres.T
    return {"nearest": np.argsort(farness, axis=1)[:, :OVERLAP].astype(np.int32), "along": points @ axis}
