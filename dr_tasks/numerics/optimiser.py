"""L-BFGS for losses summed in float32, and the start that it is given.

SciPy's L-BFGS-B spends as long on a step as the pair loop does, and gives up when rounding noise
reaches its line search. This one keeps the best point that it has seen.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from nearfar.dr_tasks.executor import single_blas

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

MEMORY = 10
TRIALS = 12
JITTER = 1e-4


def unit_start(coordinates: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """The start in units of its own root-mean-square radius, and that unit.

    A little noise parts items that coincide and opens axes that are all zero: no gradient would.
    """
    centred = coordinates - np.median(coordinates, axis=0)
    unit = float(np.sqrt(centred.var(axis=0).sum())) or 1.0
    return centred / unit + np.random.default_rng(seed).normal(0, JITTER, centred.shape), unit


def minimise(
    objective: Objective,
    start: np.ndarray,
    iterations: int,
    tolerance: float = 1e-5,
    stride: float = 0.02,
    window: int = 10,
) -> tuple[np.ndarray, list[float]]:
    """The end point, and the loss at the start and after each step, which never rises.

    Stops early when the last `window` steps gained less than `tolerance` of the loss each.
    `stride` is the root-mean-square move of the first trial step.
    """
    with single_blas():
        point = start
        loss, gradient = objective(point)
        history, curvature = [loss], deque[tuple[np.ndarray, np.ndarray, float]](maxlen=MEMORY)
        while len(history) <= iterations and gradient.any():
            if curvature:
                direction = _direction(gradient, curvature)
            else:
                direction = gradient * (-stride * np.sqrt(len(point)) / np.linalg.norm(gradient))
            found = _line_search(objective, point, loss, gradient, direction)
            if found is None:
                if not curvature:
                    break
                curvature.clear()
                continue
            step, change = (found[0] - point).ravel(), (found[2] - gradient).ravel()
            if (product := float(step @ change)) > 0:
                curvature.append((step, change, product))
            point, loss, gradient = found
            history.append(loss)
            if len(history) > window and history[-1 - window] - loss <= window * tolerance * abs(loss):
                break
    return point, history


def _direction(gradient: np.ndarray, curvature: deque[tuple[np.ndarray, np.ndarray, float]]) -> np.ndarray:
    """Nocedal's two-loop recursion."""
    direction, shares = -gradient.ravel(), []
    for step, change, product in reversed(curvature):
        shares.append(step @ direction / product)
        direction -= shares[-1] * change
    _, change, product = curvature[-1]
    direction *= product / (change @ change)
    for (step, change, product), share in zip(curvature, reversed(shares), strict=True):
        direction += (share - change @ direction / product) * step
    return direction.reshape(gradient.shape)


def _line_search(
    objective: Objective, point: np.ndarray, loss: float, gradient: np.ndarray, direction: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A step that meets the weak Wolfe conditions, or at least lowers the loss, or None."""
    slope = np.vdot(gradient, direction)
    best, length, short, long = None, 1.0, 0.0, np.inf
    for _ in range(TRIALS):
        trial = point + length * direction
        trial_loss, trial_gradient = objective(trial)
        if trial_loss < min(loss + 1e-4 * length * slope, best[1] if best else loss):
            best, short = (trial, trial_loss, trial_gradient), length
            if long < np.inf or np.vdot(trial_gradient, direction) >= 0.9 * slope:
                break
        elif best:
            break
        else:
            long = length
        length = 3 * short if best else long / 3
    return best
