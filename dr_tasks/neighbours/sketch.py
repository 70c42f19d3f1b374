"""A few float32 coordinates for each row, whose distances order the rows nearly as the metric does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.spaces.distances import dense, on_sphere

WIDTHS = (32, 48, 64, 96, 128, 160, 192, 256, 384, 512)
WHOLE_UP_TO = 2048  # features, which are all kept if no sketch is good enough
SURVIVAL = 0.9985  # of a sample's 15 true neighbours, among the 24 nearest in the sketch
PARTITION_WIDTH, SPARSE_COLUMNS = 64, 2**15
FARTHEST = 1e15  # in typical deviations. Squares of it still add up in float32
PANEL_VALUES = 2**19


@dataclass(frozen=True)
class Sketch:
    metric: str
    origin: np.ndarray  # float64, (features,); zeros for sparse rows
    scale: np.ndarray  # float64, one number
    axes: np.ndarray  # float32, (features, width); or (0, 0), where every feature is kept
    columns: np.ndarray  # the features of sparse rows that `axes` is of; empty for dense rows

    @property
    def width(self) -> int:
        return self.axes.shape[1] or len(self.origin)

    def of(self, rows: Any) -> np.ndarray:
        if len(self.columns):
            return _sparse_vectors(rows, self.metric, self.scale)[:, self.columns] @ self.axes
        out = np.empty((rows.shape[0], self.width), np.float32)
        for panel in row_blocks(len(out), max(PANEL_VALUES // rows.shape[1], 64)):
            centred = self.centred(rows[panel])
            out[panel] = centred @ self.axes if self.axes.size else centred
        return out

    def centred(self, rows: Any) -> np.ndarray:
        """All features, as float32 of about unit size."""
        if rows.dtype == np.uint8 and self.metric in ("euclidean", "manhattan"):
            found = np.subtract(dense(rows, np.uint8), self.origin.astype(np.float32))
            return np.multiply(found, np.float32(1 / self.scale), out=found)
        found = (on_sphere(dense(rows), self.metric) - self.origin) / self.scale
        return np.clip(found, -FARTHEST, FARTHEST, out=found).astype(np.float32)


def sample_size(features: int, stays_sparse: bool) -> int:
    return 8192 if stays_sparse else min(max(2**23 // features, 512), 8192)


def fit_sketch(sample: Any, metric: str, searched: bool) -> Sketch:
    """The sample's principal axes. A sketch that is not `searched` only has to cut the bank into regions.

    Medians set the origin and the scale, and far rows are drawn in, so that they do not take over the axes.
    """
    if sparse.issparse(sample):
        return _sparse_sketch(sample, metric)
    features, none = sample.shape[1], np.empty(0, np.int64)
    first = on_sphere(dense(sample[:: max(len(sample) // 255, 1)]), metric)
    origin = np.sort(first, axis=0)[len(first) // 2]
    scale = _typical(np.abs(first - origin).max(axis=1)) or _typical(np.abs(origin)) or 1.0
    whole = Sketch(metric, origin, np.array(scale), np.empty((0, 0), np.float32), none)
    if features <= PARTITION_WIDTH:
        return whole
    points = whole.of(sample)
    lengths = np.linalg.norm(points, axis=1)
    reach = 3 * _typical(lengths) or 1.0
    points *= (reach / np.maximum(lengths, reach))[:, None]
    points -= points.mean(axis=0)
    # With few rows for their features, the axes fit the rows that they were made from unduly well.
    train, test = (points, points) if len(points) >= 4 * features else (points[::2], points[1::2])
    axes = _principal_axes(train)
    width = _enough_axes(test, axes) if searched else PARTITION_WIDTH
    if width is None and features <= WHOLE_UP_TO:
        return whole
    return Sketch(metric, origin, whole.scale, np.ascontiguousarray(axes[:, :width]), none)


def _typical(sizes: np.ndarray) -> float:
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def _principal_axes(points: np.ndarray) -> np.ndarray:
    if len(points) >= points.shape[1]:
        return np.linalg.eigh(points.T @ points)[1][:, ::-1][:, : WIDTHS[-1]]
    weights = np.linalg.eigh(points @ points.T)[1][:, ::-1][:, : WIDTHS[-1]]
    return np.linalg.qr(points.T @ weights)[0]


def _enough_axes(points: np.ndarray, axes: np.ndarray) -> int | None:
    """The fewest under which true neighbours stay near. Tried on the sample."""
    if len(points) < 64:
        return None
    queries, turned = slice(0, None, max(len(points) // 400, 1)), points @ axes
    true = np.einsum("ij,ij->i", points, points) / 2 - points[queries] @ points.T
    near = np.argpartition(true, 15, axis=1)[:, :16]
    found, done = np.zeros_like(true), 0
    for width in (width for width in WIDTHS if width <= min(axes.shape[1], 0.75 * points.shape[1])):
        part, done = turned[:, done:width], width
        found += np.einsum("ij,ij->i", part, part) / 2 - part[queries] @ part.T
        bound = np.partition(found, 24, axis=1)[:, 24:25]
        if (np.take_along_axis(found, near, axis=1) <= bound).mean() >= SURVIVAL:
            return width
    return None


def _sparse_vectors(rows: Any, metric: str, scale: Any) -> Any:
    found = sparse.csr_array(rows).astype(np.float64)
    if metric in ("jaccard", "hamming"):
        found.data = (found.data != 0) * 1.0
    elif metric == "cosine":
        found.data /= np.repeat(np.sqrt(found.power(2).sum(axis=1)), np.diff(found.indptr))
    else:
        found.data = np.clip(found.data / scale, -FARTHEST, FARTHEST)
    return found.astype(np.float32)


def _sparse_sketch(sample: Any, metric: str) -> Sketch:
    """Over the sample's most frequent features."""
    from sklearn.utils.extmath import randomized_svd

    scale = np.array(_typical(np.abs(sample.data)) or 1.0)
    used, counts = np.unique(np.r_[0, sample.indices], return_counts=True)
    columns = np.sort(used[np.argsort(-counts, kind="stable")[:SPARSE_COLUMNS]])
    vectors = _sparse_vectors(sample, metric, scale)[:, columns]
    vectors.data = np.clip(vectors.data, -100, 100)
    axes = randomized_svd(vectors, PARTITION_WIDTH, n_iter=3, random_state=0)[2].T
    return Sketch(metric, np.zeros(0), scale, np.ascontiguousarray(axes, np.float32), columns)
