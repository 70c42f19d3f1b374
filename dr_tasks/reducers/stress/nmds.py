"""Non-metric MDS: minimise sqrt(sum w (d - dhat)² / sum w d²).

dhat is the isotonic regression of d on the order of delta. Kruskal (1964), "Nonmetric
multidimensional scaling: a numerical method".
"""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of, start_recipe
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
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

BINS = 1024
TABLE = 2**14
# With more pairs than this, the first steps tie each bin of pairs, which makes the regression free.
BINNED_ABOVE = 100_000
# Shares to which small distances may shrink, relative to the largest. Past the second they cannot be seen.
SHRINKING, DEGENERATE = 0.3, 0.02
FENCE = 3  # interquartile ranges above the upper quartile: Tukey's "far out"


class NmdsParams(StressParams):
    ties: Literal["primary", "secondary"] = Field(
        "primary", description="Equal dissimilarities may have unequal disparities (primary), or may not"
    )


def fit(problem: Problem[NmdsParams]) -> Fit:
    """An item that is farther from all the others than they are from each other lets the loss fall to 0 as
    they shrink to a point. Where that begins, the others are fitted alone, and such items are placed."""
    found, shrinkage, outlying = _fit_space(problem.space, problem.start.coordinates, problem)
    if shrinkage < SHRINKING and outlying.any():
        found, shrinkage = _fit_without(outlying, problem)
    if shrinkage >= DEGENERATE:
        return found
    sentence = (
        "The map is degenerate: far clusters let the loss fall to nearly 0 while they shrink to points. "
        "Try -m mds."
    )
    return replace(found, warnings=(*found.warnings, Note("degenerate-map", sentence)))


def _fit_without(outlying: np.ndarray, problem: Problem[NmdsParams]) -> tuple[Fit, float]:
    space, executor = problem.space, problem.executor
    kept, outliers = np.flatnonzero(~outlying), np.flatnonzero(outlying)
    others, y = space.subset(kept), np.empty((space.items, problem.dims))
    start = fit_map(start_recipe(shape_of(others, problem.dims)), others, executor).coordinates
    found, shrinkage, _ = _fit_space(others, start, problem)
    y[kept] = found.coordinates
    y[outliers] = place(Fitted(others, problem.params, found), space.seen_from(kept, outliers))
    ranked = rank_pairs(space, executor)
    squared, _ = squared_stress(
        hold_runs(ranked, ranked.tie_edges(), executor), y, problem.params.ties == "primary"
    )
    sentence = (
        f"Outliers ({len(outliers)}) would have shrunk the other items to a point, so they were placed on "
        "the others' map."
    )
    warning = Note("outliers-placed", sentence, count=len(outliers), first=outliers[:20].tolist())
    return replace(found, coordinates=y, loss=float(np.sqrt(squared)), warnings=(warning,)), shrinkage


def _fit_space(
    space: Space, given: np.ndarray, problem: Problem[NmdsParams]
) -> tuple[Fit, float, np.ndarray]:
    """The fit from a given start, its `_shrinkage`, and which items are outliers."""
    params, executor = problem.params, problem.executor
    ranked = rank_pairs(space, executor)
    edges = ranked.tie_edges()
    bins = np.unique(edges[np.searchsorted(edges, np.linspace(0, edges[-1], BINS + 1))])
    exact = partial(squared_stress, hold_runs(ranked, edges, executor), primary=params.ties == "primary")
    start, _ = unit_start(given, seed=0)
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
    return Fit(y, float(losses[-1]), losses, curve), _shrinkage(y, ranked), _outlying(ranked, space.items)


def _shrinkage(y: np.ndarray, ranked: Ranked) -> float:
    """Small distances over the largest in the map, as a share of the same in the data."""
    low = len(ranked.deltas) // 10
    ends = ranked.items[low : 2 * low + 1 : 1 + low // 1000]
    near, reach = np.median(np.linalg.norm(y[ends[:, 0]] - y[ends[:, 1]], axis=1)), np.ptp(y, axis=0).max()
    return float(near / reach * ranked.deltas[-1] / ranked.deltas[low]) if ranked.deltas[low] else 1.0


def _outlying(ranked: Ranked, items: int) -> np.ndarray:
    """Whether an item's mean dissimilarity is far out among those of all items."""
    sums = sum(np.bincount(ends, ranked.deltas, items) for ends in ranked.items.T)
    means = sums / sum(np.bincount(ends, minlength=items) for ends in ranked.items.T)
    low, high = np.quantile(means, [0.25, 0.75])
    return np.greater(means, high + FENCE * (high - low) if high - low > 1e-9 * high else np.inf)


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
    "nmds", "Non-metric MDS: keeps the order of distances", NmdsParams, (EXACT,), seeded=False, version=3
)
