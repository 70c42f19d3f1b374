"""The vectors from which PaCMAP and TriMap measure the pairs that the neighbour graph does not hold."""

from dataclasses import replace

import numpy as np

from nearfar.dr_tasks.methods.fitting import fit_map, shape_of, start_recipe
from nearfar.dr_tasks.methods.method import Params, Problem, Shape
from nearfar.dr_tasks.reducers.spectral import kernel_map, pca

COMPONENTS = 100  # both packages reduce wider data to so many
COMPONENTS_OF_DISTANCES = 32
# Past this many items, the components alone would take much of a worker's memory.
WHOLE_UP_TO, LANDMARKS = 250_000, 20_000


def leading_components(problem: Problem) -> np.ndarray:
    """float32, of a mean square length of 1: principal components, or classical MDS without coordinates."""
    space = problem.space
    width = _width(shape_of(space, problem.dims))
    if space.has_coordinates:
        found = pca.principal_components(space, width, problem.executor, tolerance=0.05).coordinates
    else:
        found = fit_map(start_recipe(shape_of(space, width)), space, problem.executor).coordinates
    found /= np.sqrt(np.einsum("ij,ij->", found, found) / len(found)) or 1
    return found.astype(np.float32)


def components_bytes(shape: Shape) -> int:
    wide = replace(shape, dims=_width(shape))
    return pca.memory(wide, Params()) + (0 if shape.features else kernel_map.memory(wide, Params()))


def _width(shape: Shape) -> int:
    most = min(shape.features, COMPONENTS) if shape.features else COMPONENTS_OF_DISTANCES
    return max(min(most, shape.items - 1), shape.dims)
