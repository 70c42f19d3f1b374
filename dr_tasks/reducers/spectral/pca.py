"""Principal component analysis (Pearson, 1901; Hotelling, 1933).

The map is the projection of the centred vectors on the leading eigenvectors of their covariance.
The loss is the mean squared distance from a vector to its projection.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.numerics.vectors import (
    Centred,
    combine,
    gram_matrix,
    mean_vector,
    stays_sparse,
    total,
    vector_blocks,
)
from nearfar.dr_tasks.spaces.space import Space

# An iterative solve takes about so many passes, and reading a value costs about so many flops.
PASSES, READING_FLOPS = 12, 100
LARGEST_MATRIX = 4096
# As shares of the largest eigenvalue: one solve gets few digits of the first, and float64 none of the second.
FAINT, ROUNDING = 1e-8, 1e-29


def principal_components(
    space: Space, dims: int, executor: Executor, tolerance: float = eigen.TOLERANCE
) -> Fit:
    """The model holds `mean` (features) and `axes` (features, dims)."""
    mean, blocks = mean_vector(space, executor), vector_blocks(space, executor, 2 * dims)
    solver = _cheapest_solver(space, dims, len(blocks), executor.block_bytes)

    def scatter_times(axes: np.ndarray) -> np.ndarray:
        return total(_scatter_times, blocks, executor, space, mean, axes)

    if solver == "covariance":
        spectrum = eigen.leading_of(total(_scatter, blocks, executor, space, mean), dims)
    elif solver == "gram":
        spectrum = eigen.leading_of(gram_matrix(space, mean, executor), dims)
        weights = spectrum.vectors * eigen.inverse(np.sqrt(spectrum.values.clip(0)))
        spectrum = replace(spectrum, vectors=combine(space, mean, weights.T, executor).T)
    else:
        spectrum = eigen.leading(scatter_times, len(mean), dims, tolerance)
    spectrum = _with_faint_axes(spectrum, scatter_times, min(dims, len(mean)), tolerance)
    spectrum = eigen.significant(_above_rounding(spectrum, space, mean), dims, noise=0)

    parts, squares = zip(*executor.map(_projected, blocks, space, mean, spectrum.vectors), strict=True)
    coordinates, scatter = np.concatenate(parts), sum(squares)
    signs = eigen.signs(coordinates)
    return Fit(
        coordinates * signs,
        loss=max(float(scatter - spectrum.values.sum()), 0.0) / space.items,
        model={"mean": mean, "axes": spectrum.vectors * signs},
        facts={"solver": solver, "explained_variance": (spectrum.values / (scatter or 1)).tolist()},
        warnings=spectrum.warnings,
    )


def _with_faint_axes(
    spectrum: eigen.Spectrum, scatter_times: Callable[[np.ndarray], np.ndarray], dims: int, tolerance: float
) -> eigen.Spectrum:
    """Beside a far value, the other eigenvalues drown in the rounding of the first. They are found again
    from the data, with the stronger axes projected out."""
    values, axes, done = spectrum.values[:dims], spectrum.vectors[:, :dims], 0
    while values[done] > ROUNDING * values[0]:
        done += int((values[done:] > FAINT * values[done]).sum())
        if done == dims:
            break
        strong = np.linalg.qr(axes[:, :done])[0]

        def across(columns: np.ndarray, strong: np.ndarray = strong) -> np.ndarray:
            for _ in range(2):
                columns = columns - strong @ (strong.T @ columns)
            return columns

        rest = eigen.leading(lambda v: across(scatter_times(across(v))), len(axes), dims - done, tolerance)
        values, axes = np.r_[values[:done], rest.values], np.hstack([axes[:, :done], across(rest.vectors)])
    return replace(spectrum, values=values, vectors=axes)


def _above_rounding(spectrum: eigen.Spectrum, space: Space, mean: np.ndarray) -> eigen.Spectrum:
    """Without the axes that hold no more variance than the rounding of the data's own values would."""
    values, shares = spectrum.values.clip(0), spectrum.vectors**2
    epsilon = float(np.finfo(space.rows.dtype if space.rows.dtype == np.float32 else np.float64).eps)
    column_squares = space.items * mean**2 + shares @ values
    real = np.logical_and.accumulate(values > epsilon**2 * (column_squares @ shares) + ROUNDING * values[0])
    real[0] = values[0] > 0
    return replace(spectrum, values=values[real], vectors=spectrum.vectors[:, real])


def _cheapest_solver(space: Space, dims: int, blocks: int, block_bytes: int) -> str:
    items, features = space.rows.shape
    flops = {"iterative": _iterative_flops(dims)}
    if items <= LARGEST_MATRIX:
        flops["gram"] = 2 * items + READING_FLOPS * blocks // 2
    if features <= LARGEST_MATRIX and 32 * features**2 <= block_bytes and not stays_sparse(space):
        flops["covariance"] = features
    return min(flops, key=flops.__getitem__)


def _iterative_flops(dims: int) -> int:
    """For each value of the bank."""
    return PASSES * (4 * (dims + eigen.SPARE_VECTORS) + READING_FLOPS)


def _scatter(block: slice, space: Space, mean: np.ndarray) -> np.ndarray:
    centred = Centred(space.rows[block], space.metric, mean).dense()
    return centred.T @ centred


def _scatter_times(block: slice, space: Space, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    centred = Centred(space.rows[block], space.metric, mean)
    return centred.combined(centred.times(axes).T).T


def _projected(block: slice, space: Space, mean: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, float]:
    centred = Centred(space.rows[block], space.metric, mean)
    return centred.times(axes), centred.squares().sum()


def place(fitted: Fitted, rows: Any) -> np.ndarray:
    model = fitted.fit.model
    return Centred(rows, fitted.space.metric, model["mean"]).times(model["axes"])


def memory(shape: Shape, params: Params) -> int:
    features = shape.features or 0
    side = min(shape.items, features, _iterative_flops(shape.dims), LARGEST_MATRIX)
    return 24 * shape.items * shape.dims + 32 * side**2 + eigen.solver_bytes(features or 1, shape.dims)


def _fit(problem: Problem[Params]) -> Fit:
    return principal_components(problem.space, problem.dims, problem.executor)


PCA = Method(
    "pca",
    "Principal components: the linear projection that keeps the most variance",
    Params,
    (Form("exact", _fit, place, memory, needs=("rows",), blocked=True),),
    seeded=False,
    far_values="kept",
    version=2,
)
