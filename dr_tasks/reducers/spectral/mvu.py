"""Maximum variance unfolding (Weinberger and Saul, 2006).

Maximise tr K over centred, positive semidefinite K, while K_ii + K_jj - 2 K_ij <= δ_ij² for all
neighbours i and j. The programme is solved for K = Y Yᵀ with Y of low rank, by the augmented
Lagrangian method (Burer and Monteiro, 2003). The map is the leading principal components of Y.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from pydantic import Field
from scipy import sparse

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.numerics.optimiser import minimise
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.spectral import geodesic, isomap, kernel_map, lle
from nearfar.notes import Note

STEPS_PER_ROUND = 100
STIFFNESS = 100.0  # a softer penalty lets a sheet overstretch and narrow, which is slow to undo
# Edges much shorter than the median would make the problem stiff, so they are judged as if this long.
SHORTEST_SCALE = 0.5
SOLVED, NOTABLE_VIOLATION = 1e-5, 0.02


class MvuParams(GraphParams):
    rank: int = Field(12, ge=1, le=1000, description="Dimensions to unfold in, or dims if that is more")
    rounds: int = Field(25, ge=1, description="Updates of the Lagrange multipliers, at most")


@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _penalty(
    y: np.ndarray,
    edges: np.ndarray,
    limits: np.ndarray,
    stiffness: np.ndarray,
    multipliers: np.ndarray,
    gradient: np.ndarray,
    tensions: np.ndarray,
) -> float:
    """Adds to the gradient, and leaves in `tensions` the multipliers that this point implies."""
    total = 0.0
    for e in range(len(edges)):
        i, j, squared = edges[e, 0], edges[e, 1], 0.0
        for axis in range(y.shape[1]):
            squared += (y[i, axis] - y[j, axis]) ** 2
        tension = tensions[e] = max(multipliers[e] + stiffness[e] * (squared - limits[e]), 0.0)
        if tension > 0:
            total += tension * tension / (2 * stiffness[e])
            for axis in range(y.shape[1]):
                pull = 2 * tension * (y[i, axis] - y[j, axis])
                gradient[i, axis] += pull
                gradient[j, axis] -= pull
    return total


def lagrangian(
    y: np.ndarray,
    edges: np.ndarray,
    limits: np.ndarray,
    stiffness: np.ndarray,
    multipliers: np.ndarray,
    tensions: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The penalties less the logarithm of the variance, which has the same maximum and needs no scale."""
    centred = y - np.full(len(y), 1 / len(y)) @ y
    variance = float(np.vdot(centred, centred))
    gradient = centred * (-2 / variance)
    return _penalty(y, edges, limits, stiffness, multipliers, gradient, tensions) - np.log(variance), gradient


def unfold(
    start: np.ndarray, edges: np.ndarray, lengths: np.ndarray, rounds: int
) -> tuple[np.ndarray, float]:
    """Y, and its violation: the root mean square by which edges are too long, as a share of their length."""
    scales = np.maximum(lengths, SHORTEST_SCALE * np.median(lengths))
    y, multipliers, tensions, variance = start, np.zeros(len(edges)), np.empty(len(edges)), 0.0
    stiffness = STIFFNESS / (len(edges) * scales**4)
    for _ in range(rounds):
        objective = partial(
            lagrangian,
            edges=edges,
            limits=lengths**2,
            stiffness=stiffness,
            multipliers=multipliers,
            tensions=tensions,
        )
        y = minimise(objective, y, STEPS_PER_ROUND, tolerance=1e-11)[0]
        objective(y)
        multipliers = tensions.copy()
        excess = (np.linalg.norm(y[edges[:, 0]] - y[edges[:, 1]], axis=1) - lengths).clip(0) / scales
        before, variance = variance, y.var(axis=0).sum()
        if excess.max() < SOLVED and abs(variance - before) < SOLVED * variance:
            break
    return y - y.mean(axis=0), float(np.sqrt(np.mean(excess**2)))


def _fit(problem: Problem[MvuParams]) -> Fit:
    distinct, params = neighbourhoods.distinct_items(problem), problem.params
    links, warnings = geodesic.joined_links(distinct.space, distinct.graph, problem.executor)
    unit, rank = float(np.median(links.data)), max(params.rank, problem.dims)
    links = links / unit
    upper = sparse.triu(links, format="coo")
    # Isomap is near the optimum already. Noise opens the axes that it leaves empty.
    start = isomap.map_of_paths(links, min(rank, problem.dims + 4), problem.executor).coordinates
    start = np.pad(start, ((0, 0), (0, rank - start.shape[1])))
    start += np.random.default_rng(0).normal(0, 0.01, start.shape)
    with single_blas():
        y, violation = unfold(
            start, np.column_stack(upper.coords).astype(np.uint32), upper.data, params.rounds
        )
        y *= unit
        spectrum = eigen.significant(eigen.leading_of(y.T @ y, problem.dims), problem.dims)
        coordinates = y @ spectrum.vectors
    if violation > NOTABLE_VIOLATION:
        sentence = f"Neighbours are still {violation:.0%} too far apart; more rounds would bring them in."
        warnings += (Note("constraints-violated", sentence, violation=violation),)
    trace = float((y**2).sum())
    facts = {"trace": trace, "violation": violation, "explained_variance": (spectrum.values / trace).tolist()}
    fit = Fit(coordinates * eigen.signs(coordinates), facts=facts, warnings=warnings + spectrum.warnings)
    return distinct.restore(fit)


def _place(fitted: Fitted[MvuParams], rows: Any) -> np.ndarray:
    return lle.place_by_weights(fitted, rows)


def _memory(shape: Shape, params: MvuParams) -> int:
    unfolding = shape.items * (250 * params.k + 280 * max(params.rank, shape.dims))
    return kernel_map.memory(shape, params) + unfolding


MVU = Method(
    "mvu",
    "Maximum variance unfolding: pull the items apart while neighbours hold on",
    MvuParams,
    (Form("exact", _fit, _place, _memory, neighbours=neighbourhoods.neighbours, up_to=10_000),),
    resolve=neighbourhoods.resolve,
    seeded=False,
    landmarks=6000,
    version=2,
)
