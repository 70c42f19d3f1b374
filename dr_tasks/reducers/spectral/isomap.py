"""Isomap (Tenenbaum, de Silva and Langford, 2000): classical MDS of shortest paths in the neighbour graph."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Problem, Shape
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.neighbourhoods import GraphParams
from nearfar.dr_tasks.reducers.spectral import geodesic, kernel_map


def map_of_paths(links: sparse.csr_array, dims: int, executor: Executor) -> Fit:
    items = links.shape[0]
    blocks = row_blocks(items, min(256, executor.block_bytes // (24 * items)))
    return kernel_map.kernel_map(_kernel, blocks, dims, executor, links)


def _kernel(block: slice, links: sparse.csr_array) -> np.ndarray:
    return -0.5 * geodesic.paths_from(block, links)[:, block.start :] ** 2


def _fit(problem: Problem[GraphParams]) -> Fit:
    links, warnings = geodesic.joined_links(problem.space, problem.graph, problem.executor)
    fit = map_of_paths(links, problem.dims, problem.executor)
    return replace(
        fit, model={**fit.model, **geodesic.links_to_model(links)}, warnings=warnings + fit.warnings
    )


def _place(fitted: Fitted[GraphParams], rows: Any) -> np.ndarray:
    links = geodesic.links_from_model(fitted.fit.model)
    paths = geodesic.paths_from_new(fitted.space.distances_from(rows), fitted.params.k, links)
    return kernel_map.nystrom(fitted.fit, -0.5 * paths**2)


def _memory(shape: Shape, params: GraphParams) -> int:
    return kernel_map.memory(shape, params) + 150 * shape.items * params.k


ISOMAP = Method(
    "isomap",
    "Isomap: classical MDS of shortest paths through the neighbour graph",
    GraphParams,
    (Form("exact", _fit, _place, _memory, neighbours=neighbourhoods.neighbours, up_to=15_000, blocked=True),),
    resolve=neighbourhoods.resolve,
    seeded=False,
    landmarks=5000,
    version=2,
)
