"""The scores as their definitions state them, on whole matrices."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def ranks(distances):
    """Row i ranks the others from 1, ties to the lower index; the item itself gets 0."""
    own_first = distances - np.eye(len(distances))
    return np.argsort(np.argsort(own_first, axis=1, kind="stable"), axis=1)


def curves(delta, y):
    n, rho, r = len(y), ranks(delta), ranks(squareform(pdist(y)))
    k = np.arange(1, n - 1)
    within = [(np.maximum(rho, r) <= size) & (rho > 0) for size in k]
    q = np.array([pairs.sum() for pairs in within]) / (k * n)
    b = np.array([(pairs & (r < rho)).sum() - (pairs & (r > rho)).sum() for pairs in within]) / (k * n)
    return q, ((n - 1) * q - k) / (n - 1 - k), b


def area(r_nx):
    return np.average(r_nx, weights=1 / np.arange(1, len(r_nx) + 1))
