"""The groups on maps, which gaps between them are real, and which groups of the data a map mixes."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from nearfar.dr_tasks.executor import Executor, Threads, gathered
from nearfar.dr_tasks.findings import groups
from nearfar.dr_tasks.findings.gaps import REAL_FROM, Terrain, regions
from nearfar.dr_tasks.findings.sample import Sample, affordable, draw
from nearfar.dr_tasks.spaces.space import Space

VERSION = 1
SAMPLE = 4000  # items. Beyond so many, the test would find valleys too shallow to matter
APART_FROM = 3.0  # the z between groups of the data whose overlap is reported
NEAR, MIXED = 10, 3  # an item lies among a group that has so many of its nearest on the map
OVERLAP_FROM, MOST_OVERLAPS = 0.5, 20


def sample_size(space: Space) -> int:
    return min(space.items, affordable(space, SAMPLE))


def find_borders(space: Space, maps: Sequence[np.ndarray], executor: Executor) -> list[dict[str, np.ndarray]]:
    """For each map, the arrays of its artifact. The items outside the sample join the nearest one's group."""
    items = draw(space.items, sample_size(space))
    rows = None if len(items) == space.items else Sample.of(space, items, executor)
    (found,) = executor.map(_of_sample, [[points[items] for points in maps]], space, rows)
    for arrays, points in zip(found, maps, strict=True):
        for name in ("ends", "overlaps"):
            arrays[name] = items[arrays[name]]
        arrays["overlap_sizes"] = np.rint(arrays["overlap_sizes"] * space.items / len(items)).astype(np.int64)
        if len(items) < space.items:
            blocks = np.array_split(points, 1 + len(points) // 2**17)
            parts = executor.map(_nearest_group, blocks, points[items], arrays["group"])
            arrays["group"] = gathered(parts, len(points))
    return found


def _nearest_group(points: np.ndarray, known: np.ndarray, group: np.ndarray) -> np.ndarray:
    return groups.nearest_group(known, group, points)


def _of_sample(maps: list[np.ndarray], space: Space, sample: Sample | None) -> list[dict[str, np.ndarray]]:
    terrain = Terrain.of((sample or Sample.of(space, np.arange(space.items), Threads(1))).lengths_within())
    between_cells = terrain.gaps(terrain.cells)
    apart = regions(between_cells, APART_FROM)[terrain.cells]
    return [_borders(points, terrain, between_cells) | _overlaps(points, apart) for points in maps]


def _borders(points: np.ndarray, terrain: Terrain, between_cells: np.ndarray) -> dict[str, np.ndarray]:
    """A gap is sought between the map's groups, and between the data's own cells that hold most of each.

    A group that mixes two kinds of item hides a gap from the first search, and such a cell from the second.
    """
    group = groups.visible_groups(points)
    cell = np.array([np.bincount(terrain.cells[group == one]).argmax() for one in range(group.max() + 1)])
    z = np.maximum(terrain.gaps(group), between_cells[np.ix_(cell, cell)])
    pairs, ends = groups.facing(points, group)
    own = z[pairs[:, 0], pairs[:, 1]]
    return {
        "group": group,
        "region": regions(z),
        "pairs": pairs,
        "z": own,
        "real": own > REAL_FROM,
        "ends": ends,
    }


def _overlaps(points: np.ndarray, region: np.ndarray) -> dict[str, np.ndarray]:
    sizes, found = np.bincount(region), []
    if len(sizes) > 1:
        near = KDTree(groups.normalised(points)).query(groups.normalised(points), NEAR + 1)[1][:, 1:]
        company = np.stack([(region[near] == one).sum(axis=1) for one in range(len(sizes))], axis=1)
        order = np.argsort(sizes, kind="stable")
        for at, small in enumerate(order):
            members = np.flatnonzero(region == small)
            for large in order[at + 1 :]:
                among = members[company[members, large] >= MIXED]
                if (share := len(among) / len(members)) >= OVERLAP_FROM:
                    middle = among[
                        np.abs(points[among] - np.median(points[among], axis=0)).sum(axis=1).argmin()
                    ]
                    other = near[middle][region[near[middle]] == large][0]
                    found.append((share, middle, other, sizes[small], sizes[large]))
    table = np.array(sorted(found, reverse=True)[:MOST_OVERLAPS]).reshape(-1, 5)
    whole = table[:, 1:].astype(np.int64)
    return {"overlaps": whole[:, :2], "overlap_sizes": whole[:, 2:], "overlap_shares": table[:, 0]}
