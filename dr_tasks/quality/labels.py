"""How well an item's neighbours predict its label."""

from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.quality.intervals import Interval, interval
from nearfar.errors import BadInput

VOTERS = 10


def with_labels(
    labels: Any, items: int, queries: np.ndarray, neighbours: np.ndarray, data_neighbours: np.ndarray
) -> tuple[dict[str, float | None], dict[str, Interval]]:
    """The accuracy in the map beside that in the data, and their intervals if the queries are a sample."""
    names = np.asarray(labels).ravel()
    if len(names) != items:
        raise BadInput(f"There are {len(names)} labels, but the data has {items} items.")
    found = {
        "label_accuracy": label_accuracy(names, queries, neighbours),
        "data_label_accuracy": label_accuracy(names, queries, data_neighbours),
    }
    intervals = {name: spread for name, (_, spread) in found.items() if spread}
    return {name: value for name, (value, _) in found.items()}, intervals


def label_accuracy(
    labels: np.ndarray, queries: np.ndarray, neighbours: np.ndarray
) -> tuple[float, Interval | None]:
    """Leave-one-out accuracy of the 10 nearest neighbours' vote.

    A tie goes to the label of the nearer neighbour, so the classes' names change nothing.
    """
    codes = np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]
    right = np.empty(len(queries))
    for block in row_blocks(len(queries), 2**14):
        votes = codes[neighbours[block, :VOTERS]]
        support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
        right[block] = votes[np.arange(len(votes)), support.argmax(axis=1)] == codes[queries[block]]
    accuracy = float(right.mean())
    return accuracy, interval(accuracy, right, len(labels), (0, 1)) if len(queries) < len(labels) else None
