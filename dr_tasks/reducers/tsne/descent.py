"""t-SNE's gradient descent, with momentum and a gain for each coordinate, as in the paper."""

from typing import Any, NamedTuple

import numpy as np

from nearfar.dr_tasks.numerics.vector_math import f32, kernel

LONGEST_STEP = 5.0
RECORD_EVERY = 50  # steps, for the loss
COARSE_SPACING, FINE_SPACING = 0.5, 0.28


class Setting(NamedTuple):
    exaggeration: float
    momentum: float
    spacing: float  # of the repulsion's grid
    longest: float = LONGEST_STEP  # move of an item


def schedule(iterations: int, exaggeration: float) -> list[Setting]:
    """Clusters gather under exaggeration, which then fades, and the map expands with more momentum."""
    early = np.r_[np.full(iterations // 10, exaggeration), np.geomspace(exaggeration, 1, iterations // 5)]
    late = iterations - len(early)
    return [
        *(Setting(float(factor), 0.8, COARSE_SPACING) for factor in early),
        *(Setting(1.0, 0.95, COARSE_SPACING if at < 0.8 * late else FINE_SPACING) for at in range(late)),
    ]


@kernel
def advance(y: Any, gradient: Any, state: Any, momentum: float, rate: float, longest: float) -> None:
    """Move y in place. `state` is (items, 2 dims): the velocities, then the gains less 1."""
    dims = y.shape[1]
    for i in range(len(y)):
        squared = f32(0)
        for axis in range(dims):
            velocity, gain, slope = state[i, axis], state[i, dims + axis] + f32(1), gradient[i, axis]
            gain = gain + f32(0.2) if velocity * slope < 0 else gain * f32(0.8) + f32(0.01)
            velocity = f32(momentum) * velocity - f32(rate) * gain * slope
            state[i, axis], state[i, dims + axis] = velocity, gain - f32(1)
            squared += velocity * velocity
        shortened = f32(longest) / max(np.sqrt(squared), f32(longest))
        for axis in range(dims):
            state[i, axis] *= shortened
            y[i, axis] += state[i, axis]
