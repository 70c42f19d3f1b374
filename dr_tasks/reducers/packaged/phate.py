"""PHATE (Moon et al., 2019), by phate.

Affinities exp(-(δ / δ_k)^decay), with δ_k the distance to the kth neighbour, give a random walk. The map is
metric MDS of the distances between the logarithms of the items' transition probabilities after t steps.
"""

import warnings
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape
from nearfar.dr_tasks.numerics import sparse_eigen
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.notes import Note

CLUSTERS = 2000  # more items walk between so many clusters, which the package calls landmarks
REACH = 18  # affinities are kept to so many times k neighbours
LEAST_AFFINITY = 1e-4


class PhateParams(GraphParams):
    k: int = Field(5, ge=1, description="The neighbour whose distance is an item's bandwidth")
    decay: float = Field(40, gt=0, description="How steeply affinity falls beyond that distance")
    t: int | None = Field(None, ge=1, description="Steps of the walk; by default, at the knee of its entropy")
    gamma: float = Field(1, ge=-1, le=1, description="1 compares logarithms of probabilities, 0 their roots")


def affinities(distances: np.ndarray, params: PhateParams) -> np.ndarray:
    """For rows of sorted distances."""
    bandwidths = distances[:, : params.k].max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        found = np.exp(-((distances / np.where(bandwidths > 0, bandwidths, np.inf)) ** params.decay))
    return np.where(found >= LEAST_AFFINITY, found, 0)


def _fit(problem: Problem[PhateParams]) -> Fit:
    from phate import PHATE as Layout

    distinct, params = neighbourhoods.distinct_items(problem), problem.params
    graph = distinct.graph.loaded()
    kernel = neighbourhoods.adjacency(graph.indices, affinities(graph.distances, params))
    kernel = sparse.csr_matrix(kernel + sparse.eye_array(graph.items))
    kernel.eliminate_zeros()
    layout = Layout(
        n_components=min(problem.dims, graph.items - 1),
        knn=1,  # unused beside affinities, but checked against their size
        t=params.t or "auto",
        gamma=params.gamma,
        mds="metric" if graph.items > 3 else "classic",  # of 3 items, it would sample no pair
        n_landmark=CLUSTERS,
        knn_dist="precomputed_affinity",
        random_state=problem.seed,
        verbose=-1,
    )
    with single_blas(), threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is disconnected|Cannot set knn")
        coordinates, notes = sparse_eigen.padded(layout.fit_transform(kernel), problem.dims)
    if (pieces := int(connected_components(kernel, directed=False)[0])) > 1:
        sentence = f"The walk cannot pass between {pieces} groups, so their places mean nothing. Raise k."
        notes += (Note("pieces-apart", sentence, pieces=pieces),)
    facts = {"t": int(params.t or layout.optimal_t), "clusters": CLUSTERS if graph.items > CLUSTERS else None}
    return distinct.restore(Fit(coordinates, facts=facts, warnings=notes))


def _place(fitted: Fitted[PhateParams], rows: Any) -> np.ndarray:
    """As in the package: the mean place after one step of the walk."""
    kept = fitted.fit.model["distinct"]
    distances = fitted.space.distances_from(rows).take(kept, axis=1)
    indices, found = nearest(distances, min(_neighbours(fitted.params), len(kept)))
    steps = np.where(found[:, :1] == 0, found == 0, affinities(found, fitted.params))
    return np.einsum(
        "ik,ikd->id", steps / steps.sum(axis=1, keepdims=True), fitted.fit.coordinates[kept[indices]]
    )


def _neighbours(params: PhateParams) -> int:
    return REACH * params.k


def _memory(shape: Shape, params: PhateParams) -> int:
    return 2**29 + 80 * min(shape.items, CLUSTERS) ** 2 + shape.items * (4000 + 60 * _neighbours(params))


PHATE = Method(
    "phate",
    "PHATE: distances between random walks, which show paths and branches, by phate",
    PhateParams,
    (
        Form(
            "diffusion",
            _fit,
            _place,
            _memory,
            neighbours=_neighbours,
            up_to=200_000,
            libraries=("graphtools",),
        ),
    ),
    resolve=neighbourhoods.resolve,
    landmarks=20_000,
    requires=("phate",),
)
