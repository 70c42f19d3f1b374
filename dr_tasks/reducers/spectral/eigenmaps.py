"""Laplacian eigenmaps (Belkin and Niyogi, 2003): the bottom eigenvectors of L y = λ D y.

W is 1 between mutual neighbours and 1/2 between other neighbours, D holds its row sums, and L = D - W.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape
from nearfar.dr_tasks.numerics import eigen, sparse_eigen
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.spectral import geodesic

# Nyström's rule divides by 1 - λ, which a graph of a few items can bring near 0.
LEAST_DIVISOR = 0.5


def _fit(problem: Problem[GraphParams]) -> Fit:
    distinct = neighbourhoods.distinct_items(problem)
    graph, items = distinct.graph, distinct.space.items
    links, joined = geodesic.joined_links(distinct.space, graph, problem.executor)
    links.data[:] = 0.5
    directed = neighbourhoods.adjacency(graph.indices, np.full(graph.indices.shape, 0.5))
    weights = links.maximum(directed + directed.T)

    roots = np.sqrt(weights.sum(axis=1))
    scaling = sparse.diags_array(1 / roots)
    laplacian = sparse.csr_array(sparse.eye_array(items) - scaling @ weights @ scaling)
    spectrum = sparse_eigen.smallest(
        laplacian, roots / np.sqrt((roots**2).sum()), min(problem.dims, items - 1)
    )
    coordinates, lacking = sparse_eigen.padded(spectrum.vectors / roots[:, None], problem.dims)
    fit = Fit(
        coordinates,
        model={"eigenvalues": np.pad(spectrum.values, (0, problem.dims - len(spectrum.values)))},
        facts={"eigenvalues": spectrum.values.tolist()},
        warnings=joined + spectrum.warnings + lacking,
    )
    return distinct.restore(fit)


def _place(fitted: Fitted[GraphParams], rows: Any) -> np.ndarray:
    indices, distances = neighbourhoods.nearest_distinct(fitted, rows)
    around = fitted.fit.coordinates[indices]
    placed = around.mean(axis=1) / np.maximum(1 - fitted.fit.model["eigenvalues"], LEAST_DIVISOR)
    return np.where(distances[:, :1] == 0, around[:, 0], placed)


def _memory(shape: Shape, params: GraphParams) -> int:
    return shape.items * (250 * params.k + 2000) + eigen.solver_bytes(shape.items, shape.dims)


EIGENMAPS = Method(
    "eigenmaps",
    "Laplacian eigenmaps: the smoothest coordinates on the neighbour graph",
    GraphParams,
    (Form("exact", _fit, _place, _memory, neighbours=neighbourhoods.neighbours, up_to=200_000),),
    resolve=neighbourhoods.resolve,
    seeded=False,
    landmarks=20_000,
    version=2,
)
