"""t-SNE for large banks: p over the neighbour graph, and openTSNE's optimiser on our own forces.

Poličar, Stražar and Zupan (2024), "openTSNE: a modular Python library for t-SNE".
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.method import Fit, Problem
from nearfar.dr_tasks.numerics.locality import patches
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.tsne.attraction import Links, attract, links_in_order, sparse_affinities
from nearfar.dr_tasks.reducers.tsne.repulsion import by_all_pairs, by_grid, by_tree, hold_pairs

RECORD_EVERY = 50
# A map of three dimensions or more has no grid. Up to here, all pairs cost less than a tree.
ALL_PAIRS_UP_TO = 70_000
COARSE_SPACING, FINE_SPACING = 0.5, 0.28

# From a map, an exaggeration, the grid's spacing and whether the loss is wanted, to the loss, a
# gradient and Z.
Forces = Callable[[np.ndarray, float, float, bool], tuple[float, np.ndarray, float]]


@dataclass(frozen=True)
class Stage:
    exaggerations: np.ndarray  # one for each step
    momentum: float
    spacings: np.ndarray  # of the sparse form's grid, one for each step


def descend(problem: Problem, start: np.ndarray, stages: Sequence[Stage]) -> Fit:
    from openTSNE.tsne import gradient_descent

    p = sparse_affinities(problem.graph, problem.params.perplexity, problem.executor)
    y, history = start.astype(f32), list[float]()
    for stage in stages:
        # Neighbours in the map become neighbours in memory.
        order = np.concatenate(patches(y, 512))
        forces = _forces(p, order, problem.dims, problem.executor)
        objective = _objective(forces, stage, history)
        _, y[order] = gradient_descent()(
            np.asfortranarray(y[order]), None, len(stage.exaggerations), objective, len(y) / 4, stage.momentum
        )
        loss, _, normaliser = forces(y[order], 1.0, FINE_SPACING, True)
        del forces, objective
    return Fit(y, loss, np.array([*history, loss]), {"normaliser": np.array([normaliser])})


def _objective(forces: Forces, stage: Stage, history: list[float]) -> Callable:
    """In the shape that openTSNE calls, which it does once more after the last step."""
    steps = enumerate([*zip(stage.exaggerations, stage.spacings, strict=True), (1.0, COARSE_SPACING)])

    def objective(y: np.ndarray, *_: Any, **__: Any) -> tuple[float, np.ndarray]:
        step, (exaggeration, spacing) = next(steps)
        recorded = step % RECORD_EVERY == 0 and step < len(stage.spacings)
        loss, gradient, _normaliser = forces(y, float(exaggeration), float(spacing), recorded)
        if recorded:
            history.append(loss)
        return loss, np.asfortranarray(gradient, f32)

    return objective


def _forces(p: sparse.csr_array, order: np.ndarray, dims: int, executor: Executor) -> Forces:
    if dims > 2:
        repel = (
            by_tree
            if len(order) > ALL_PAIRS_UP_TO
            else partial(by_all_pairs, hold_pairs(len(order), executor))
        )
        return partial(_deep_forces, p[order][:, order].astype(np.float64), repel)
    return partial(grid_forces, links_in_order(p, order, executor), executor)


def grid_forces(
    links: list[Links],
    executor: Executor,
    y: np.ndarray,
    exaggeration: float,
    spacing: float,
    with_loss: bool,
) -> tuple[float, np.ndarray, float]:
    """The gradient is the exaggerated one, divided by the exaggeration."""
    plane = np.zeros((len(y), 2), f32)
    for axis in range(y.shape[1]):
        plane[:, axis] = y[:, axis]
    jobs = [
        partial(by_grid, plane, spacing),
        *(partial(attract, part, plane, with_loss) for part in links),
    ]
    (normaliser, repulsion), *attractions = executor.hold(lambda job: job, jobs).map(operator.call)
    gradient = np.concatenate([part for _, part in attractions]) + repulsion / f32(exaggeration)
    loss = sum(part for part, _ in attractions) + float(np.log(normaliser))
    return loss, gradient[:, : y.shape[1]], normaliser


def _deep_forces(
    p: sparse.csr_array, repel: Callable, y: np.ndarray, exaggeration: float, spacing: float, with_loss: bool
) -> tuple[float, np.ndarray, float]:
    """For three dimensions or more. openTSNE takes each pair twice, and leaves out a factor of 4."""
    from openTSNE._tsne import estimate_positive_gradient_nn

    y = np.ascontiguousarray(y, np.float64)
    (normaliser, repulsion), attraction = repel(y), np.zeros_like(y)
    _, loss = estimate_positive_gradient_nn(
        p.indices, p.indptr, p.data, y, y, attraction, should_eval_error=with_loss
    )
    return loss / 2 + float(np.log(normaliser)), 2 * attraction + repulsion / exaggeration, normaliser
