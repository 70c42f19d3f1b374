"""Small data with a known shape, and ways to fit it, for the reducers' tests."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, place_items, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.spaces.space import Space


def swiss_roll(items):
    """Points on the roll, and the same points on the flat sheet."""
    rng = np.random.default_rng(0)
    angle, height = 1.5 * np.pi * (1 + 2 * rng.random(items)), 21 * rng.random(items)
    along = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    return np.c_[angle * np.cos(angle), height, angle * np.sin(angle)], np.c_[along, height]


def cloud(items, features=5):
    """Gaussian, with deviations that fall from 1."""
    return np.random.default_rng(1).normal(size=(items, features)) / np.arange(1, features + 1)


def clusters():
    """160 items in four plain clusters."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(size=(40, 8)) + 4 * rng.normal(size=8) for _ in range(4)])


def spearman(a, b):
    return spearmanr(pdist(a), pdist(b)).statistic


def fitted(x, method, metric="euclidean", dims=2, seed=0, executor=None, **params):
    """The fit, and a function that places rows on it."""
    space, executor = Space(x, metric), executor or Threads()
    recipe = make_recipe(find_method(method), params, shape_of(space, dims), seed)
    fit = fit_map(recipe, space, executor)
    return fit, lambda rows: place_items(recipe, space, fit, rows, executor)


@dataclass
class Bank:
    """Rows that can only be sliced, and that note the largest slice taken."""

    array: np.ndarray
    largest: int = 0

    @property
    def shape(self):
        return self.array.shape

    @property
    def dtype(self):
        return self.array.dtype

    def __getitem__(self, items):
        rows = self.array[items]
        self.largest = max(self.largest, rows.nbytes)
        return rows
