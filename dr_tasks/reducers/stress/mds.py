"""Metric MDS: minimise the raw stress, sum w (delta - d)² over all pairs.

Kruskal (1964), "Multidimensional scaling by optimizing goodness of fit to a nonmetric hypothesis";
de Leeuw (1977), "Applications of convex analysis to multidimensional scaling".
"""

from typing import Any

import numpy as np

from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.numerics.vector_math import f32, formula, named_kernel
from nearfar.dr_tasks.reducers.stress.pairs import TOUCHING, pair_loop
from nearfar.dr_tasks.reducers.stress.stress import Stress, StressParams


@formula
def _term(squared: f32, delta: f32, _: f32) -> tuple[f32, f32]:
    d = np.sqrt(squared + TOUCHING)
    return (delta - d) * (delta - d), (d - delta) / d


@named_kernel
def _pairs(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_term, targets, weights, points, axes, first, parameter)


RAW_STRESS = Stress(_pairs, power=2)

MDS = Method(
    "mds",
    "Metric MDS: keeps distances, by least squares",
    StressParams,
    (RAW_STRESS.form(),),
    seeded=False,
    far_values="restored",
    version=2,
)
