"""Kernel PCA (Schölkopf, Smola and Müller, 1998): the leading eigenvectors of J K J.

K is exp(-δ² / 2 width²), exp(-δ / width) or 1 / (1 + δ² / width²).
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem
from nearfar.dr_tasks.reducers.spectral import kernel_map
from nearfar.dr_tasks.spaces.space import Space

WIDTH_ITEMS = 500


class KpcaParams(Params):
    kernel: Literal["gaussian", "exponential", "cauchy"] = Field(
        "gaussian", description="How similarity falls with distance"
    )
    width: float | None = Field(
        None, gt=0, description="The kernel's width, in the data's units; by default the median distance"
    )


def _similarities(distances: np.ndarray, kernel: str, width: float) -> np.ndarray:
    """K - 1, in place. Centring removes the 1, which would drown the differences of a wide kernel."""
    distances /= width
    if kernel == "exponential":
        return np.expm1(np.negative(distances, out=distances), out=distances)
    distances *= distances
    if kernel == "cauchy":
        return -distances / (1 + distances)
    distances *= -0.5
    return np.expm1(distances, out=distances)


def _kernel(block: slice, space: Space, kernel: str, width: float) -> np.ndarray:
    return _similarities(kernel_map.distances_onward(block, space), kernel, width)


def _median_distance(space: Space) -> float:
    """Between items that differ, in a fixed sample."""
    sample = np.sort(np.random.default_rng(0).permutation(space.items)[:WIDTH_ITEMS])
    found = space.subset(sample).distances(slice(None))
    if not found.any():
        found = space.distances(sample[:1])
    return float(np.median(found[found > 0])) if found.any() else 1.0


def _fit(problem: Problem[KpcaParams]) -> Fit:
    space, params, executor = problem.space, problem.params, problem.executor
    width, blocks = params.width or _median_distance(space), space.blocks(executor.block_bytes // 3)
    fit = kernel_map.kernel_map(_kernel, blocks, problem.dims, executor, space, params.kernel, width)
    return replace(fit, model={**fit.model, "width": np.array([width])}, facts={**fit.facts, "width": width})


def _place(fitted: Fitted[KpcaParams], rows: Any) -> np.ndarray:
    distances, width = fitted.space.distances_from(rows), fitted.fit.model["width"][0]
    return kernel_map.nystrom(fitted.fit, _similarities(distances, fitted.params.kernel, width))


KPCA = Method(
    "kpca",
    "Kernel PCA: principal components of a similarity that falls with distance",
    KpcaParams,
    (Form("exact", _fit, _place, kernel_map.memory, up_to=15_000, blocked=True),),
    seeded=False,
    landmarks=5000,
    version=2,
)
