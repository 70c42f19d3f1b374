"""Slow, plain float64 versions of what the kernels compute."""

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import pdist, squareform
from scipy.special import softmax
from scipy.stats import entropy


def slope_along(loss, y, gradient):
    """The slope that `gradient` claims in a direction near its own, and the central difference."""
    direction = gradient / np.abs(gradient).mean() + np.random.default_rng(0).normal(size=y.shape)
    return np.vdot(gradient, direction), (loss(y + 1e-7 * direction) - loss(y - 1e-7 * direction)) / 2e-7


def squares_to_others(x):
    """(items, items - 1)"""
    return squareform(pdist(x, "sqeuclidean"))[~np.eye(len(x), dtype=bool)].reshape(len(x), -1)


def affinities(squares, perplexity):
    def row(square):
        level = brentq(lambda level: entropy(softmax(-np.exp(level) * square)) - np.log(perplexity), -30, 30)
        return softmax(-np.exp(level) * square)

    return np.array([row(square) for square in squares])
