"""Pivot MDS (Brandes and Pich, 2006): the start for a large neighbour graph that was made elsewhere.

The leading left singular vectors of the doubly centred squared distances to a few pivots. It needs one
search for shortest paths from each pivot, where classical MDS needs one from every item.
"""

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.methods.method import Fit, Form, Method, Params, Problem, Shape, place_among_neighbours
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.spaces.space import Space

PIVOTS, IN_BLOCK = 32, 8


def _fit(problem: Problem[Params]) -> Fit:
    space, count = problem.space, max(PIVOTS, 2 * problem.dims)
    pivots = np.sort(np.random.default_rng(0).choice(space.items, min(count, space.items), replace=False))
    blocks = [pivots[block] for block in row_blocks(len(pivots), IN_BLOCK)]
    squares = np.concatenate(list(problem.executor.map(_squares, blocks, space)))
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, axes = np.linalg.eigh(squares @ squares.T)
    values, axes = np.maximum(values[::-1][: problem.dims], 0), axes[:, ::-1][:, : problem.dims]
    # A singular value grows as the square of an axis's length.
    coordinates = squares.T @ (axes * eigen.inverse(values**0.25))
    return Fit(coordinates * eigen.signs(coordinates))


def _squares(pivots: np.ndarray, space: Space) -> np.ndarray:
    """In units of the largest possible distance, so that no power of it overflows."""
    return (space.distances(pivots) / space.unreachable) ** 2


def _memory(shape: Shape, params: Params) -> int:
    return 16 * shape.items * max(PIVOTS, 2 * shape.dims)


PIVOT_MDS = Method(
    "pivot-mds",
    "Classical MDS from the distances to a few pivots",
    Params,
    (Form("pivots", _fit, place_among_neighbours, _memory, blocked=True),),
    seeded=False,
    far_values="kept",
)
