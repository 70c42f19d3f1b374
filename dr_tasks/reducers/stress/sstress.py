"""Squared stress: minimise sum w (delta² - d²)² over all pairs.

Takane, Young and de Leeuw (1977), "Nonmetric individual differences multidimensional scaling".
"""

from typing import Any

from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.numerics.vector_math import f32, formula, named_kernel
from nearfar.dr_tasks.reducers.stress.pairs import pair_loop
from nearfar.dr_tasks.reducers.stress.stress import Stress, StressParams


@formula
def _term(squared: f32, delta: f32, _: f32) -> tuple[f32, f32]:
    error = squared - delta * delta
    return error * error, f32(2) * error


@named_kernel
def _pairs(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_term, targets, weights, points, axes, first, parameter)


SQUARED_STRESS = Stress(_pairs, power=4)

SSTRESS = Method(
    "sstress",
    "Squared stress: keeps squared distances, so the largest count most",
    StressParams,
    (SQUARED_STRESS.form(),),
    seeded=False,
    far_values="restored",
    version=2,
)
