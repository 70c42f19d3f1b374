"""A fit beside far values: the space that a method sees, and the way back to true distances."""

from dataclasses import replace

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.method import Fit, Method
from nearfar.dr_tasks.spaces.checks import value_blocks
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.dr_tasks.spaces.gaps import Narrowed
from nearfar.dr_tasks.spaces.space import Space

NARROWED_MAP = "narrowed_map"  # in a model: the coordinates before far items were moved out


def narrows(method: Method, space: Space) -> bool:
    return bool(space.gaps) and method.far_values != "kept"


def widened(method: Method, space: Space, fit: Fit, executor: Executor) -> Fit:
    """From the fit of `space.narrowed()`. Its loss remains that of the narrowed space."""
    fit = replace(fit, facts={**fit.facts, "far_values": method.far_values})
    if method.far_values != "restored":
        return fit
    coordinates = moved_out(fit.coordinates, fit.coordinates, space.rows, space, executor, together=True)
    return replace(fit, coordinates=coordinates, model={**fit.model, NARROWED_MAP: fit.coordinates})


def moved_out(
    points: np.ndarray,
    around: np.ndarray,
    rows: Rows,
    space: Space,
    executor: Executor,
    together: bool = False,
) -> np.ndarray:
    """The rows' points, each moved away from the middle of the map `around` by the length that it lost.

    `together` moves items that lost the same length as one body, so that a far cluster keeps its shape.
    """
    blocks, narrowed = value_blocks(rows, executor.block_bytes), Narrowed(rows, space.gaps or ())
    lengths = np.concatenate(list(executor.map(_lost, blocks, narrowed, space.metric)))
    away = points - np.median(around, axis=0)
    if together:
        groups = np.unique(lengths.astype(np.float32), return_inverse=True)[1]
        away = np.column_stack([np.bincount(groups, axis)[groups] for axis in away.T])
    norms = np.linalg.norm(away, axis=1, keepdims=True)
    return points + lengths[:, None] * np.divide(away, norms, out=np.zeros_like(away), where=norms > 0)


def _lost(block: slice, narrowed: Narrowed, metric: str) -> np.ndarray:
    return narrowed.lost_lengths(block, metric)
