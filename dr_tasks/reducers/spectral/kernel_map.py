"""From a symmetric kernel K to a map: the leading eigenvectors of J K J, where J centres.

Classical MDS, Isomap and kernel PCA differ only in K.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.method import Fit, Params, Shape
from nearfar.dr_tasks.numerics import eigen
from nearfar.dr_tasks.spaces.distances import distances
from nearfar.dr_tasks.spaces.space import Space

# The kernel of more items is not kept between the solver's steps, but computed again for each.
HELD_UP_TO = 20_000


def kernel_map(
    kernel_rows: Callable[..., np.ndarray], blocks: list[slice], dims: int, executor: Executor, *shared: Any
) -> Fit:
    """`kernel_rows(block, *shared)` gives K[block, block.start:]; symmetry gives the rest."""
    items = blocks[-1].stop
    held = executor.hold(kernel_rows, blocks, *shared) if items <= HELD_UP_TO else None

    def centred_times(columns: np.ndarray) -> np.ndarray:
        columns = columns - columns.mean(axis=0)
        if held is None:
            parts: Any = executor.map(_computed_times, blocks, columns, kernel_rows, *shared)
        else:
            parts = held.map(_times, columns)
        product = np.zeros(columns.shape)
        for part in parts:
            product[items - len(part) :] += part
        return product - product.mean(axis=0)

    spectrum = eigen.significant(eigen.leading(centred_times, items, dims), dims)
    vectors = spectrum.vectors - spectrum.vectors.mean(axis=0)
    vectors *= eigen.signs(vectors)
    roots = np.sqrt(spectrum.values)
    projection = vectors * eigen.inverse(roots)
    # Centring shifts every item alike, so the first one tells by how much.
    (first,) = executor.map(kernel_rows, [slice(0, 1)], *shared)
    return Fit(
        vectors * roots,
        model={"projection": projection, "offset": first[0] @ projection - vectors[0] * roots},
        facts={"eigenvalues": spectrum.values.tolist()},
        warnings=spectrum.warnings,
    )


def _times(strip: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What a strip of rows, from the diagonal on, and its mirror image add to K @ columns."""
    rows, columns = len(strip), columns[-strip.shape[1] :]
    return np.concatenate([strip @ columns, (columns[:rows].T @ strip[:, rows:]).T])


def _computed_times(
    block: slice, columns: np.ndarray, kernel_rows: Callable[..., np.ndarray], *shared: Any
) -> np.ndarray:
    return _times(kernel_rows(block, *shared), columns)


def distances_onward(block: slice, space: Space) -> np.ndarray:
    """From a block to itself and all later items, as a new array."""
    if space.stored is None and space.has_coordinates and isinstance(space.rows, np.ndarray):
        return distances(space.rows[block], space.rows[block.start :], space.metric)
    return space.distances(block)[:, block.start :].copy()


def nystrom(fit: Fit, kernel: np.ndarray) -> np.ndarray:
    """Coordinates of new items, from their kernel values with the fitted ones."""
    return kernel @ fit.model["projection"] - fit.model["offset"]


def memory(shape: Shape, params: Params) -> int:
    held = 4 * shape.items * (shape.items + 512) if shape.items <= HELD_UP_TO else 0
    return held + 2 * eigen.solver_bytes(shape.items, shape.dims)
