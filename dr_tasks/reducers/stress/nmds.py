"""Non-metric MDS: minimise sqrt(sum w (d - dhat)² / sum w d²).

dhat is the isotonic regression of d on the order of delta. Kruskal (1964), "Nonmetric
multidimensional scaling: a numerical method".
"""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem
from nearfar.dr_tasks.numerics.optimiser import minimise, unit_start
from nearfar.dr_tasks.reducers.stress.isotonic import (
    Ranked,
    hold_runs,
    rank_pairs,
    regression,
    squared_stress,
)
from nearfar.dr_tasks.reducers.stress.mds import RAW_STRESS
from nearfar.dr_tasks.reducers.stress.stress import StressParams, place_at
from nearfar.notes import Note

BINS = 1024
TABLE = 2**14
# With more pairs than this, the first steps tie each bin of pairs, which makes the regression free.
BINNED_ABOVE = 100_000
# Small distances that shrank to this share, relative to the largest, can no longer be seen.
DEGENERATE = 0.02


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
        rough, _ = minimise(binned, start, params.iterations, tolerance=3e-5, window=5)
        y, history = minimise(exact, rough, params.iterations, stride=1e-3, window=2)
        before = [exact(start)[0]]
    # Under heavy primary ties the bins may mislead, and the map must never end above its start.
    if not before or history[-1] > before[0]:
        before, (y, history) = [], minimise(exact, start, params.iterations, tolerance=1e-6)
    y, curve = _in_data_units(ranked, bins, y, executor)
    losses = np.sqrt(before + history)
    return Fit(y, float(losses[-1]), losses, curve, warnings=_degeneracy(y, ranked))


def _degeneracy(y: np.ndarray, ranked: Ranked) -> tuple[str, ...]:
    """Where the largest distances all part one group from the rest, the loss falls as the groups shrink."""
    low = len(ranked.deltas) // 10
    ends = ranked.items[low : 2 * low + 1 : 1 + low // 1000]
    near, reach = np.median(np.linalg.norm(y[ends[:, 0]] - y[ends[:, 1]], axis=1)), np.ptp(y, axis=0).max()
    if near / reach >= DEGENERATE * ranked.deltas[low] / ranked.deltas[-1]:
        return ()
    sentence = (
        "The map is degenerate: outliers or far clusters let the loss fall to nearly 0 while the groups "
        "shrink to points. Try --preprocess outliers, or -m mds."
    )
    return (Note("degenerate-map", sentence),)


def _in_data_units(
    ranked: Ranked, bins: np.ndarray, y: np.ndarray, executor: Executor
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The map at the scale that best fits delta, and the distance that it aims at for each bin's delta."""
    (disparities, _), ends, total = regression(hold_runs(ranked, bins, executor), y, primary=False)
    sizes = np.diff(bins)
    deltas = np.add.reduceat(ranked.deltas, bins[:-1]) / sizes
    masses = sizes if ranked.weights is None else np.add.reduceat(ranked.weights, bins[:-1])
    by_bin = disparities[np.searchsorted(ends, bins[1:])]
    scale = masses @ (deltas * by_bin) / total
    # The loss's divisor rewards spread: an item does best at dhat / (1 - loss²), not at dhat.
    return scale * y, {"deltas": deltas, "targets": scale * by_bin * total / (masses @ by_bin**2)}


def place(fitted: Fitted[NmdsParams], rows: Any) -> np.ndarray:
    """By least squares against the curve, which is read from an even table to save a search for each pair."""
    curve, distances = fitted.fit.model, fitted.space.distances_from(rows)
    step = curve["deltas"][-1] / TABLE
    table = np.interp(step * np.arange(TABLE + 1), curve["deltas"], curve["targets"])
    within = np.minimum(distances, step * TABLE)
    targets = table[(within / step + 0.5).astype(np.intp)] + (distances - within)
    return place_at(RAW_STRESS.kernel, targets, distances, fitted.fit.coordinates)


EXACT: Form[NmdsParams] = Form(
    "exact",
    fit,
    place,
    memory=lambda shape, params: (36 if shape.features is None else 28) * shape.items**2,
    needs=("distances", "start"),
    up_to=7000,
)

NMDS = Method(
    "nmds", "Non-metric MDS: keeps the order of distances", NmdsParams, (EXACT,), seeded=False, version=2
)
