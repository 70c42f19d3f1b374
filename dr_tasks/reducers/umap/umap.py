"""UMAP (McInnes, Healy and Melville, 2018), on the shared graph: by umap-learn, or by tiles.

The map minimises the cross-entropy between memberships exp(-(δ - rho) / sigma) of the neighbours
and 1 / (1 + a d^2b), by sampled edges and sampled other pairs.
"""

import warnings
from typing import Any

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape, at_most
from nearfar.dr_tasks.numerics.numba_threads import NUMBA_THREADS
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.placement import place_alone
from nearfar.dr_tasks.reducers.tiled.rounds import tiled_memory
from nearfar.dr_tasks.reducers.umap.memberships import curve, memberships
from nearfar.dr_tasks.reducers.umap.tiled import fit_by_tiles


class UmapParams(GraphParams):
    k: int = Field(15, ge=2, description="Neighbours of each item")
    min_dist: float = Field(0.1, ge=0, le=1, description="How tightly neighbours may pack in the map")
    epochs: int | None = Field(None, ge=11, description="By default 500, or 200 above 10,000 items")


def layout(problem: Problem[UmapParams], **options: Any) -> Fit:
    from umap import UMAP as Layout

    graph, params, items = problem.graph, problem.params, problem.space.items
    # umap-learn counts an item as its own first neighbour, and has absolute thresholds on distances.
    indices = np.column_stack([np.arange(items, dtype=np.int32), graph.indices])
    distances = np.pad((graph.distances / (graph.distances.mean() or 1)).astype(np.float32), ((0, 0), (1, 0)))
    start = unit_start(problem.start.coordinates, problem.seed)[0].astype(np.float32)
    a, b = curve(params.min_dist)
    model = Layout(
        n_neighbors=params.k + 1,
        n_components=problem.dims,
        n_epochs=params.epochs,
        a=a,
        b=b,
        init=start,
        random_state=int(np.random.default_rng(problem.seed).integers(2**31)),
        precomputed_knn=(indices, distances),
        force_approximation_algorithm=True,
        **options,
    )
    with NUMBA_THREADS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn.2.")
        # With its graph and its start given, it takes only the number of items from the data.
        coordinates = model.fit_transform(start)
    return Fit(coordinates, model={"curve": np.array([a, b])})


def _fit_serial(problem: Problem[UmapParams]) -> Fit:
    """umap-learn's classic optimiser, which is repeatable only on one thread."""
    return layout(problem, n_jobs=1, compatibility_layout=True)


def _fit_parallel(problem: Problem[UmapParams]) -> Fit:
    """Its Adam optimiser: faster, and repeatable on any number of threads, but slow to compile."""
    return layout(problem, n_jobs=problem.executor.cores, optimizer="adam")


def place(fitted: Fitted[UmapParams], rows: Any) -> np.ndarray:
    """Minimise the attractive half of the item's own cross-entropy."""
    distances, (a, b) = fitted.space.distances_from(rows), fitted.fit.model["curve"]
    indices, found = nearest(distances, fitted.params.k)
    weights, around = memberships(found), fitted.fit.coordinates[indices]

    def own_loss(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = points[:, None] - around
        squared = (offsets**2).sum(axis=2) + 1e-6
        power = a * squared**b
        pulls = weights * 2 * b * power / (squared * (1 + power))
        return (weights * np.log1p(power)).sum(axis=1), np.einsum("ik,ikd->id", pulls, offsets)

    return place_alone(own_loss, distances, fitted.fit.coordinates)


def memory(shape: Shape, params: UmapParams) -> int:
    return 2**29 + shape.items * (130 * params.k + 100 * shape.dims)


def _form(name: str, fit: Any, up_to: int | None) -> Form[UmapParams]:
    return Form(
        name, fit, place, memory, ("start",), neighbourhoods.neighbours, up_to, libraries=("umap-learn",)
    )


TILED: Form[UmapParams] = Form(
    "tiled",
    fit_by_tiles,
    place,
    lambda shape, params: tiled_memory(shape, 2 * params.k),
    neighbours=neighbourhoods.neighbours,
    blocked=True,
    max_dims=3,
    first_from=20_000,
)

UMAP = Method(
    "umap",
    "UMAP: neighbours attract and sampled pairs repel",
    UmapParams,
    (
        _form("serial", _fit_serial, 100_000),
        _form("parallel", _fit_parallel, None),
        TILED,
    ),
    resolve=lambda params, shape: at_most(params, "k", shape.items - 2, shape),
    max_dims=100,
    version=3,
)
