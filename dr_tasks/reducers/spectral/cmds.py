"""Classical multidimensional scaling (Torgerson, 1952; Gower, 1966).

The leading eigenvectors of -J δ² J / 2, scaled by the roots of their eigenvalues.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.reducers.spectral import kernel_map, pca
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

# The whole spectrum takes cubic time, so negative mass is measured on at most so many items.
SPECTRUM_ITEMS = 1000
NOTABLE_MASS = 0.05


def _fit(problem: Problem[Params]) -> Fit:
    space, executor = problem.space, problem.executor
    if space.metric == "euclidean":
        fit = pca.principal_components(space, problem.dims, executor)
        facts = {"eigenvalues": (fit.coordinates**2).sum(axis=0).tolist(), "negative_mass": 0.0}
        return replace(fit, loss=None, facts=facts)
    fit = kernel_map.kernel_map(
        _kernel, space.blocks(executor.block_bytes // 2), problem.dims, executor, space
    )
    mass, measured_on = _negative_mass(space)
    warnings = fit.warnings
    if mass > NOTABLE_MASS:
        sentence = f"The distances are not Euclidean: {mass:.0%} of the eigenvalue mass is negative."
        warnings += (Note("not-euclidean", sentence, negative_mass=mass),)
    facts = {**fit.facts, "negative_mass": mass, "negative_mass_items": measured_on}
    return replace(fit, facts=facts, warnings=warnings)


def _kernel(block: slice, space: Space) -> np.ndarray:
    return -0.5 * kernel_map.distances_onward(block, space) ** 2


def _negative_mass(space: Space) -> tuple[float, int]:
    """The negative eigenvalues' share of the sum of all absolute ones."""
    sample = np.sort(np.random.default_rng(0).permutation(space.items)[:SPECTRUM_ITEMS])
    with single_blas():
        kernel = _kernel(slice(0, len(sample)), space.subset(sample))
        kernel -= kernel.mean(axis=0)
        values = np.linalg.eigvalsh(kernel - kernel.mean(axis=1, keepdims=True))
    negative = values[values < -eigen.NEGLIGIBLE * values[-1]]
    return float(np.abs(negative).sum() / (np.abs(values).sum() or 1)), len(sample)


def _place(fitted: Fitted[Params], rows: Any) -> np.ndarray:
    if fitted.space.metric == "euclidean":
        return pca.place(fitted, rows)
    return kernel_map.nystrom(fitted.fit, -0.5 * fitted.space.distances_from(rows) ** 2)


def _memory(shape: Shape, params: Params) -> int:
    return max(kernel_map.memory(shape, params), pca.memory(shape, params))


CMDS = Method(
    "cmds",
    "Classical MDS: principal components from distances alone",
    Params,
    (Form("exact", _fit, _place, _memory, up_to=kernel_map.HELD_UP_TO, blocked=True),),
    seeded=False,
    landmarks=5000,
    far_values="kept",
    version=2,
)
