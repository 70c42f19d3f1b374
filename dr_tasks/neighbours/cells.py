"""Cells, districts and regions of a sketched bank.

A cell is a small k-means cluster, searched by one matrix product. A district is a cluster of cells, so
that an item finds its nearest cells without meeting them all. A region is as many neighbouring cells as
one task can hold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.neighbours.kernels import Grouped

MOST_CELLS = 2**15  # beyond, cells grow; their numbers are stored in 16 bits
SAMPLE_FOR_CELL, SAMPLE_VALUES = 32, 2**26
PANEL_PROBES = 2**20


@dataclass(frozen=True)
class Cells:
    centres: np.ndarray  # float32, (cells, width), district by district
    districts: np.ndarray  # float32, (districts, width)
    starts: np.ndarray  # each district's first cell, and the number of cells
    region: np.ndarray  # of each cell

    @cached_property
    def _grouped(self) -> Grouped:
        homes = np.repeat(np.arange(len(self.districts)), np.diff(self.starts))
        return Grouped.of(self.districts, homes, self.centres - self.districts[homes])

    def probes(self, points: np.ndarray, count: int) -> np.ndarray:
        """Each point's nearest cells, nearest first; then -1, if its nearest districts have too few."""
        count, out = min(count, len(self.centres)), []
        each = len(self.centres) / len(self.districts)
        asked = min(len(self.districts), 4 + int(16 * count / each))
        for panel in row_blocks(len(points), min(PANEL_PROBES // count, 2**14)):
            near = np.argsort(_farness(points[panel], self.districts), axis=1)[:, :asked]
            out.append(
                self._grouped.shortlists(points[panel], np.full(len(near), asked), near.ravel(), count)[0]
            )
        return np.concatenate(out)


def sample_size(items: int, cell_items: int, width: int) -> tuple[int, int]:
    """The number of cells, and of the items to find them from."""
    cells = min(max(items // cell_items, 1), MOST_CELLS, SAMPLE_VALUES // (8 * width))
    return cells, min(items, SAMPLE_FOR_CELL * cells, SAMPLE_VALUES // width)


def fit_cells(sample: np.ndarray, count: int, regions: int) -> Cells:
    rng = np.random.default_rng(0)
    wanted = int(np.ceil(np.sqrt(count)))
    districts = _k_means(sample[rng.permutation(len(sample))[: 256 * wanted]], wanted, rng)
    home = _nearest(sample, districts)
    groups = np.split(np.argsort(home, kind="stable"), np.flatnonzero(np.diff(np.sort(home))) + 1)
    parts = [_k_means(sample[group], max(count * len(group) // len(sample), 1), rng) for group in groups]
    starts = np.cumsum([0, *map(len, parts)])
    districts = np.stack([part.mean(axis=0, dtype=np.float64) for part in parts]).astype(np.float32)
    cells = Cells(np.concatenate(parts), districts, starts, np.zeros(starts[-1], np.int32))
    # Cells at a district's edge have seen only the items on one side of it.
    home = cells.probes(sample, 1)[:, 0]
    centres = _means(sample, home, cells.centres)
    sizes = np.minimum(np.bincount(home, minlength=len(centres)), 16 * len(sample) / count)
    region = np.zeros(len(centres), np.int32)
    for number, members in enumerate(_bisected(np.arange(len(centres)), centres, sizes + 0.5, regions)):
        region[members] = number
    return Cells(centres, districts, starts, region)


def _farness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Within a row it orders as distance does. In float64, since groups may lie far from the origin."""
    wide = centres.astype(np.float64)
    return np.einsum("ij,ij->i", wide, wide) / 2 - points.astype(np.float64) @ wide.T


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    panels = row_blocks(len(points), 2048)
    return np.concatenate([_farness(points[panel], centres).argmin(axis=1) for panel in panels])


def _means(points: np.ndarray, home: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A centre without points stays where it is."""
    moves = np.zeros(centres.shape)
    for panel in row_blocks(len(points), 2**15):
        own = home[panel]
        members = sparse.csc_array(
            (np.ones(len(own), np.float32), own, np.arange(len(own) + 1)), (len(centres), len(own))
        )
        moves += members @ (points[panel] - centres[own])
    return (centres + moves / np.maximum(np.bincount(home, minlength=len(centres)), 1)[:, None]).astype("f")


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Lloyd's rounds from random points. Duplicates share one centre, so there may be fewer."""
    centres = points[rng.permutation(len(points))[:count]]
    for _ in range(6):
        home = _nearest(points, centres)
        centres = _means(points, home, centres)[np.unique(home)]
    return centres


def _bisected(cells: np.ndarray, centres: np.ndarray, sizes: np.ndarray, parts: int) -> list[np.ndarray]:
    """Groups of equal size, cut across the line between the means of the two sides."""
    if parts == 1 or len(cells) == 1:
        return [cells]
    points, weights = centres[cells].astype(np.float64), sizes[cells]
    points -= np.median(points, axis=0)
    lengths = np.linalg.norm(points, axis=1)
    points /= np.maximum(lengths, np.quantile(lengths, 0.9) or 1)[:, None]
    direction = points[np.argsort(lengths)[len(points) // 2]]
    for _ in range(12):
        order = np.argsort(points @ direction, kind="stable")
        cut = np.searchsorted(np.cumsum(weights[order]), weights.sum() * (parts // 2) / parts)
        low, high = np.split(order, [min(max(cut, 1), len(cells) - 1)])
        direction = np.average(points[high], 0, weights[high]) - np.average(points[low], 0, weights[low])
    halves = (low, parts // 2), (high, parts - parts // 2)
    return [group for side, count in halves for group in _bisected(cells[side], centres, sizes, count)]
