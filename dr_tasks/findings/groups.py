"""The groups that a map shows, and which of them face each other.

Items are joined in order of mutual reachability, as in HDBSCAN (Campello, Moulavi and Sander, 2013). Two
sets stay two groups only if the gap between them is clearly wider than the spacing within both. So the
chance lumps of one cloud are one group.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

LINKS = 24  # the neighbours that a point may join
FINEST = 0.002  # of the map's size; the eye sees no finer spacing
FACING = 3  # the nearest groups of each
DOMINANT = 1 / 3  # the share of the points from which a group is searched for specks
MOST_GROUPS, FEWEST_SPECKS = 200, 12


@dataclass(frozen=True)
class Scale:
    core: int  # the neighbour whose distance is a point's spacing
    smallest: int  # points in a group
    contrast: float  # a gap's width over a large group's spacing; a small group needs more

    def apart(self, gap: float, log_spacings: float, size: int) -> bool:
        spacing = max(math.exp(log_spacings / size), FINEST)
        return size >= self.smallest and gap > (self.contrast + 3 / math.sqrt(size)) * spacing


GROUPS, SPECKS = Scale(6, 15, 1.45), Scale(2, 5, 1.5)


def visible_groups(points: np.ndarray) -> np.ndarray:
    """A number for each point; the largest group is 0.

    A cloud that fills much of the map may itself be drawn as tight specks, as t-SNE does at a low
    perplexity. If most of its points are in such specks, they are the groups.
    """
    groups = _by_size(
        _groups(points, replace(GROUPS, smallest=max(GROUPS.smallest, len(points) // MOST_GROUPS)))[0]
    )
    cloud = groups == 0
    if cloud.mean() >= DOMINANT:
        smallest = max(SPECKS.smallest, int(cloud.sum()) // (2 * MOST_GROUPS))
        specks, covered = _groups(points[cloud], replace(SPECKS, smallest=smallest))
        if covered > 0.5 and specks.max() + 1 >= max(FEWEST_SPECKS, len(specks) / (10 * smallest)):
            groups[cloud] = specks + groups.max() + 1
    return _by_size(groups)


def _by_size(groups: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups].astype(np.int32)


def _groups(points: np.ndarray, scale: Scale) -> tuple[np.ndarray, float]:
    """Also the share of the points that were in a group before the others went to the nearest one."""
    count = len(points)
    if count <= max(LINKS, 2 * scale.smallest):
        return np.zeros(count, int), 0.0
    tree, spacings = _spanning_tree(points, scale.core)
    # A set has its points until it is known to hold several groups; from then on, None.
    members: list[list[int] | None] = [[point] for point in range(count)]
    logs, parent, groups = np.log(spacings).tolist(), list(range(count)), list[list[int]]()

    def root(point: int) -> int:
        while parent[point] != point:
            parent[point] = parent[parent[point]]
            point = parent[point]
        return point

    for gap, one, other in tree:
        a, b = sorted((root(one), root(other)), key=lambda at: -len(members[at] or parent))
        ours, theirs = members[a], members[b]
        if all(not own or scale.apart(gap, logs[at], len(own)) for at, own in ((a, ours), (b, theirs))):
            groups += filter(None, (ours, theirs))
            members[a] = None
        elif ours and theirs:
            ours += theirs
            logs[a] += logs[b]
        parent[b] = a
    groups += [
        own for at, own in enumerate(members) if parent[at] == at and own and len(own) >= scale.smallest
    ]
    if len(groups) < 2:
        return np.zeros(count, int), 0.0
    numbers = np.repeat(np.arange(len(groups)), [len(own) for own in groups])
    return nearest_group(points[np.concatenate(groups)], numbers, points), len(numbers) / count


def nearest_group(known: np.ndarray, groups: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The group of the nearest known point. Equal points are searched once, or a heap would be slow."""
    known, first = np.unique(known, axis=0, return_index=True)
    return groups[first][KDTree(known).query(points)[1]]


def normalised(points: np.ndarray) -> np.ndarray:
    """In units of the map's size, and shaken a little: points on one spot, as on a self-organising map,
    would all choose the same few neighbours."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    shake = np.random.default_rng(0).normal(0, 1e-7, points.shape)
    return (points - low) / (np.linalg.norm(high - low) or 1) + shake


def _spanning_tree(points: np.ndarray, core: int) -> tuple[list[tuple[float, int, int]], np.ndarray]:
    """Its edges, shortest first, and each point's spacing: both as shares of the map's size."""
    count, shaken = len(points), normalised(points)
    near, others = KDTree(shaken).query(shaken, LINKS + 1)
    gaps = np.maximum(near, np.maximum(near[:, core, None], near[others, core]))[:, 1:]
    starts = np.arange(0, gaps.size + 1, LINKS)
    tree = minimum_spanning_tree(
        sparse.csr_array((gaps.ravel(), others[:, 1:].ravel(), starts), (count, count))
    ).tocoo()
    order = np.argsort(tree.data, kind="stable")
    return list(zip(*(part[order].tolist() for part in (tree.data, tree.row, tree.col)), strict=True)), near[
        :, core
    ]


def facing(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group with its nearest ones, as (pairs, 2); and for each pair the two points that are closest."""
    count = int(groups.max()) + 1
    members = [np.flatnonzero(groups == group) for group in range(count)]
    gaps, ends = np.full((count, count), np.inf), np.zeros((count, count, 2), np.int64)
    for a, own in enumerate(members[:-1]):
        later = np.flatnonzero(groups > a)
        near, at = KDTree(points[own]).query(points[later])
        order = np.lexsort((near, groups[later]))
        best = order[np.unique(groups[later][order], return_index=True)[1]]
        gaps[a, a + 1 :] = gaps[a + 1 :, a] = near[best]
        ends[a, a + 1 :] = np.column_stack([own[at[best]], later[best]])
    nearest = np.argsort(gaps, axis=1, kind="stable")[:, : min(FACING, count - 1)]
    pairs = np.column_stack([np.repeat(np.arange(count), nearest.shape[1]), nearest.ravel()])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    return pairs, ends[pairs[:, 0], pairs[:, 1]]
