"""Non-metric MDS: minimise sqrt(sum w (d - dhat)² / sum w d²).

dhat is the isotonic regression of d on the order of delta. Kruskal (1964), "Nonmetric
multidimensional scaling: a numerical method".
"""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.method import Fit, Fitted, Form, Method, Problem
from nearfar.dr_tasks.reducers.isotonic import Ranked, hold_runs, rank_pairs, regression, squared_stress
from nearfar.dr_tasks.reducers.mds import RAW_STRESS
from nearfar.dr_tasks.reducers.optimiser import minimise, unit_start
from nearfar.dr_tasks.reducers.stress import StressParams, place_at

BINS = 1024
# With more pairs than this, the first steps tie each bin of pairs, which makes the regression free.
BINNED_ABOVE = 100_000


class NmdsParams(StressParams):
    ties: Literal["primary", "secondary"] = Field(
        "primary", description="Equal dissimilarities may have unequal disparities (primary), or may not"
    )


def fit(problem: Problem[NmdsParams]) -> Fit:
    params, executor = problem.params, problem.executor
    ranked = rank_pairs(problem.space, executor)
    edges = ranked.tie_edges()
    bins = np.unique(edges[np.searchsorted(edges, np.linspace(0, edges[-1], BINS + 1))])
    exact = partial(squared_stress, hold_runs(ranked, edges, executor), primary=params.ties == "primary")
    start, _ = unit_start(problem.start.coordinates, seed=0)
    before: list[float] = []
    if edges[-1] > BINNED_ABOVE:
        binned = partial(squared_stress, hold_runs(ranked, bins, executor), primary=False)
        rough, _ = minimise(binned, start, params.iterations, tolerance=1e-4)
        before = [exact(start)[0]]
        start = rough if exact(rough)[0] < before[0] else start
    y, history = minimise(exact, start, params.iterations, tolerance=1e-4 if before else 1e-6)
    deltas, disparities, scale = _shepard_curve(ranked, bins, y, executor)
    losses = np.sqrt(before + history)
    return Fit(scale * y, float(losses[-1]), losses, {"deltas": deltas, "disparities": scale * disparities})


def _shepard_curve(
    ranked: Ranked, bins: np.ndarray, y: np.ndarray, executor: Executor
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each bin's delta and disparity, and the scale that brings the map to the data's units."""
    (disparities, _), ends, total = regression(hold_runs(ranked, bins, executor), y, primary=False)
    sizes = np.diff(bins)
    deltas = np.add.reduceat(ranked.deltas, bins[:-1]) / sizes
    masses = sizes if ranked.weights is None else np.add.reduceat(ranked.weights, bins[:-1])
    by_bin = disparities[np.searchsorted(ends, bins[1:])]
    return deltas, by_bin, float((masses * deltas * by_bin).sum() / total)


def place(fitted: Fitted[NmdsParams], rows: Any) -> np.ndarray:
    """By least squares, against the disparities that the fitted curve gives to the item's distances."""
    distances = fitted.space.distances_from(rows)
    deltas, disparities = fitted.fit.model["deltas"], fitted.fit.model["disparities"]
    targets = np.interp(distances, deltas, disparities) + np.maximum(distances - deltas[-1], 0)
    return place_at(RAW_STRESS.kernel, targets, distances, fitted.fit.coordinates)


EXACT: Form[NmdsParams] = Form(
    "exact",
    fit,
    place,
    memory=lambda shape, params: (36 if shape.features is None else 28) * shape.items**2,
    needs=("distances", "start"),
    up_to=7000,
)

NMDS = Method("nmds", "Non-metric MDS: keeps the order of distances", NmdsParams, (EXACT,), seeded=False)
