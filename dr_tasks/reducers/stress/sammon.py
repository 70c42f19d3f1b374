"""Sammon mapping: minimise sum w (delta - d)² / delta, divided by sum w delta.

Pairs with delta = 0 have weight 0. Sammon (1969), "A nonlinear mapping for data structure analysis".
"""

from typing import Any

import numpy as np

from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.numerics.vector_math import f32, formula, named_kernel
from nearfar.dr_tasks.reducers.stress.pairs import TOUCHING, pair_loop
from nearfar.dr_tasks.reducers.stress.stress import Stress, StressParams

# float32 cannot resolve a smaller share of the map's radius, and dividing by one would let the
# rounding error of a single pair outweigh all the others.
LEAST_DIVISOR = f32(1e-6)


@formula
def _term(squared: f32, delta: f32, _: f32) -> tuple[f32, f32]:
    d = np.sqrt(squared + TOUCHING)
    weight = f32(1) / max(delta, LEAST_DIVISOR) if delta > 0 else f32(0)
    return weight * (delta - d) * (delta - d), weight * (d - delta) / d


@named_kernel
def _pairs(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_term, targets, weights, points, axes, first, parameter)


SAMMON_STRESS = Stress(_pairs, power=1, relative=True)

SAMMON = Method(
    "sammon",
    "Sammon mapping: keeps distances, small ones above all",
    StressParams,
    (SAMMON_STRESS.form(),),
    seeded=False,
    far_values="restored",
    version=2,
)
