"""The pair loop: the sum of a term over pairs of items, and its gradient, in one pass.

A term is a `formula` of (squared distance in the map, the pair's target, one parameter) that
returns its value and its slope with respect to that squared distance. Coordinates are float32 and
held axis by axis, (dims, items), so that the loop vectorises.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Held, row_blocks
from nearfar.dr_tasks.numerics.vector_math import f32, kernel, loop
from nearfar.dr_tasks.spaces.distances import distances
from nearfar.dr_tasks.spaces.space import Space

# (targets, weights, points, axes, first, parameter), passed on to `pair_loop` with the term.
PairKernel = Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]

UNWEIGHTED = np.empty((0, 0), f32)
# Added to a squared distance before its root: items on one spot then exert no force on each other.
TOUCHING = f32(1e-20)


@dataclass(frozen=True)
class Strip:
    """The pairs of some consecutive items with all earlier ones."""

    rows: slice
    targets: np.ndarray  # float32, (rows, rows.stop); only what is below the diagonal counts
    weights: np.ndarray  # the same, or UNWEIGHTED


@loop
def pair_loop(
    term: Callable,
    targets: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    axes: np.ndarray,
    first: int,
    parameter: f32,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair point i with the first `first + i` items of `axes`, or as many as it has targets for.

    Returns each point's sum, and half the gradient of the total for `points` and for `axes` (padded).
    """
    dims, count = points.shape
    width = targets.shape[1]
    sums, at_points = np.empty(count, np.float64), np.empty((dims, count), f32)
    items, at_axes = aligned_rows(dims, width), aligned_rows(dims, width)
    squares, slopes = np.zeros(width, f32), np.empty(width, f32)
    for axis in range(dims):
        for j in range(width):
            items[axis, j] = axes[axis, j]
    x, y, at_x, at_y = items[0], items[1], at_axes[0], at_axes[1]
    for i in range(count):
        others, target = min(first + i, width), targets[i]
        if dims == 2 and len(weights) == 0:
            own_x, own_y = points[0, i], points[1, i]
            total = along_x = along_y = f32(0)
            for j in range(others):
                dx, dy = own_x - x[j], own_y - y[j]
                value, slope = term(dx * dx + dy * dy, target[j], parameter)
                total += value
                along_x += slope * dx
                along_y += slope * dy
                at_x[j] -= slope * dx
                at_y[j] -= slope * dy
            sums[i], at_points[0, i], at_points[1, i] = total, along_x, along_y
        else:
            # The same in three passes, for weights or any number of axes.
            weight = weights[i] if len(weights) else squares
            total = f32(0)
            squares_from(points, i, items, others, squares)
            for j in range(others):
                value, slope = term(squares[j], target[j], parameter)
                share = weight[j] if len(weights) else f32(1)
                total += share * value
                slopes[j] = share * slope
            sums[i] = total
            add_forces(points, i, items, others, slopes, at_points, at_axes)
    return sums, at_points, at_axes


@kernel
def aligned_rows(rows: int, width: int) -> np.ndarray:
    """Zeros, at least so wide, with every row at the start of a cache line: vectors then straddle none."""
    padded = (width + 15) // 16 * 16
    buffer = np.zeros(rows * padded + 16, f32)
    skip = -np.int64(buffer.ctypes.data) % 64 // 4
    return buffer[skip : skip + rows * padded].reshape((rows, padded))


@kernel
def squares_from(points: np.ndarray, i: int, axes: np.ndarray, count: int, squares: np.ndarray) -> None:
    """Squared distances from point i to the first `count` items."""
    own_x, own_y, x, y = points[0, i], points[1, i], axes[0], axes[1]
    for j in range(count):
        squares[j] = (own_x - x[j]) * (own_x - x[j]) + (own_y - y[j]) * (own_y - y[j])
    for axis in range(2, len(axes)):
        own, z = points[axis, i], axes[axis]
        for j in range(count):
            squares[j] += (own - z[j]) * (own - z[j])


@kernel
def add_forces(points: Any, i: int, axes: Any, count: int, slopes: Any, at_points: Any, at_axes: Any) -> None:
    """Half the gradient of a sum with these slopes with respect to `squares_from`."""
    for axis in range(len(axes)):
        own, z, at_z, along = points[axis, i], axes[axis], at_axes[axis], f32(0)
        for j in range(count):
            force = slopes[j] * (own - z[j])
            along += force
            at_z[j] -= force
        at_points[axis, i] = along


def as_axes(coordinates: np.ndarray) -> np.ndarray:
    """(items, dims) as the kernels take it. They always have two axes, so a line gets one of zeros."""
    items, dims = coordinates.shape
    axes = np.zeros((max(dims, 2), items), f32)
    axes[:dims] = coordinates.T
    return axes


def strips(items: int) -> list[slice]:
    """Row blocks with equal numbers of pairs: enough to share out, few enough to cost little each."""
    pairs = items * items // 2
    count = max(min(pairs >> 18, 12), pairs >> 22, 1)
    edges = np.rint(items * np.sqrt(np.linspace(0, 1, count + 1))).astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]


def earlier_distances(space: Space, rows: slice) -> np.ndarray:
    """float64, (rows, rows.stop). Distances to later items are not computed where that saves work."""
    if space.stored is not None or not space.has_coordinates:
        return space.distances(rows)[:, : rows.stop]
    own, found = space.rows[rows], np.empty((rows.stop - rows.start, rows.stop))
    for panel in row_blocks(rows.stop, 2048):
        found[:, panel] = distances(own, space.rows[panel], space.metric)
    return found


def sum_pairs(
    held: Held, pairs: PairKernel, coordinates: np.ndarray, parameter: float = 0.0
) -> tuple[float, np.ndarray]:
    """The sum over the pairs of all held strips, and its gradient, (items, dims)."""
    axes = as_axes(coordinates)
    parts: Sequence[Any] = held.map(_sum_strip, pairs, axes, f32(parameter))
    gradient = np.zeros(axes.shape)
    for _, part in parts:
        gradient[:, : part.shape[1]] += part
    return sum(total for total, _ in parts), 2 * gradient[: coordinates.shape[1]].T


def _sum_strip(strip: Strip, pairs: PairKernel, axes: np.ndarray, parameter: f32) -> tuple[float, np.ndarray]:
    points = axes[:, strip.rows].copy()
    sums, at_points, gradient = pairs(strip.targets, strip.weights, points, axes, strip.rows.start, parameter)
    gradient[:, strip.rows] += at_points
    return float(sums.sum()), gradient[:, : strip.rows.stop]


def sum_alone(
    pairs: PairKernel, targets: np.ndarray, points: np.ndarray, axes: np.ndarray, parameter: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """For each new point, the sum over its pairs with a fixed map, and that sum's gradient."""
    sums, gradient, _ = pairs(targets, UNWEIGHTED, as_axes(points), axes, axes.shape[1], f32(parameter))
    return sums, 2 * gradient[: points.shape[1]].T.astype(np.float64)
