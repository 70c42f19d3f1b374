"""The nearest items in a map, for those items that its assessment did not score."""

from collections.abc import Callable

import numpy as np

from nearfar.report.html.neighbours import NEIGHBOURS


def map_search(coordinates: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from rows to their nearest others in the map."""
    from scipy.spatial import KDTree

    # A tree cannot split the items of one spot, as on a SOM's node, so it gets no more than can be listed.
    order, listed = np.lexsort(coordinates.T), NEIGHBOURS + 1
    ordered = coordinates[order]
    held = np.r_[order[:listed], order[listed:][(ordered[listed:] != ordered[:-listed]).any(axis=1)]]
    tree = KDTree(coordinates[held], balanced_tree=False)

    def search(rows: np.ndarray) -> np.ndarray:
        found = held[tree.query(coordinates[rows], listed)[1]]
        # Among items on one spot, the item itself may come anywhere or not at all.
        others = np.argsort(found == rows[:, None], axis=1, kind="stable")[:, :NEIGHBOURS]
        return np.take_along_axis(found, others, axis=1)

    return search
