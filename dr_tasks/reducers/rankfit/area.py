"""rankfit's loss at hard ranks, and the place of a new item by it.

Partner j of an item counts in Q_NX(K) from K = max(rho, r) on, where rho is its rank in the data and r
its rank in the map. So the area is a sum over the pairs of a falling function of that maximum.
"""

import numpy as np
from scipy.spatial import KDTree

from nearfar.dr_tasks.numerics.ordering import index_bits, nearest, pack, sort_keys
from nearfar.dr_tasks.reducers.rankfit.partners import Partners

# Placing.
COMPARED, CANDIDATES, HALVINGS = 48, 8, 3


def worth(items: int, k_range: tuple[int, int]) -> np.ndarray:
    """By max(rho, r), from 0: what a pair adds to its item's area over that range of K."""
    k = np.arange(k_range[0], k_range[1] + 1)
    gains = np.zeros(items)
    gains[k] = (items - 1) / (k * (items - 1.0 - k)) / k / (1 / k).sum()
    return gains[::-1].cumsum()[::-1]


def lost_area(y: np.ndarray, probes: np.ndarray, partners: Partners, worths: np.ndarray) -> float:
    """1 less the area, over the rows of the probes. Ties go to the lower index, as in the score."""
    axes, targets = np.ascontiguousarray(y.T, np.float64), partners.ranks.astype(int)
    bits, keys, lost = index_bits(len(y)), np.empty(len(y), np.uint64), 0.0
    for item in probes.tolist():
        pack(np.sqrt(np.square(axes - axes[:, item, None]).sum(axis=0)), item, bits, keys)
        own = keys[partners.indices[item]]
        sort_keys(keys, bits)
        ranks = np.searchsorted(keys, own)
        lost += (partners.counts * (worths[targets] - worths[np.maximum(targets, ranks)])).sum()
    return float(lost / len(probes))


def best_places(distances: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """For each new item, the place that keeps most of its first neighbourhoods.

    It tries a place beside each of its nearest items, and searches round the best in shrinking steps.
    """
    rows, compared = np.arange(len(distances)), min(COMPARED, len(coordinates))
    near, tree = nearest(distances, compared)[0], KDTree(coordinates)
    # The first ranks count a little less than in the area, or the nearest item alone would decide.
    ranks = np.arange(compared)
    gains = 1 / (np.maximum.outer(ranks, ranks) + 3.0)

    def best_of(places: np.ndarray) -> np.ndarray:
        seen = tree.query(places, compared)[1]
        kept = [
            ((seen[:, at, :, None] == near[:, None]) * gains).sum(axis=(1, 2)) for at in range(seen.shape[1])
        ]
        return places[rows, np.argmax(kept, axis=0)]

    anchors = coordinates[near[:, :CANDIDATES]]
    inward = anchors.mean(axis=1, keepdims=True) - anchors
    gaps = tree.query(anchors, [2])[0] / np.maximum(np.linalg.norm(inward, axis=2, keepdims=True), 1e-12)
    places = best_of(anchors + np.minimum(gaps, 1) / 3 * inward)
    dims, step = coordinates.shape[1], tree.query(places, [4])[0][:, :, None]
    moves = np.vstack([np.zeros(dims), np.eye(dims), -np.eye(dims)])
    for halving in range(HALVINGS):
        places = best_of(places[:, None] + step / 2**halving * moves)
    return places
