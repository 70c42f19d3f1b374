"""The smallest eigenpairs of sparse matrices over the neighbour graph."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.numerics.eigen import Spectrum
from nearfar.notes import Note

SHIFT = 1e-10  # makes a singular matrix invertible, and moves its eigenvectors by next to nothing
ALWAYS_FACTORISED = 2000
LANCZOS_RESTARTS = 300


def factorised(matrix: sparse.csr_array) -> Any:
    """LU factors of a singular matrix whose diagonal is 1, slightly shifted."""
    shifted = sparse.csc_array(matrix + SHIFT * sparse.eye_array(matrix.shape[0]))
    return splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})


def without(columns: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Less their parts along a unit vector."""
    return columns - np.multiply.outer(direction, direction @ columns)


def smallest(laplacian: sparse.csr_array, null: np.ndarray, count: int) -> Spectrum:
    """The `count` smallest eigenpairs of a normalised Laplacian, after its unit null vector.

    A long thin graph has crowded eigenvalues, which stall Lanczos, but sparse factors. With a
    thick graph it is the other way round.
    """
    items = len(null)
    with single_blas():
        if items <= max(ALWAYS_FACTORISED, 2 * count + 20) or _is_thin(laplacian):
            factors = factorised(laplacian)
            found = eigen.leading(lambda v: without(factors.solve(without(v, null)), null), items, count)
            return replace(found, values=eigen.inverse(found.values) - SHIFT)

        def flipped(columns: np.ndarray) -> np.ndarray:
            return without(2 * columns - laplacian @ columns, null)

        operator = LinearOperator((items, items), flipped, dtype=np.float64)
        first, room = np.random.default_rng(0).standard_normal(items), min(2 * count + 40, items)
        try:
            values, vectors = eigsh(
                operator, count, which="LA", v0=first, ncv=room, maxiter=LANCZOS_RESTARTS, tol=1e-11
            )
            found = Spectrum(values[::-1], vectors[:, ::-1])
        except ArpackNoConvergence:
            found = eigen.leading(flipped, items, count)
        return replace(found, values=2 - found.values)


def _is_thin(matrix: sparse.csr_array) -> bool:
    """Whether factorising would take few flops for each item, judged by the width of its band."""
    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    band = position - np.minimum.reduceat(position[matrix.indices], matrix.indptr[:-1])
    return bool(np.mean(band.astype(np.float64) ** 2) < 10 * len(band))


def padded(coordinates: np.ndarray, dims: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """With fixed signs, and with zero columns where there are too few distinct items for `dims`."""
    given = coordinates.shape[1]
    warning = f"The distinct items give only {given} of the {dims} dimensions asked for; the rest are 0."
    coordinates = np.pad(coordinates * eigen.signs(coordinates), ((0, 0), (0, dims - given)))
    return coordinates, (Note("empty-axes", warning, rank=given, dims=dims),) if given < dims else ()
