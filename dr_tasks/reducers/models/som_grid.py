"""The lattice of a self-organising map."""

import numpy as np
from scipy.spatial import KDTree

# Linked nodes are 1 apart. Those nearer than this touch, if only at a corner.
TOUCHING = 1.5


def node_positions(sides: list[int], topology: str) -> np.ndarray:
    """(nodes, dims), with the last axis running fastest. Hexagonal rows are shifted by half a node."""
    positions = np.indices(sides, dtype=np.float64).reshape(len(sides), -1).T.copy()
    if topology == "hexagonal":
        positions[:, 0] += positions[:, 1] % 2 / 2
        positions[:, 1] *= np.sqrt(3) / 2
    return positions


def linked_nodes(positions: np.ndarray) -> np.ndarray:
    """(nodes, most links): the nodes next to each, padded with the node itself."""
    ranks = range(2, max(6, 2 * positions.shape[1]) + 2)
    found = KDTree(positions).query(positions, ranks, distance_upper_bound=1.001)[1]
    return np.where(found < len(positions), found, np.arange(len(positions))[:, None])


def spanning_plane(positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Principal-component scores for the nodes: two deviations each way, the longest side on the first."""
    extent = np.ptp(positions, axis=0)
    unit = (positions - positions.mean(axis=0)) / np.maximum(extent, 1)
    return 4 * unit[:, np.argsort(-extent, kind="stable")] * scores.std(axis=0)


def between_nodes(
    squared: np.ndarray, best: np.ndarray, positions: np.ndarray, links: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    """From the best node, go along each link as far as the item's projection on it does in the data.

    `squared` is (items, nodes), and `gaps` has the links' lengths in the data.
    """
    own = np.take_along_axis(squared, best[:, None], axis=1)
    others, lengths = np.take_along_axis(squared, links[best], axis=1), gaps[best] ** 2
    along = np.divide(own - others + lengths, 2 * lengths, out=np.zeros(lengths.shape), where=lengths > 0)
    steps = positions[links] - positions[:, None]
    # The links of a hexagonal grid cover each direction 1.5 times.
    cover = max(1.0, float((steps[..., 0] ** 2).sum(axis=1).max()) / 2)
    return positions[best] + np.einsum("il,ild->id", along.clip(0, 0.5), steps[best]) / cover
