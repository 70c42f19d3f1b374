"""How well an item's neighbours predict its label."""

from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.quality.intervals import Interval, interval
from nearfar.errors import BadInput

VOTERS = 10


def with_labels(
    labels: Any,
    items: int,
    queries: np.ndarray,
    neighbours: np.ndarray,
    data_neighbours: np.ndarray,
    unlabelled: Any = "",
) -> tuple[dict[str, float | None], dict[str, Interval]]:
    """The accuracy in the map beside that in the data, and their intervals if the queries are a sample.

    Items with the label `unlabelled` neither vote nor count.
    """
    names = np.asarray(labels).ravel()
    if len(names) != items:
        raise BadInput(f"There are {len(names)} labels, but the data has {items} items.")
    classes, codes = np.unique(names.astype(str) if names.dtype == object else names, return_inverse=True)
    codes[np.array([name == unlabelled for name in classes.tolist()])[codes]] = -1
    found = {
        "label_accuracy": _accuracy(codes, queries, neighbours),
        "data_label_accuracy": _accuracy(codes, queries, data_neighbours),
    }
    intervals = {name: spread for name, (_, spread) in found.items() if spread}
    return {name: value for name, (value, _) in found.items()}, intervals


def _accuracy(
    codes: np.ndarray, queries: np.ndarray, neighbours: np.ndarray
) -> tuple[float | None, Interval | None]:
    """Leave-one-out accuracy of the vote of the 10 nearest labelled items among the listed neighbours.

    A tie goes to the label of the nearer neighbour, so the classes' names change nothing.
    """
    outcomes = []
    for block in row_blocks(len(queries), 2**14):
        own, votes = codes[queries[block]], codes[neighbours[block]]
        votes = np.take_along_axis(votes, np.argsort(votes < 0, axis=1, kind="stable"), axis=1)[:, :VOTERS]
        support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2) * (votes >= 0)
        winners = votes[np.arange(len(votes)), support.argmax(axis=1)]
        outcomes.append((winners == own)[(own >= 0) & (winners >= 0)])
    if len(right := np.concatenate(outcomes).astype(float)) < 2:
        return None, None
    accuracy, population = float(right.mean()), len(codes) * len(right) / len(queries)
    return accuracy, interval(accuracy, right, population, (0, 1)) if len(queries) < len(codes) else None
