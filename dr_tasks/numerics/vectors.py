"""A space's rows as Euclidean vectors, and sums over them that never hold the bank whole.

Under the cosine and correlation metrics a vector is the row at unit length (centred first, for
correlation), so that Euclidean distances between vectors have the order of the space's own. Under
Jaccard it is 1 where the row is not 0.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.spaces.distances import centre_full_columns, dense, on_sphere
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

BLOCK_VALUES = 2**22
SPANNED_UP_TO = 2500


def vectors(rows: Any, metric: str) -> Any:
    """A new float64 array, or CSR matrix if the rows are sparse and the metric lets them stay so."""
    if not sparse.issparse(rows):
        return on_sphere(np.array(rows, dtype=np.float64, order="C"), metric)
    if metric == "correlation":
        return on_sphere(dense(rows), metric)
    rows = sparse.csr_array(rows).astype(np.float64)
    if metric == "cosine":
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
    elif metric == "jaccard":
        rows.data = np.sign(np.abs(rows.data))
    return rows


class Centred:
    """Vectors less their mean. Sparse ones stay sparse: `mean` is what is still to be taken out of
    each product."""

    def __init__(self, rows: Any, metric: str, mean: np.ndarray) -> None:
        self.rows, self.mean = vectors(rows, metric), mean
        self.sparse = sparse.issparse(self.rows)
        if self.sparse:
            self.rows, self.mean = centre_full_columns(self.rows, mean)
        else:
            self.rows -= mean

    def times(self, axes: np.ndarray) -> np.ndarray:
        """(items, columns), from (features, columns)."""
        return self.rows @ axes - self.mean @ axes if self.sparse else self.rows @ axes

    def combined(self, weights: Any) -> np.ndarray:
        """Weighted sums of the vectors: (sums, features), from (sums, items)."""
        sums = dense(weights @ self.rows)
        return sums - np.outer(weights.sum(axis=1), self.mean) if self.sparse else sums

    def squares(self) -> np.ndarray:
        if self.sparse:
            return self.rows.power(2).sum(axis=1) - 2 * (self.rows @ self.mean) + self.mean @ self.mean
        return np.einsum("ij,ij->i", self.rows, self.rows)

    def dense(self) -> np.ndarray:
        return self.rows.toarray() - self.mean if self.sparse else self.rows


def stays_sparse(space: Space) -> bool:
    return space.is_sparse and space.metric != "correlation"


def vector_blocks(space: Space, executor: Executor, beside: int = 0) -> list[slice]:
    """Row blocks that fit the executor's memory as vectors, with `beside` more values for each item."""
    width = space.rows.shape[1]
    if stays_sparse(space):
        first = space.rows[: min(space.items, 256)]
        width = 1 + 4 * first.nnz // first.shape[0]
    values = min(BLOCK_VALUES, executor.block_bytes // 32)
    return row_blocks(space.items, min(values // (width + beside), 2048))


def total(function: Callable[..., Any], blocks: list[slice], executor: Executor, *shared: Any) -> Any:
    """The sum of `function(block, *shared)`. A task adds up a run of blocks, so fewer sums travel."""
    runs = [blocks[run] for run in row_blocks(len(blocks), min(len(blocks) // 8, 32))]
    return sum(executor.map(_total_of_run, runs, function, *shared))


def _total_of_run(run: list[slice], function: Callable[..., Any], *shared: Any) -> Any:
    return sum(function(block, *shared) for block in run)


def mean_vector(space: Space, executor: Executor) -> np.ndarray:
    """Summed about the first item, so that a large offset costs no digits."""
    first = dense(vectors(space.rows[:1], space.metric))[0]
    return first + total(_sum, vector_blocks(space, executor), executor, space, first) / space.items


def _sum(block: slice, space: Space, origin: np.ndarray) -> np.ndarray:
    return Centred(space.rows[block], space.metric, origin).combined(np.ones((1, block.stop - block.start)))[
        0
    ]


def gram_matrix(space: Space, mean: np.ndarray, executor: Executor) -> np.ndarray:
    """Dot products of the centred vectors, (items, items)."""
    blocks, lower = vector_blocks(space, executor), np.zeros((space.items, space.items))
    for block, part in zip(blocks, executor.map(_gram_rows, blocks, blocks, space, mean), strict=True):
        lower[block, : block.stop] = part
    return np.tril(lower) + np.tril(lower, -1).T


def _gram_rows(block: slice, blocks: list[slice], space: Space, mean: np.ndarray) -> np.ndarray:
    own, parts = Centred(space.rows[block], space.metric, mean), []
    for earlier in blocks[: blocks.index(block) + 1]:
        other = own if earlier == block else Centred(space.rows[earlier], space.metric, mean)
        dots = dense(own.rows @ other.rows.T)
        if own.sparse:
            dots += own.mean @ other.mean - (own.rows @ other.mean)[:, None] - other.rows @ own.mean
        parts.append(dots)
    return np.hstack(parts)


def combine(space: Space, mean: np.ndarray, weights: np.ndarray, executor: Executor) -> np.ndarray:
    """Weighted sums of all the centred vectors: (sums, features), from (sums, items)."""
    return total(_combined, vector_blocks(space, executor), executor, space, mean, weights)


def _combined(block: slice, space: Space, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return Centred(space.rows[block], space.metric, mean).combined(weights[:, block])


def in_memory(
    space: Space, mean: np.ndarray, executor: Executor, rotate: bool = True
) -> tuple[Space, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """For a fit that stays within the span of the centred vectors: a space to fit in, its mean, and the
    way back from its centred points to the original's. Few items of many features are rotated into
    their span, which changes nothing but the cost of a step."""
    if not rotate or space.items > SPANNED_UP_TO or len(mean) <= 2 * space.items:
        return replace(space, rows=space.rows[:]), mean, lambda points: points
    span = eigen.significant(eigen.leading_of(gram_matrix(space, mean, executor), space.items), space.items)
    roots = np.sqrt(span.values)

    def back(points: np.ndarray) -> np.ndarray:
        return combine(space, mean, points * eigen.inverse(roots) @ span.vectors.T, executor)

    return Space(span.vectors * roots), np.zeros(space.items), back


def in_memory_bytes(shape: Shape) -> int:
    rows = 0 if shape.sparse else 8 * shape.items * (shape.features or 0)
    return rows + 48 * min(shape.items, SPANNED_UP_TO) ** 2


def metric_warnings(space: Space, method: str) -> tuple[str, ...]:
    if space.metric not in ("manhattan", "jaccard", "hamming"):
        return ()
    sentence = (
        f"{method} minimises Euclidean errors; the {space.metric.title()} metric enters only the scores."
    )
    return (Note("metric-unused", sentence, metric=space.metric),)
