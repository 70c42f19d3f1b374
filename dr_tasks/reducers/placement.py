"""Place each new item where its own loss against the fixed map is least."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfar.dr_tasks.numerics.ordering import nearest

# From points, (items, dims), to each item's own loss and gradient.
OwnLoss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

CANDIDATES = 5
STEPS = 25


def place_alone(own_loss: OwnLoss, distances: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Start on the best of the item's nearest fitted items, then descend."""
    candidates = coordinates[nearest(distances, min(CANDIDATES, len(coordinates)))[0]]
    losses = [own_loss(candidates[:, rank])[0] for rank in range(candidates.shape[1])]
    points = candidates[np.arange(len(candidates)), np.argmin(losses, axis=0)]
    return descend_alone(own_loss, points, 0.01 * coordinates.std(axis=0).max())


def descend_alone(own_loss: OwnLoss, start: np.ndarray, stride: float, reach: Any = np.inf) -> np.ndarray:
    """`stride` is the length of the first step, and no item ends farther than its `reach` from its start.

    Every item has its own Barzilai-Borwein step length and takes the same number of steps, so
    none depends on the others in its batch.
    """
    points = start.copy()
    loss, gradient = own_loss(points)
    rate = stride / np.maximum(np.linalg.norm(gradient, axis=1), 1e-30)
    for _ in range(STEPS):
        step = -rate[:, None] * gradient
        trial_loss, trial_gradient = own_loss(points + step)
        better = (trial_loss < loss) & (np.linalg.norm(points + step - start, axis=1) <= reach)
        bend = (step * (trial_gradient - gradient)).sum(axis=1)
        secant = np.divide((step * step).sum(axis=1), bend, out=np.full_like(bend, np.inf), where=bend > 0)
        rate = np.clip(secant, rate / 10, np.where(better, 4 * rate, rate / 2))
        points[better] += step[better]
        loss[better], gradient[better] = trial_loss[better], trial_gradient[better]
    return points
