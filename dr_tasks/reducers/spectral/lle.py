"""Locally linear embedding (Roweis and Saul, 2000).

W rebuilds each item from its neighbours, with weights that sum to 1. The map minimises the loss
|Y - W Y|² over centred orthonormal Y: the bottom eigenvectors of (I - W)ᵀ (I - W).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearfar.dr_tasks.executor import Executor, row_blocks, single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape
from nearfar.dr_tasks.methods.recipe import LANDMARKS
from nearfar.dr_tasks.numerics import eigen, sparse_eigen
from nearfar.dr_tasks.numerics.vectors import vectors
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.spectral import geodesic
from nearfar.dr_tasks.spaces.distances import dense, distances
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

REGULARISATION = 1e-3
CACHED_VALUES = 2**17


class LleParams(GraphParams):
    regularisation: float = Field(
        REGULARISATION, ge=1e-12, description="Added to each local Gram matrix, as a share of its trace"
    )


def _weights(space: Space, rows: Any, indices: np.ndarray, regularisation: float) -> np.ndarray:
    """For each row, the weights of these items of the space that rebuild it best."""
    k = indices.shape[1]
    used, places = np.unique(indices, return_inverse=True)
    if space.has_coordinates:
        gram = _gram_of_offsets(rows, space.rows[used], places, space.metric)
    else:
        among = np.concatenate(
            [space.distances(used[part])[:, used] for part in space.blocks(items=len(used))]
        )
        gram = _gram_of_distances(np.take_along_axis(rows, indices, axis=1), among, places)
    trace = np.trace(gram, axis1=1, axis2=2)[:, None, None]
    gram = gram / np.where(trace > 0, trace, 1) + regularisation * np.eye(k)
    weights = np.linalg.solve(gram, np.ones((k, 1)))[..., 0]
    return weights / weights.sum(axis=1, keepdims=True)


def _gram_of_offsets(rows: Any, others: Any, places: np.ndarray, metric: str) -> np.ndarray:
    """(rows, k, k): dot products of the offsets from each row to its neighbours, `others[places]`."""
    if sparse.issparse(others) and metric != "correlation":
        rows, others = vectors(rows, metric), vectors(others, metric)
        own = np.take_along_axis(distances(rows, others, "euclidean"), places, axis=1)
        return _gram_of_distances(own, distances(others, others, "euclidean"), places)
    grams, (_, k), features = [], places.shape, rows.shape[1]
    for part in row_blocks(len(places), CACHED_VALUES // (k * features)):
        offsets = vectors(others[places[part].ravel()], metric).reshape(-1, k, features)
        offsets -= dense(vectors(rows[part], metric))[:, None]
        grams.append(offsets @ offsets.transpose(0, 2, 1))
    return np.concatenate(grams)


def _gram_of_distances(own: np.ndarray, among: np.ndarray, places: np.ndarray) -> np.ndarray:
    """By the law of cosines. Negative eigenvalues, from distances that are not Euclidean, are dropped."""
    gram = (
        own[:, :, None] ** 2 + own[:, None, :] ** 2 - among[places[:, :, None], places[:, None, :]] ** 2
    ) / 2
    values, axes = np.linalg.eigh(gram)
    return axes * values.clip(0)[:, None, :] @ axes.transpose(0, 2, 1)


def rebuilding_matrix(
    space: Space, neighbours: sparse.csr_array, regularisation: float, executor: Executor
) -> sparse.csr_array:
    """W, over a directed graph in which items may have different numbers of neighbours."""
    counts, blocks = np.diff(neighbours.indptr), []
    for count in np.unique(counts):
        items = np.flatnonzero(counts == count)
        slots = neighbours.indptr[items, None] + np.arange(count)
        blocks += [(items[part], slots[part]) for part in row_blocks(len(items), 1024 // count)]
    rebuilding = neighbours.astype(np.float64)
    found = executor.map(_block_weights, blocks, space, neighbours.indices, regularisation)
    for (_, slots), weights in zip(blocks, found, strict=True):
        rebuilding.data[slots] = weights
    return rebuilding


def _block_weights(
    block: tuple[np.ndarray, np.ndarray], space: Space, ends: np.ndarray, regularisation: float
) -> np.ndarray:
    items, slots = block
    rows = space.rows[items] if space.has_coordinates else space.distances(items)
    return _weights(space, rows, ends[slots], regularisation)


def _opened(neighbours: sparse.csr_array, links: sparse.csr_array) -> tuple[sparse.csr_array, int]:
    """A group with no neighbour outside itself can move freely, and takes a whole axis of the map to do
    so. All such groups but the largest gain the links that leave them. Also counts those groups."""
    start, end = links.tocoo().coords
    first_count = None
    while True:
        count, groups = connected_components(neighbours, connection="strong")
        tail, head = (groups[ends] for ends in neighbours.tocoo().coords)
        closed = np.setdiff1d(np.arange(count), tail[tail != head])
        first_count = first_count or len(closed)
        if len(closed) == 1:
            return neighbours, first_count - 1
        closed = np.delete(closed, np.bincount(groups)[closed].argmax())
        leaving = np.isin(groups[start], closed) & (groups[start] != groups[end])
        neighbours = neighbours + sparse.csr_array(
            (np.ones(leaving.sum()), (start[leaving], end[leaving])), links.shape
        )


def _bottom(residual: sparse.csr_array, count: int) -> eigen.Spectrum:
    """The smallest right singular vectors of I - W, after the constant one.

    I - W has far sparser factors than its square, and the root of its condition number.
    """
    items, factors = residual.shape[0], sparse_eigen.factorised(residual)
    constant = np.full(items, items**-0.5)
    left_null = factors.solve(constant, "T")
    left_null /= np.linalg.norm(left_null)

    def inverse_times(columns: np.ndarray) -> np.ndarray:
        half = factors.solve(sparse_eigen.without(columns, constant), "T")
        return sparse_eigen.without(factors.solve(sparse_eigen.without(half, left_null)), constant)

    return eigen.leading(inverse_times, items, count)


def _fit(problem: Problem[LleParams]) -> Fit:
    distinct, executor = neighbourhoods.distinct_items(problem), problem.executor
    space, graph = replace(distinct.space, rows=distinct.space.rows[:]), distinct.graph
    if space.metric == "path":  # a row of distances is read many times
        space = space.subset(np.arange(space.items))
    links, warnings = geodesic.joined_links(space, graph, executor)
    neighbours, opened = _opened(neighbourhoods.adjacency(graph.indices, np.ones(graph.indices.shape)), links)
    if opened and not warnings:
        sentence = f"Groups of items with no neighbour outside ({opened}) were given their links to the rest."
        warnings = (Note("groups-linked", sentence, groups=opened),)
    rebuilding = rebuilding_matrix(space, neighbours, problem.params.regularisation, executor)
    residual = sparse.eye_array(space.items) - rebuilding
    with single_blas():
        spectrum = _bottom(residual, min(problem.dims, space.items - 1))
    coordinates, lacking = sparse_eigen.padded(spectrum.vectors, problem.dims)
    loss = float(((residual @ coordinates) ** 2).sum())
    return distinct.restore(Fit(coordinates, loss, warnings=warnings + spectrum.warnings + lacking))


def place_by_weights(
    fitted: Fitted, rows: Any, regularisation: float = REGULARISATION, most: int | None = None
) -> np.ndarray:
    """Rebuild each item from its neighbours, or the `most` nearest, and apply the same weights in the map."""
    indices, found = (part[:, :most] for part in neighbourhoods.nearest_distinct(fitted, rows))
    rows = rows if fitted.space.has_coordinates else dense(rows)
    parts = row_blocks(len(indices), 1024 // indices.shape[1])
    weights = np.concatenate(
        [_weights(fitted.space, rows[part], indices[part], regularisation) for part in parts]
    )
    around = fitted.fit.coordinates[indices]
    return np.where(found[:, :1] == 0, around[:, 0], np.einsum("ik,ikd->id", weights, around))


def _place(fitted: Fitted[LleParams], rows: Any) -> np.ndarray:
    """Among landmarks, k neighbours reach too far to be flat, so the fewest that span the map are used."""
    most = fitted.fit.coordinates.shape[1] + 1 if LANDMARKS in fitted.fit.model else None
    return place_by_weights(fitted, rows, fitted.params.regularisation, most)


def _memory(shape: Shape, params: LleParams) -> int:
    rows = 0 if shape.sparse else 8 * shape.items * (shape.features or shape.items)
    factors = 8 * shape.items**2  # at worst: data of high dimension fills them
    return rows + factors + 250 * shape.items * params.k + eigen.solver_bytes(shape.items, shape.dims)


LLE = Method(
    "lle",
    "Locally linear embedding: each item stays the same blend of its neighbours",
    LleParams,
    (Form("exact", _fit, _place, _memory, neighbours=neighbourhoods.neighbours, up_to=12_000),),
    resolve=neighbourhoods.resolve,
    seeded=False,
    landmarks=8000,
    version=3,
)
