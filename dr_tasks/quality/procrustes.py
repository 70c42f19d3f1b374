"""The residual after fitting a map to the data by translation, rotation and dilation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.numerics.vectors import Centred, stays_sparse, vectors
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.dr_tasks.spaces.space import Space

PANEL_VALUES, PANELS_IN_BLOCK = 2**21, 16


def procrustes_scores(
    space: Space, maps: Sequence[np.ndarray], executor: Executor
) -> list[dict[str, float | None]]:
    found = procrustes(space, maps, executor) if space.has_coordinates else [(None, None)] * len(maps)
    return [{"procrustes": share, "procrustes_m2": raw} for share, raw in found]


def procrustes(space: Space, maps: Sequence[np.ndarray], executor: Executor) -> list[tuple[float, float]]:
    """M² = |X|² - (sum of the singular values of X'Y)² / |Y|², for centred X and Y.

    Gives each map's M² as a share of |X|², and raw.
    """
    means = [y.mean(axis=0) for y in maps]
    panel = 4096 if stays_sparse(space) else max(1, PANEL_VALUES // space.rows.shape[1])
    blocks = [(span, [y[span] for y in maps]) for span in row_blocks(space.items, panel * PANELS_IN_BLOCK)]
    products, squares = 0.0, 0.0
    for product, square in executor.map(_moments, blocks, space, np.concatenate(means), panel):
        products, squares = products + product, squares + square
    total, *crosses = np.split(np.asarray(products), np.cumsum([1, *(y.shape[1] for y in maps[:-1])]), axis=1)
    squares -= float((total**2).sum()) / space.items
    explained = [
        np.linalg.norm(cross / (np.linalg.norm(y - mean) or 1), "nuc") ** 2
        for y, mean, cross in zip(maps, means, crosses, strict=True)
    ]
    return [(max(1 - float(part) / squares, 0.0), max(squares - float(part), 0.0)) for part in explained]


def _moments(
    block: tuple[slice, list[np.ndarray]], space: Space, means: np.ndarray, panel: int
) -> tuple[Any, float]:
    """Rows are taken from the first item, so that a large offset costs no digits."""
    span, parts = block
    columns = np.hstack([np.ones((len(parts[0]), 1)), np.hstack(parts) - means])
    origin, products, squares = dense(vectors(space.rows[:1], space.metric))[0], 0.0, 0.0
    for part in row_blocks(span.stop - span.start, panel):
        x = Centred(space.rows[span.start + part.start : span.start + part.stop], space.metric, origin)
        products, squares = products + x.combined(columns[part].T).T, squares + float(x.squares().sum())
    return products, squares
