"""The eigensolver step: leading eigenpairs of a symmetric matrix that is known by its products."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nearfar.dr_tasks.executor import single_blas
from nearfar.notes import Note

TOLERANCE = 1e-8  # of a residual, as a share of its eigenvalue
NEGLIGIBLE = 1e-12  # an eigenvalue under this share of the largest is rounding noise
MAX_PRODUCTS = 100
SPARE_VECTORS = 6  # carried beside the wanted ones, so that a close eigenvalue does not slow them
DIRECT_UP_TO = 200


@dataclass(frozen=True)
class Spectrum:
    values: np.ndarray  # (count,), largest first
    vectors: np.ndarray  # (size, count), orthonormal
    warnings: tuple[str, ...] = ()


def leading(
    product: Callable[[np.ndarray], np.ndarray], size: int, count: int, tolerance: float = TOLERANCE
) -> Spectrum:
    """Restarted block Lanczos. `product(v)` is the matrix times several columns at once.

    A product is usually a pass over the data, so few wide ones beat ARPACK's many thin ones. A block
    also finds every copy of a repeated eigenvalue.
    """
    width = count + SPARE_VECTORS
    with single_blas():
        if size <= 6 * width:
            return leading_of(product(np.eye(size)), count)
        room = min(size, basis_width(size, count))
        basis, images = np.empty((size, room), order="F"), np.empty((size, room), order="F")
        projected, used = np.empty((room, room)), 0
        fresh = np.random.default_rng(0).standard_normal((size, width))
        for _ in range(MAX_PRODUCTS):
            new, used = slice(used, used + width), used + width
            basis[:, new] = _orthonormal(fresh, basis[:, : new.start])
            images[:, new] = product(np.ascontiguousarray(basis[:, new]))
            projected[new, :used] = images[:, new].T @ basis[:, :used]
            values, mix = np.linalg.eigh(np.tril(projected[:used, :used]))
            values, mix = values[::-1], np.ascontiguousarray(mix[:, ::-1])
            vectors = basis[:, :used] @ mix[:, :width]
            fresh = images[:, :used] @ mix[:, :width] - vectors * values[:width]
            scale = np.abs(values).max() or 1.0
            residuals = np.linalg.norm(fresh[:, :count] / scale, axis=0)
            if (residuals <= tolerance * np.abs(values[:count]) / scale + NEGLIGIBLE).all():
                return Spectrum(values[:count], vectors[:, :count])
            if used + width > room:
                kept = room // 2
                basis[:, :kept] = basis[:, :used] @ mix[:, :kept]
                images[:, :kept] = images[:, :used] @ mix[:, :kept]
                projected[:kept, :kept], used = np.diag(values[:kept]), kept
    warning = (
        f"The eigensolver stopped after {MAX_PRODUCTS} steps, with a relative residual of "
        f"{residuals.max():.1e}: the axes are approximate."
    )
    note = Note("eigensolver-stopped", warning, residual=float(residuals.max()))
    return Spectrum(values[:count], vectors[:, :count], (note,))


def leading_of(matrix: np.ndarray, count: int) -> Spectrum:
    """Of a symmetric matrix in memory. A matrix smaller than `count` gives all that it has."""
    size = len(matrix)
    if size > max(DIRECT_UP_TO, 40 * count):
        return leading(lambda columns: matrix @ columns, size, count)
    with single_blas():
        values, vectors = linalg.eigh(matrix, driver="evd")
    return Spectrum(values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count]))


def basis_width(size: int, count: int) -> int:
    width = count + SPARE_VECTORS
    return max(5 * width, min(16 * width, 2**22 // size))


def solver_bytes(size: int, count: int) -> int:
    return 8 * size * min(3 * basis_width(size, count), 6 * size)


def _orthonormal(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    # Repeated, because QR completes dependent columns with directions that may lie in the basis.
    for _ in range(3):
        columns = linalg.qr(columns - basis @ (basis.T @ columns), mode="economic", check_finite=False)[0]
    return columns


def significant(spectrum: Spectrum, dims: int, noise: float = NEGLIGIBLE) -> Spectrum:
    """Exactly `dims` eigenpairs: those under `noise` times the largest become zeros, with a warning."""
    rank = int((spectrum.values > noise * spectrum.values.max(initial=0)).sum())
    if rank >= dims:
        return spectrum
    sentence = f"Only {rank} of the {dims} dimensions asked for hold any variance; the rest are 0."
    warning = Note("empty-axes", sentence, rank=rank, dims=dims)
    values = np.pad(spectrum.values[:rank], (0, dims - rank))
    vectors = np.pad(spectrum.vectors[:, :rank], ((0, 0), (0, dims - rank)))
    return Spectrum(values, vectors, (*spectrum.warnings, warning))


def signs(coordinates: np.ndarray) -> np.ndarray:
    """+1 or -1 for each axis, to put its farthest item on the positive side. Of equals, the first."""
    sizes = np.abs(coordinates)
    farthest = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(coordinates[farthest, np.arange(coordinates.shape[1])] < 0, -1.0, 1.0)


def inverse(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)
