"""Kruskal's stress and its gradient: the pairs in the order of their dissimilarities, and the
isotonic regression of the map's distances on that order.

Adjacent violators may be pooled in any order, so each run of pairs is pooled by itself and only
the pools are joined.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, Held
from nearfar.dr_tasks.numerics.vector_math import kernel
from nearfar.dr_tasks.reducers.stress.pairs import earlier_distances, strips
from nearfar.dr_tasks.spaces.space import Space

RUN_PAIRS = 2**18
# As in ranking, dissimilarities that agree to 11 digits tie.
TIED = 1e-11


@dataclass(frozen=True)
class Ranked:
    """The known pairs, by rising dissimilarity."""

    items: np.ndarray  # int32, (pairs, 2)
    deltas: np.ndarray
    weights: np.ndarray | None

    def tie_edges(self) -> np.ndarray:
        """Where each group of tied pairs begins, then the number of pairs."""
        return np.flatnonzero(np.r_[True, self.deltas[1:] > self.deltas[:-1] * (1 + TIED), True])


@dataclass(frozen=True)
class Run:
    """Consecutive ranked pairs, in whole groups."""

    first: int
    items: np.ndarray
    edges: np.ndarray  # of the groups, from 0
    weights: np.ndarray | None


def rank_pairs(space: Space, executor: Executor) -> Ranked:
    items, deltas, weights = zip(*executor.map(_known_pairs, strips(space.items), space), strict=True)
    joined = np.concatenate(deltas)
    order = np.argsort(joined)
    ranked_weights = None if space.weights is None else np.concatenate(weights)[order]
    return Ranked(np.concatenate(items).take(order, axis=0), joined[order], ranked_weights)


def _known_pairs(rows: slice, space: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    known, weights = np.tri(rows.stop - rows.start, rows.stop, rows.start - 1, bool), None
    if space.weights is not None:
        weights = np.asarray(space.weights[rows][:, : rows.stop], np.float64)
        known &= weights > 0
        weights = weights[known]
    items = np.add(np.argwhere(known), [rows.start, 0], dtype=np.int32, order="C")
    return items, earlier_distances(space, rows)[known], weights


def hold_runs(ranked: Ranked, edges: np.ndarray, executor: Executor) -> Held:
    cuts = np.unique(np.r_[np.searchsorted(edges, np.arange(0, edges[-1], RUN_PAIRS)), len(edges) - 1])
    return executor.hold(_run, [edges[a : b + 1] for a, b in pairwise(cuts)], ranked)


def _run(edges: np.ndarray, ranked: Ranked) -> Run:
    pairs = slice(edges[0], edges[-1])
    weights = None if ranked.weights is None else ranked.weights[pairs]
    return Run(int(edges[0]), ranked.items[pairs], edges - edges[0], weights)


def regression(held: Held, y: np.ndarray, primary: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Each pool's disparity and the rank at which it ends, and the sum of w d²."""
    sums, masses, ends, squares = zip(*held.map(_pool_run, y, primary), strict=True)
    pooled, mass, end = _pool(np.concatenate(sums), np.concatenate(masses), np.concatenate(ends))
    return np.stack([pooled / mass, mass]), end, sum(squares)


def squared_stress(held: Held, y: np.ndarray, primary: bool) -> tuple[float, np.ndarray]:
    """sum w (d - dhat)² / sum w d². dhat is a projection, so the gradient may hold it fixed."""
    y = np.ascontiguousarray(y)
    (disparities, masses), ends, total = regression(held, y, primary)
    estimate = 1 - float(masses @ disparities**2) / total
    residuals, gradients = zip(*held.map(_run_gradient, y, disparities, ends, estimate), strict=True)
    return sum(residuals) / total, 2 / total * np.sum(gradients, axis=0)


def _pool_run(run: Run, y: np.ndarray, primary: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    d, weights, edges = _lengths(run.items, y), run.weights, run.edges
    if primary and len(edges) <= len(d):
        d, weights = _untied(d, weights, edges)
        edges = np.arange(len(d) + 1)
    weighted = d if weights is None else weights * d
    masses = np.diff(edges).astype(np.float64) if weights is None else np.add.reduceat(weights, edges[:-1])
    sums = weighted.copy() if len(edges) > len(d) else np.add.reduceat(weighted, edges[:-1])
    sums, masses, ends = _pool(sums, masses, run.first + edges[1:])
    return sums, masses, ends, float(weighted @ d)


def _untied(d: np.ndarray, weights: np.ndarray | None, edges: np.ndarray) -> tuple[np.ndarray, Any]:
    """Under primary ties each group takes the order that suits the map: that of d."""
    span = 2 * d.max()
    floors = np.repeat(span * np.arange(len(edges) - 1), np.diff(edges))
    if weights is None:
        return np.sort(d + floors) - floors, None
    order = np.argsort(d + floors)
    return d[order], weights[order]


def _run_gradient(run: Run, y: np.ndarray, disparities: Any, ends: Any, stress: float) -> tuple[float, Any]:
    weights = np.empty(0) if run.weights is None else run.weights
    return _gradient(run.items, run.edges, weights, y, disparities, ends - run.first, stress)


@kernel
def _lengths(items: np.ndarray, y: np.ndarray) -> np.ndarray:
    d = np.zeros(len(items))
    for axis in range(y.shape[1]):
        for pair in range(len(items)):
            gap = y[np.uint32(items[pair, 0]), axis] - y[np.uint32(items[pair, 1]), axis]
            d[pair] += gap * gap
    for pair in range(len(d)):
        d[pair] = np.sqrt(d[pair])
    return d


@kernel
def _pool(sums: np.ndarray, masses: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pool adjacent violators, in place, until the means rise."""
    pools = 0
    for at in range(len(sums)):
        total, mass = sums[at], masses[at]
        while pools and sums[pools - 1] * mass >= total * masses[pools - 1]:
            pools -= 1
            total += sums[pools]
            mass += masses[pools]
        sums[pools], masses[pools], ends[pools] = total, mass, ends[at]
        pools += 1
    return sums[:pools].copy(), masses[:pools].copy(), ends[:pools].copy()


@kernel
def _gradient(
    items: Any, edges: Any, weights: Any, y: Any, disparities: Any, ends: Any, stress: float
) -> tuple[float, np.ndarray]:
    d, gradient = _lengths(items, y), np.zeros(y.shape)
    residual, pool = 0.0, 0
    for group in range(len(edges) - 1):
        # Within a group, dhat is d clipped to the disparities at the group's two ends.
        while ends[pool] <= edges[group]:
            pool += 1
        low = disparities[pool]
        while ends[pool] < edges[group + 1]:
            pool += 1
        for pair in range(np.uint64(edges[group]), np.uint64(edges[group + 1])):
            error = d[pair] - min(max(d[pair], low), disparities[pool])
            weight = weights[pair] if len(weights) else 1.0
            residual += weight * error * error
            d[pair] = weight * (error / max(d[pair], 1e-30) - stress)
    for axis in range(y.shape[1]):
        for pair in range(len(items)):
            i, j = np.uint32(items[pair, 0]), np.uint32(items[pair, 1])
            force = d[pair] * (y[i, axis] - y[j, axis])
            gradient[i, axis] += force
            gradient[j, axis] -= force
    return residual, gradient
