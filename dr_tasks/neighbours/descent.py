"""pynndescent as the engine of a region, for sparse rows and for metrics that are no matrix product."""

import warnings
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.neighbours.sketch import FARTHEST, Sketch
from nearfar.dr_tasks.numerics.numba_threads import NUMBA_THREADS
from nearfar.dr_tasks.spaces.distances import dense, distances


def descend(rows: Any, count: int, sketch: Sketch, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For the first `count` rows, `width` near rows and their exact distances: infinite in a gap."""
    if rows.shape[0] <= 2 * width:
        listed = np.tile(np.arange(rows.shape[0]), (count, 1))
    else:
        listed = _near_rows(rows, sketch, width)[:count]
    found = np.empty(listed.shape)
    for block in row_blocks(count, 64 if sparse.issparse(rows) else 8):
        needed, columns = np.unique(np.maximum(listed[block], 0), return_inverse=True)
        between = distances(rows[block], rows[needed], sketch.metric)
        found[block] = np.take_along_axis(between, columns.reshape(listed[block].shape), axis=1)
    return listed, np.where(listed < 0, np.inf, found)


def _near_rows(rows: Any, sketch: Sketch, width: int) -> np.ndarray:
    from pynndescent import NNDescent

    points, metric = _points(rows, sketch)
    numba.get_num_threads()  # settles the threading layer; one of them aborts on concurrent calls
    with (
        NUMBA_THREADS if numba.threading_layer() == "workqueue" else nullcontext(),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Failed to correctly find")  # such gaps are repaired
        return NNDescent(
            points,
            metric,
            n_neighbors=width,
            max_candidates=min(width, 30),
            delta=0.005,
            random_state=0,
            n_jobs=1,  # another number of threads would give another graph
        ).neighbor_graph[0]


def _points(rows: Any, sketch: Sketch) -> tuple[Any, str]:
    """Rows of a size that float32 holds, and pynndescent's metric that orders them rightly."""
    counted = sketch.metric in ("jaccard", "hamming")
    if sparse.issparse(rows):
        points = sparse.csr_matrix(rows, dtype=np.float64, copy=True)
        points.data = np.clip(points.data / (1 if counted else sketch.scale), -FARTHEST, FARTHEST)
        points.eliminate_zeros()
        points.indices, points.indptr = points.indices.astype(np.int32), points.indptr.astype(np.int32)
        return points.astype(np.float32), sketch.metric
    if counted:
        return dense(rows, np.float32).copy(), sketch.metric
    points = np.empty(rows.shape, np.float32)
    for panel in row_blocks(len(rows), 2**19 // rows.shape[1]):
        points[panel] = sketch.centred(rows[panel])
    return points, "manhattan" if sketch.metric == "manhattan" else "euclidean"
