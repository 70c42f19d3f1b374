"""t-SNE with p over the neighbour graph alone, fitted whole."""

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.method import Fit, Problem
from nearfar.dr_tasks.numerics.locality import patches
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.tsne.attraction import Links, attract, links_in_order, sparse_affinities
from nearfar.dr_tasks.reducers.tsne.descent import FINE_SPACING, RECORD_EVERY, Setting, advance
from nearfar.dr_tasks.reducers.tsne.repulsion import by_all_pairs, by_grid, by_tree, hold_pairs, in_plane

# A map of three dimensions or more has no grid. Up to here, all pairs cost less than a tree.
ALL_PAIRS_UP_TO = 70_000
CHECKPOINTS_FROM = 50_000  # items

# From a map, an exaggeration, the grid's spacing and whether the loss is wanted, to the loss, a
# gradient and Z.
Forces = Callable[[np.ndarray, float, float, bool], tuple[float, np.ndarray, float]]


def descend(problem: Problem, start: np.ndarray, steps: Sequence[Setting]) -> Fit:
    """The steps of one momentum are a stage, which starts at rest."""
    executor, shelf, items = problem.executor, problem.executor.shelf("descent"), len(start)
    p = sparse_affinities(problem.graph, problem.params.perplexity, executor)
    first: dict[str, np.ndarray] = {
        "y": start.astype(f32),
        "order": np.arange(items),
        "step": np.array(0),
        "history": np.empty(0),
    }
    saved, forces = shelf.get("checkpoint") or first, None
    y, order, history = saved["y"], saved["order"], saved["history"].tolist()
    state = saved.get("state", np.empty(0))
    for at in range(int(saved["step"]), len(steps)):
        step, recorded = steps[at], at % RECORD_EVERY == 0
        if at == 0 or step.momentum != steps[at - 1].momentum:
            # Neighbours in the map become neighbours in memory.
            moves, forces = np.concatenate(patches(y, 512)), None
            y, order, state = y[moves], order[moves], np.zeros((items, 2 * problem.dims), f32)
        forces = forces or _forces(p, order, problem.dims, executor)
        loss, gradient, _ = forces(y, step.exaggeration, step.spacing, recorded)
        advance(y, np.ascontiguousarray(gradient, f32), state, step.momentum, items / 4, step.longest)
        if recorded:
            history.append(loss)
        if recorded and items >= CHECKPOINTS_FROM:
            shelf.put(
                "checkpoint", {"y": y, "order": order, "state": state, "step": at + 1, "history": history}
            )
        executor.progress(at + 1, len(steps))
    loss, _, normaliser = (forces or _forces(p, order, problem.dims, executor))(y, 1.0, FINE_SPACING, True)
    found = y[np.argsort(order)]
    return Fit(
        found - found.mean(axis=0), loss, np.array([*history, loss]), {"normaliser": np.array([normaliser])}
    )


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
    plane = in_plane(y)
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
