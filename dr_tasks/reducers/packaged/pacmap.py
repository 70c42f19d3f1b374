"""PaCMAP (Wang, Huang, Rudin and Shaposhnik, 2021) and LocalMAP (Wang, Sun, Huang and Rudin, 2025).

With D = 1 + d², PaCMAP minimises a weighted sum of D / (10 + D) over neighbours, D / (10000 + D) over
mid-near pairs and 1 / (1 + D) over random pairs, with weights that change in three phases. In the last phase
LocalMAP weakens the pull of neighbours that lie apart, and draws the random pairs again from nearby in the
map. Both are fitted by the package pacmap.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape, at_most
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.numba_threads import NUMBA_THREADS
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.packaged.components import (
    LANDMARKS,
    WHOLE_UP_TO,
    components_bytes,
    leading_components,
)
from nearfar.dr_tasks.reducers.placement import place_alone

SPARE_NEIGHBOURS = 50  # the k pairs are chosen from so many more
PAIRS_PER_NEIGHBOUR = 3.5  # itself, half a mid-near pair and two random ones


class PacmapParams(GraphParams):
    iterations: int = Field(250, ge=1, description="Steps of the last phase, after 200 of the first two")


class LocalmapParams(PacmapParams):
    radius: float = Field(
        10, gt=0, description="Random pairs are drawn again within this distance in the map"
    )


def neighbour_pairs(graph: Graph, k: int) -> np.ndarray:
    """(items k, 2): each item's nearest by δ² / (sigma_i sigma_j), where sigma is the mean δ of the 4th to
    6th neighbour. The package does this to its own graph, but not to pairs that it is given."""
    distances = graph.distances / (graph.distances.mean() or 1)
    sigma = np.maximum(distances[:, min(3, graph.k - 1) : 6].mean(axis=1), 1e-10)
    order = np.argsort(distances**2 / sigma[graph.indices], axis=1, kind="stable")[:, :k]
    chosen = np.take_along_axis(graph.indices, order, axis=1)
    return np.column_stack([np.repeat(np.arange(len(chosen)), k), chosen.ravel()]).astype(np.int32)


@contextmanager
def _alone_and_quiet() -> Iterator[None]:
    """The package keeps its seed in a global, and LocalMAP's draws repeat only on one thread. What it logs is
    its own settings."""
    log = logging.getLogger("pacmap.pacmap")
    with NUMBA_THREADS, single_blas():
        threads, disabled, log.disabled = numba.get_num_threads(), log.disabled, True
        numba.set_num_threads(1)
        try:
            yield
        finally:
            numba.set_num_threads(threads)
            log.disabled = disabled


def _layout(problem: Problem, estimator: type, **options: Any) -> Fit:
    params, components = problem.params, leading_components(problem)
    pairs = neighbour_pairs(problem.graph.loaded(), params.k)
    with _alone_and_quiet():
        layout = estimator(
            n_components=problem.dims,
            n_neighbors=params.k,
            pair_neighbors=pairs,
            num_iters=params.iterations,
            random_state=int(np.random.default_rng(problem.seed).integers(2**30)),  # it adds to this in int32
            **options,
        )
        return Fit(layout.fit_transform(components, save_pairs=False))


def _fit_pacmap(problem: Problem[PacmapParams]) -> Fit:
    from pacmap import PaCMAP

    return _layout(problem, PaCMAP)


def _fit_localmap(problem: Problem[LocalmapParams]) -> Fit:
    from pacmap import LocalMAP

    return _layout(problem, LocalMAP, low_dist_thres=problem.params.radius)


def _place(fitted: Fitted[PacmapParams], rows: Any) -> np.ndarray:
    """As in the package, a new item feels only the pull of its neighbours."""
    distances = fitted.space.distances_from(rows)
    around = fitted.fit.coordinates[nearest(distances, fitted.params.k)[0]]

    def own_loss(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = points[:, None] - around
        divisors = 11 + (offsets**2).sum(axis=2)
        return (1 - 10 / divisors).sum(axis=1), np.einsum("ik,ikd->id", 20 / divisors**2, offsets)

    return place_alone(own_loss, distances, fitted.fit.coordinates)


def _memory(shape: Shape, params: PacmapParams) -> int:
    return (
        2**29 + components_bytes(shape) + shape.items * (50 * (params.k + SPARE_NEIGHBOURS) + 60 * params.k)
    )


def _method(name: str, summary: str, params: type[PacmapParams], fit: Any) -> Method:
    form = Form("pairs", fit, _place, _memory, (), lambda params: params.k + SPARE_NEIGHBOURS, WHOLE_UP_TO)
    return Method(
        name,
        summary,
        params,
        (form,),
        resolve=lambda params, shape: at_most(
            params, "k", max(int((shape.items - 1) / PAIRS_PER_NEIGHBOUR), 1), shape
        ),
        max_dims=100,
        landmarks=LANDMARKS,
        requires=("pacmap",),
    )


PACMAP = _method(
    "pacmap", "PaCMAP: near, mid-near and far pairs in three phases, by pacmap", PacmapParams, _fit_pacmap
)
LOCALMAP = _method(
    "localmap", "LocalMAP: PaCMAP that sharpens the gaps between clusters", LocalmapParams, _fit_localmap
)
