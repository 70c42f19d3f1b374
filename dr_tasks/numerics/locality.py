"""Groups of items that lie together in a map."""

import numpy as np


def patches(y: np.ndarray, size: int) -> list[np.ndarray]:
    """The leaves of a k-d tree, in order: each has at most `size` items, and all nearly as many."""
    leaves, pending = [], [np.arange(len(y))]
    while pending:
        items = pending.pop()
        if len(items) <= size:
            leaves.append(items)
            continue
        axes = y[items].T.copy()
        count = -(-len(items) // size)
        half = len(items) * (count // 2) // count
        pending += np.split(items[np.argpartition(axes[axes.var(axis=1).argmax()], half)], [half])
    return leaves
