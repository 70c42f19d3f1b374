"""Q_NX, R_NX and B_NX (Lee and Verleysen, 2009), from counts of pairs by max(rho, r)."""

import numpy as np


def rank_curves(counts: np.ndarray, queries: int) -> dict[str, np.ndarray]:
    """For K = 1..N-2. `counts[m]` holds the pairs with max(rho, r) = m: r > rho, r = rho, r < rho."""
    items = len(counts)
    k = np.arange(1, items - 1)
    extrusive, level, intrusive = np.cumsum(counts[1:-1], axis=0).T
    q_nx = (extrusive + level + intrusive) / (k * queries)
    return {
        "q_nx": q_nx,
        "r_nx": ((items - 1) * q_nx - k) / (items - 1 - k),
        "b_nx": (intrusive - extrusive) / (k * queries),
    }


def interpolated_curves(sizes: np.ndarray, r_nx: np.ndarray, b_nx: np.ndarray) -> dict[str, np.ndarray]:
    """For K = 1..N-2, from their values at some `sizes` of K, the first and the last among them."""
    k = np.arange(1.0, sizes[-1] + 1)
    r_nx, others = np.interp(k, sizes, r_nx), len(k) + 1
    return {"q_nx": (r_nx * (others - k) + k) / others, "r_nx": r_nx, "b_nx": np.interp(k, sizes, b_nx)}


def area(r_nx: np.ndarray) -> float:
    weights = 1 / np.arange(1, len(r_nx) + 1)
    return float((r_nx * weights).sum() / weights.sum())


def pair_worth(items: int) -> tuple[np.ndarray, float]:
    """An item's own area is the sum of `worth[max(rho, r)]` over its pairs, less the constant."""
    k = np.arange(1.0, items - 1)
    total = (1 / k).sum()
    worth = np.zeros(items)
    worth[1:-1] = np.cumsum(((items - 1) / (k * k * (items - 1 - k)))[::-1])[::-1] / total
    return worth, float((1 / (items - 1 - k)).sum() / total)


def worst_penalty(items: int, k: int) -> float:
    """The largest sum of rank errors that one item can have in trustworthiness or continuity."""
    return k * (2 * items - 3 * k - 1) / 2 if k < items / 2 else (items - k) * (items - k - 1) / 2


def rank_edges(items: int, bins: int = 48) -> np.ndarray:
    """Bins of the ranks 1..N-1: one for each rank while they are few, else even on a log axis."""
    if items <= bins + 1:
        return np.arange(1, items + 1)
    return np.unique(np.geomspace(1, items, bins + 1).round().astype(np.int64))
