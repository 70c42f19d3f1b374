"""Run a recipe, and place new items on its map."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, Threads
from nearfar.dr_tasks.methods.method import Fit, Fitted, Problem, Shape
from nearfar.dr_tasks.methods.narrowing import NARROWED_MAP, moved_out, narrows, widened
from nearfar.dr_tasks.methods.recipe import LANDMARKS, Recipe, make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.neighbours.graph import Graph, width_for
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.quality.assessment import check_map
from nearfar.dr_tasks.reducers.spectral.pivots import PIVOT_MDS
from nearfar.dr_tasks.spaces.copies import copies_of
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.dr_tasks.spaces.gaps import Narrowed
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput

# Placing may keep several arrays the size of a block's distances.
PLACING_ARRAYS = 6


def shape_of(space: Space, dims: int) -> Shape:
    return Shape(
        space.items, space.features, dims, space.has_coordinates and space.is_sparse, space.graph_only
    )


def start_recipe(shape: Shape) -> Recipe:
    if shape.graph_only:
        return make_recipe(PIVOT_MDS, {}, replace(shape, graph_only=False), seed=0)
    return make_recipe(find_method("cmds" if shape.features is None else "pca"), {}, shape, seed=0)


def fit_map(
    recipe: Recipe, space: Space, executor: Executor, graph: Graph | None = None, start: Fit | None = None
) -> Fit:
    """Shared stages that the recipe needs and that are not given are computed here."""
    if narrows(recipe.method, space):  # the shared stages are those of the values as they are
        fit = fit_map(recipe, space.narrowed(), executor, start=None if recipe.polish is None else start)
        return widened(recipe.method, space, fit, executor)
    if recipe.landmarks:
        fit = fit_landmarks(recipe, space, executor)
        return place_rest(recipe, space, fit, executor)
    if recipe.polish is not None:
        start = _to_polish(recipe, space, executor, start)
    if k := recipe.neighbours:
        graph = (graph or neighbour_graph(space, width_for(k, space.items), executor)).cut(k)
    if "start" in recipe.needs and start is None:
        start = fit_map(start_recipe(shape_of(space, recipe.dims)), space, executor)
    fit = recipe.form.fit(Problem(space, recipe.params, recipe.dims, recipe.seed, executor, graph, start))
    return replace(fit, coordinates=_checked(fit.coordinates, (space.items, recipe.dims), recipe))


def _to_polish(recipe: Recipe, space: Space, executor: Executor, start: Fit | None) -> Fit:
    """A flow gives the map as the start. Without one, `polish` is the map, or a method to make it by."""
    polish = recipe.polish if start is None else start.coordinates
    if isinstance(polish, str):
        if polish.startswith("embeddings/"):
            raise BadInput(f"polish={polish} is in a store: use nearfar.compare, or give its coordinates.")
        first = make_recipe(find_method(polish), {}, shape_of(space, recipe.dims), recipe.seed)
        return fit_map(first, space, executor)
    given = check_map(polish, space.items, "The map to polish")
    if given.shape[1] != recipe.dims:
        raise BadInput(f"The map to polish has {given.shape[1]} dimensions, and dims is {recipe.dims}.")
    return Fit(given)


def fit_landmarks(recipe: Recipe, space: Space, executor: Executor) -> Fit:
    """The map of a seeded sample alone."""
    space = space.narrowed() if narrows(recipe.method, space) else space
    chosen = np.sort(np.random.default_rng(recipe.seed).choice(space.items, recipe.landmarks, replace=False))
    fit = fit_map(replace(recipe, landmarks=None), space.subset(chosen), executor)
    return replace(fit, model={**fit.model, LANDMARKS: chosen})


def place_rest(recipe: Recipe, space: Space, fit: Fit, executor: Executor) -> Fit:
    """Complete a map of landmarks. Its loss and its model remain those of the landmarks."""
    if narrows(recipe.method, space):
        return widened(recipe.method, space, place_rest(recipe, space.narrowed(), fit, executor), executor)
    coordinates = np.empty((space.items, recipe.dims))
    coordinates[fit.model[LANDMARKS]] = fit.coordinates
    rest = np.setdiff1d(np.arange(space.items), fit.model[LANDMARKS])
    fitted = Fitted(space.subset(fit.model[LANDMARKS]), recipe.params, fit)
    sizes = (fitted.space if space.has_coordinates else space).blocks(
        executor.block_bytes // PLACING_ARRAYS, len(rest)
    )
    blocks = [rest[block] for block in sizes]
    for block, placed in zip(blocks, executor.map(_place_own, blocks, space, recipe, fitted), strict=True):
        coordinates[block] = placed
    return replace(fit, coordinates=coordinates)


def place_items(recipe: Recipe, space: Space, fit: Fit, rows: Rows, executor: Executor) -> np.ndarray:
    """Coordinates of new rows on a map, which does not move. A copy of a fitted item gets its place."""
    if narrows(recipe.method, space):
        near = replace(fit, coordinates=fit.model.get(NARROWED_MAP, fit.coordinates))
        placed = _place_all(recipe, space.narrowed(), near, Narrowed(rows, space.gaps or ()), executor)
        if NARROWED_MAP in fit.model:
            placed = moved_out(placed, near.coordinates, rows, space, executor)
    else:
        placed = _place_all(recipe, space, fit, rows, executor)
    originals = copies_of(space, rows, executor)
    placed[originals >= 0] = fit.coordinates[originals[originals >= 0]]
    return placed


def _place_all(recipe: Recipe, space: Space, fit: Fit, rows: Rows, executor: Executor) -> np.ndarray:
    fitted, columns = Fitted(space, recipe.params, fit), None
    if recipe.landmarks:
        chosen = fit.model[LANDMARKS]
        fitted = Fitted(
            space.subset(chosen), recipe.params, replace(fit, coordinates=fit.coordinates[chosen])
        )
        columns = None if space.has_coordinates else chosen
    blocks = fitted.space.blocks(executor.block_bytes // PLACING_ARRAYS, rows.shape[0])
    return np.concatenate(list(executor.map(_place_new, blocks, rows, columns, recipe, fitted)))


def _place_own(items: np.ndarray, space: Space, recipe: Recipe, fitted: Fitted) -> np.ndarray:
    return _place(space.seen_from(fitted.fit.model[LANDMARKS], items), recipe, fitted)


def _place_new(items: slice, rows: Rows, columns: Any, recipe: Recipe, fitted: Fitted) -> np.ndarray:
    return _place(rows[items] if columns is None else rows[items][:, columns], recipe, fitted)


def _place(rows: Any, recipe: Recipe, fitted: Fitted) -> np.ndarray:
    return _checked(recipe.form.place(fitted, rows), (rows.shape[0], recipe.dims), recipe)


def _checked(coordinates: Any, shape: tuple[int, int], recipe: Recipe) -> np.ndarray:
    found = np.ascontiguousarray(coordinates, dtype=np.float64)
    if found.shape != shape:
        raise RuntimeError(f"{recipe.method.name} gave an array of shape {found.shape}, not {shape}.")
    if not np.isfinite(found).all():
        raise RuntimeError(f"{recipe.method.name} gave coordinates that are not finite.")
    return found


def embed_space(
    space: Space, method: str, dims: int = 2, seed: int = 0, executor: Executor | None = None, **params: Any
) -> Fit:
    """One fit, by default on this process's threads."""
    recipe = make_recipe(find_method(method), params, shape_of(space, dims), seed)
    return fit_map(recipe, space, executor or Threads())
