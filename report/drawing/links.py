"""A graph's edges, to draw under its nodes."""

import numpy as np
from scipy import sparse

from nearfar.storage.core.bank import Bank


def links(bank: Bank, items: np.ndarray) -> np.ndarray:
    """(edges, 2): each edge among these items once, as places in `items`. Empty but for a graph."""
    if bank.kind != "graph" or not len(items):
        return np.empty((0, 2), int)
    adjacent = abs(sparse.csr_array(bank.rows[items])[:, items])
    return np.column_stack(sparse.triu(adjacent + adjacent.T, 1).nonzero())


def opacity(count: int) -> float:
    """Of each of so many lines, so that together they leave the nodes in view."""
    return float(np.clip(7 / np.sqrt(max(count, 1)), 0.04, 0.5))
