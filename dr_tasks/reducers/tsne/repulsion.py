"""t-SNE's repulsion, three ways. Each gives Z, the sum of w over the pairs, and the gradient of log Z.

In one or two dimensions, as in Linderman and others (2019), items are spread on a grid and
convolved with w = 1 / (1 + d²) by FFT. Here they are spread by cubic B-splines, which are smooth, so
the forces are the gradient of the one potential and need no transforms of their own.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from nearfar.dr_tasks.executor import Executor, Held
from nearfar.dr_tasks.numerics.vector_math import f32, formula, kernel, named_kernel
from nearfar.dr_tasks.reducers.stress.pairs import UNWEIGHTED, Strip, pair_loop, strips, sum_pairs

LEAST_NODES, MOST_NODES = 48, 2048


class GridField(NamedTuple):
    """The sum of w over all items, at the nodes of a grid."""

    corner: np.ndarray
    spacing: float
    potential: np.ndarray
    normaliser: float


def in_plane(y: np.ndarray) -> np.ndarray:
    """A float32 copy with two axes, which the grid needs."""
    plane = np.zeros((len(y), 2), f32)
    plane[:, : y.shape[1]] = y
    return plane


def by_grid(y: np.ndarray, spacing: float) -> tuple[float, np.ndarray]:
    """y is (items, 2). The forces are off by about 6% at a spacing of 0.6, and by 2% at 0.4."""
    field = field_of(y, spacing)
    gradient = slopes_at(y, field.corner, f32(1 / field.spacing), field.potential)
    return field.normaliser, gradient * f32(1 / (field.spacing * field.normaliser))


def field_of(y: np.ndarray, spacing: float) -> GridField:
    corner, extent = _bounds(y)
    # Spacings and sizes come from short ladders, so that a spectrum serves many steps.
    widest = max(float(extent.max()), 1e-6) / spacing
    spacing *= 2.0 ** (np.ceil(4 * np.log2(np.clip(1, widest / MOST_NODES, widest / LEAST_NODES))) / 4)
    rows, columns = (fast_size(side / spacing) for side in extent)
    charges = charges_of(y, corner, f32(1 / spacing), rows, columns)
    potential = potential_of(charges, spacing)
    total = float(np.einsum("ij,ij->i", charges, potential).sum(dtype=np.float64))
    # Each item feels itself too. In a thinly filled map the error of that could outweigh the rest.
    return GridField(corner, spacing, potential, max(total - len(y), 1e-2 * len(y)) / 2)


def fast_size(nodes: float) -> int:
    """A side of a grid with room for so many nodes and the splines' reach."""
    return fft.next_fast_len(int(nodes) // 16 * 16 + 24, real=True)


def potential_of(charges: np.ndarray, spacing: float) -> np.ndarray:
    rows, columns = charges.shape
    waves = fft.fft(fft.rfft(charges, 2 * columns), 2 * rows, axis=0)
    waves *= _spectrum(rows, columns, spacing)
    both = fft.irfft(fft.ifft(waves, axis=0, overwrite_x=True)[:rows], 2 * columns)
    return np.ascontiguousarray(both[:, :columns])


@lru_cache(maxsize=4)
def _spectrum(rows: int, columns: int, spacing: float) -> np.ndarray:
    """Of w, divided by the blur that spreading and gathering add. w is even, so it is real."""
    down, across = np.arange(rows + 1)[:, None], np.arange(columns + 1)
    spectrum = fft.dctn(1 / (1 + spacing**2 * (down**2 + across**2)), type=1)
    blur = (2 + np.cos(np.pi * down / rows)) * (2 + np.cos(np.pi * across / columns)) / 9
    spectrum = (spectrum / blur**2).astype(f32)
    return np.concatenate([spectrum, spectrum[-2:0:-1]])


@kernel
def _bounds(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, bottom, right, top = y[0, 0], y[0, 1], y[0, 0], y[0, 1]
    for i in range(len(y)):
        left, right = min(left, y[i, 0]), max(right, y[i, 0])
        bottom, top = min(bottom, y[i, 1]), max(top, y[i, 1])
    return np.array([left, bottom]), np.array([right - left, top - bottom])


@formula
def _spline(position: f32) -> Any:
    """The first of an item's four nodes along an axis, their weights, and the weights' slopes."""
    node = np.int32(position)
    t = position - f32(node)
    u, half, sixth = f32(1) - t, f32(0.5), f32(1 / 6)
    inner = (f32(2 / 3) - t * t * (f32(1) - half * t), f32(2 / 3) - u * u * (f32(1) - half * u))
    slopes = (-half * u * u, t * (f32(1.5) * t - f32(2)), u * (f32(2) - f32(1.5) * u), half * t * t)
    return np.uint32(node), (sixth * u * u * u, inner[0], inner[1], sixth * t * t * t), slopes


@kernel
def charges_of(y: np.ndarray, corner: np.ndarray, scale: f32, rows: int, columns: int) -> np.ndarray:
    charges = np.zeros((rows, columns), f32)
    for i in range(len(y)):
        row, down, _ = _spline((y[i, 0] - corner[0]) * scale)
        column, across, _ = _spline((y[i, 1] - corner[1]) * scale)
        for a in range(4):
            for b in range(4):
                charges[row + a, column + b] += down[a] * across[b]
    return charges


@kernel
def slopes_at(y: np.ndarray, corner: np.ndarray, scale: f32, potential: np.ndarray) -> np.ndarray:
    """Of the potential, from one node to the next."""
    gradient = np.empty(y.shape, f32)
    for i in range(len(y)):
        row, down, down_slopes = _spline((y[i, 0] - corner[0]) * scale)
        column, across, across_slopes = _spline((y[i, 1] - corner[1]) * scale)
        # Slopes are taken of differences, which keeps their digits where the potential is flat.
        base = potential[row + 1, column + 1]
        along_x = along_y = f32(0)
        for a in range(4):
            for b in range(4):
                node = potential[row + a, column + b] - base
                along_x += down_slopes[a] * across[b] * node
                along_y += down[a] * across_slopes[b] * node
        gradient[i, 0], gradient[i, 1] = along_x, along_y
    return gradient


def hold_pairs(items: int, executor: Executor) -> Held:
    return executor.hold(_bare_strip, strips(items))


def _bare_strip(rows: slice) -> Strip:
    """Its targets are never read, and take no memory."""
    return Strip(rows, np.broadcast_to(f32(0), (rows.stop - rows.start, rows.stop)), UNWEIGHTED)


def by_all_pairs(held: Held, y: np.ndarray) -> tuple[float, np.ndarray]:
    normaliser, gradient = sum_pairs(held, _pairs, y)
    return normaliser, gradient / normaliser


@formula
def _term(squared: f32, _target: f32, _parameter: f32) -> tuple[f32, f32]:
    w = f32(1) / (f32(1) + squared)
    return w, -w * w


@named_kernel
def _pairs(targets: Any, weights: Any, points: Any, axes: Any, first: int, parameter: f32) -> Any:
    return pair_loop(_term, targets, weights, points, axes, first, parameter)


def by_tree(y: np.ndarray) -> tuple[float, np.ndarray]:
    """openTSNE's Barnes-Hut tree, which takes each pair twice and leaves out a factor of 4."""
    from openTSNE._tsne import estimate_negative_gradient_bh
    from openTSNE.quad_tree import QuadTree

    gradient = np.zeros_like(y)
    return estimate_negative_gradient_bh(QuadTree(y), y, gradient) / 2, 4 * gradient
