"""t-SNE's attraction over the neighbour graph: sparse p, and sum p log(1 + d²) with its gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.vector_math import f32, kernel, log
from nearfar.dr_tasks.reducers.sne.affinities import affinities

LINK_ROWS = 2048


@dataclass(frozen=True)
class Links:
    """Some rows of p, as CSR."""

    rows: slice
    starts: np.ndarray
    others: np.ndarray  # uint32
    p: np.ndarray  # float32


def sparse_affinities(graph: Graph, perplexity: float, executor: Executor) -> sparse.csr_array:
    """Symmetric p, which sums to 1 over the pairs, each taken once."""
    items, k = graph.indices.shape
    given = np.concatenate(
        list(executor.map(conditional_affinities, row_blocks(items, LINK_ROWS), graph, perplexity))
    )
    starts = np.arange(0, items * k + 1, k, dtype=np.int32 if 2 * items * k < 2**31 else np.int64)
    conditional = sparse.csr_array((given.ravel(), graph.indices.ravel(), starts), (items, items))
    return conditional + conditional.T


def conditional_affinities(rows: slice, graph: Graph, perplexity: float) -> np.ndarray:
    """Each row sums to 1 / N."""
    return affinities(np.array(graph.distances[rows], np.float64), perplexity) / f32(graph.indices.shape[0])


def links_in_order(p: sparse.csr_array, order: np.ndarray, executor: Executor) -> list[Links]:
    """p with its items renumbered, so that `order[i]` becomes i."""
    numbers = np.argsort(order).astype(np.uint32)
    return list(executor.map(_renumbered, row_blocks(len(order), LINK_ROWS), p, order, numbers))


def _renumbered(rows: slice, p: sparse.csr_array, order: np.ndarray, numbers: np.ndarray) -> Links:
    part = p[order[rows]]
    return Links(rows, part.indptr.astype(np.int64), numbers[part.indices], part.data)


def attract(links: Links, y: np.ndarray, with_loss: bool) -> tuple[float, np.ndarray]:
    """These rows' share of sum p log(p (1 + d²)), if asked for, and their gradient. y is (items, 2)."""
    packed = y.view(np.uint64).ravel()  # one load fetches both coordinates
    return _attract(links.starts, links.others, links.p, packed, links.rows.start, with_loss)


@kernel
def _attract(starts: Any, others: Any, p: Any, packed: Any, first: int, with_loss: bool) -> tuple[float, Any]:
    # Fetching comes first, in a loop of its own, so that the arithmetic runs on vectors.
    fetched, y = np.empty(len(packed), np.uint64), packed.view(f32)
    near, loss, gradient = fetched.view(f32), 0.0, np.empty((len(starts) - 1, 2), f32)
    for i in range(len(gradient)):
        other, share = others[starts[i] : starts[i + 1]], p[starts[i] : starts[i + 1]]
        for j in range(len(other)):
            fetched[j] = packed[other[j]]
        own_x, own_y = y[2 * (first + i)], y[2 * (first + i) + 1]
        along_x = along_y = total = f32(0)
        for j in range(len(other)):
            dx, dy = own_x - near[2 * j], own_y - near[2 * j + 1]
            slope = share[j] / (f32(1) + dx * dx + dy * dy)
            along_x += slope * dx
            along_y += slope * dy
        gradient[i, 0], gradient[i, 1] = f32(2) * along_x, f32(2) * along_y
        if with_loss:
            for j in range(len(other)):
                dx, dy = own_x - near[2 * j], own_y - near[2 * j + 1]
                total += share[j] * log(max(share[j], f32(1e-30)) * (f32(1) + dx * dx + dy * dy))
            loss += float(total) / 2
    return loss, gradient
