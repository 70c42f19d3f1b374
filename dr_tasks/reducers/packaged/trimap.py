"""TriMap (Amid and Warmuth, 2019), by trimap.

For triplets in which j is nearer to i than k is, it minimises the sum of w D_ij / (D_ij + D_ik), where
D = 1 + d² and w grows with the difference in the data.
"""

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.encoders.devices import run_on
from nearfar.dr_tasks.methods.method import Fit, Form, Method, Problem, Shape, at_most, place_among_neighbours
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.packaged.components import LANDMARKS, components_bytes, leading_components
from nearfar.errors import Refused

SPARE_NEIGHBOURS = 50  # the k neighbours are chosen from so many more
START_RADIUS = 0.01


class TrimapParams(GraphParams):
    k: int = Field(12, ge=1, description="Neighbours of each item")
    outliers: int = Field(4, ge=1, description="Farther items set against each neighbour")
    random: int = Field(3, ge=0, description="Random triplets of each item")
    iterations: int = Field(400, ge=1, description="Gradient steps")


def _resolve(params: TrimapParams, shape: Shape) -> tuple[TrimapParams, list[str]]:
    if shape.dims == 1:
        raise Refused("trimap gives at least 2 dimensions.")
    params, fewer_outliers = at_most(params, "outliers", (shape.items - 1) // 2, shape)
    params, fewer_neighbours = at_most(params, "k", shape.items - 1 - params.outliers, shape)
    return params, fewer_outliers + fewer_neighbours


def _fit(problem: Problem[TrimapParams]) -> Fit:
    from trimap import TorchTRIMAP, trimap_loss

    params, components, indices = problem.params, leading_components(problem), problem.graph.loaded().indices
    # A weight sets a neighbour's distance against another item's, so both are measured in the components.
    distances = np.column_stack([np.linalg.norm(components[near] - components, axis=1) for near in indices.T])
    order = np.argsort(distances, axis=1, kind="stable")
    layout = TorchTRIMAP(
        n_dims=problem.dims,
        n_inliers=params.k,
        n_outliers=params.outliers,
        n_random=params.random,
        n_iters=params.iterations,
        knn_tuple=(np.take_along_axis(indices, order, axis=1), np.take_along_axis(distances, order, axis=1)),
        init=START_RADIUS * unit_start(components[:, : problem.dims], problem.seed)[0],
        device="cpu",
        distance_batch_size=2**16,
        random_state=problem.seed,
    )
    coordinates = run_on("cpu", lambda: layout.fit_transform(components))
    loss = run_on("cpu", lambda: trimap_loss(coordinates, layout.triplets, layout.weights, batch_size=2**20))
    return Fit(coordinates.numpy(), float(loss))


def _memory(shape: Shape, params: TrimapParams) -> int:
    triplets = params.k * params.outliers + params.random
    return (
        2**30 + components_bytes(shape) + shape.items * (70 * (params.k + SPARE_NEIGHBOURS) + 80 * triplets)
    )


TRIMAP = Method(
    "trimap",
    "TriMap: keeps which of two items is the nearer, by trimap",
    TrimapParams,
    (
        Form(
            "triplets",
            _fit,
            place_among_neighbours,
            _memory,
            neighbours=lambda params: params.k + SPARE_NEIGHBOURS,
            up_to=100_000,
        ),
    ),
    resolve=_resolve,
    landmarks=LANDMARKS,
    requires=("trimap",),
)
