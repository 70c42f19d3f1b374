"""UMAP's memberships in the data, exp(-(δ - rho) / sigma), and its curve 1 / (1 + a d^2b) in the map."""

import numpy as np
from scipy import optimize, sparse


def memberships(distances: np.ndarray) -> np.ndarray:
    """For rows of sorted distances. rho is the least above 0, and each sigma is set by bisection so that
    a row sums to log2(k + 1)."""
    rho = np.take_along_axis(distances, (distances > 0).argmax(axis=1, keepdims=True), axis=1)
    beyond = np.maximum(distances - rho, 0)
    beyond = (beyond / np.where(beyond[:, -1:] > 0, beyond[:, -1:], 1)).astype(np.float32)
    log_sigma, target = np.zeros((len(beyond), 1), np.float32), np.log2(beyond.shape[1] + 1)
    for step in np.float32(4) * np.float32(0.5) ** np.arange(16, dtype=np.float32):
        found = np.exp(beyond * -np.exp(-log_sigma))
        log_sigma += np.where(found.sum(axis=1, keepdims=True) < target, step, -step)
    return found


def either(outgoing: sparse.csr_array, incoming: sparse.csr_array) -> sparse.csr_array:
    """The fuzzy union of an edge's two directions."""
    return outgoing + incoming - outgoing * incoming


def curve(min_dist: float) -> tuple[float, float]:
    """a and b, by least squares against 1 up to `min_dist` and an exponential decay past it."""
    d = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(d - min_dist, 0))
    a, b = optimize.curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, wanted)[0]
    return float(a), float(b)
