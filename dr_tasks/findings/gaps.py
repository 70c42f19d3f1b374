"""Whether the data has a gap between two sets of items.

Two sets that the neighbour graph links are tested for a valley: their items are projected on the line
between their centres, and the middle is compared with the ends. But a straight line leaves a curved sheet,
so a gap counts only if every way from one set to the other, by linked sets, crosses a valley. Curvature alone
can thin the middle of a line, so in data of few dimensions the linked items must be sparse there too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.findings.sample import K, intrinsic_dimension
from nearfar.dr_tasks.numerics.ordering import nearest

REAL_FROM = 1.5  # z
NEAREST_ITEMS = 200  # of each set, that are projected
WINDOW = 0.2  # on either side of the centres and of the middle, as a share of the line
LINKS, PARTNERS = 20, 8  # graph links that join two sets; each set is tested against its best linked
FEW_DIMENSIONS = 3.5  # up to which the length to the neighbours measures density well
SADDLE_LINKS, SADDLE_ERROR = 10, 0.25  # the densest links between two sets; the error of their log density
CELL_ITEMS, FEWEST_CELLS, SMALLEST_CELL = 100, 8, 10


@dataclass(frozen=True)
class Terrain:
    """Some items of a space, with all that the test needs."""

    squares: np.ndarray  # squared lengths, (items, items)
    neighbours: np.ndarray  # (items, K)
    sparseness: np.ndarray | None  # minus the log density at each item, in data of few dimensions
    cells: np.ndarray  # a division of the items by Ward's method, which owes nothing to any map

    @classmethod
    def of(cls, between: np.ndarray) -> "Terrain":
        """`between` holds the lengths, and is overwritten."""
        count = len(between)
        own = np.arange(count)
        spans = row_blocks(count, 512)
        parts = [nearest(between[span].astype(np.float64), min(K, count - 1), own[span]) for span in spans]
        neighbours, near = map(np.concatenate, zip(*parts, strict=True))
        outer = near[:, near.shape[1] // 3 :]
        dimension = intrinsic_dimension(outer[:, 0], outer[:, -1], near.shape[1])
        sparseness = dimension * np.log(outer.mean(axis=1) + 1e-12) if dimension <= FEW_DIMENSIONS else None
        wanted = max(count // CELL_ITEMS, min(FEWEST_CELLS, count // (2 * SMALLEST_CELL)), 1)
        cells = fcluster(linkage(squareform(between, checks=False), "ward"), wanted, "maxclust")
        # A cell of a few stray items would be a bridge between any two others.
        stray = np.bincount(cells)[cells] < min(SMALLEST_CELL, np.bincount(cells).max())
        cells[stray] = cells[~stray][between[stray][:, ~stray].argmin(axis=1)]
        cells = np.unique(cells, return_inverse=True)[1]
        return cls(np.square(between, out=between), neighbours, sparseness, cells)

    def gaps(self, sets: np.ndarray) -> np.ndarray:
        """For each two sets, the z of the deepest valley on the easiest way between them. Where the graph
        has no way, it is the z of an empty valley. `sets` numbers the items."""
        count, sizes = int(sets.max()) + 1, np.bincount(sets)
        members = [np.flatnonzero(sets == one) for one in range(count)]
        links = np.bincount((sets[:, None] * count + sets[self.neighbours]).ravel(), minlength=count**2)
        links = links.reshape(count, count) + links.reshape(count, count).T
        np.fill_diagonal(links, 0)
        smaller = np.minimum(np.minimum.outer(sizes, sizes), NEAREST_ITEMS)
        best = links >= np.sort(links, axis=1)[:, -min(PARTNERS, count), None]
        linked = (best | best.T) & (links >= np.minimum(LINKS, smaller))
        z = np.full((count, count), np.inf)
        for a, b in np.argwhere(np.triu(linked, 1)):
            z[a, b] = z[b, a] = min(
                self._valley(members[a], members[b]), self._saddle(members[a], members[b])
            )
        np.fill_diagonal(z, -np.inf)
        for via in range(count):
            z = np.minimum(z, np.maximum(z[:, via, None], z[via]))
        return np.where(np.isposinf(z), smaller / np.sqrt(smaller + 1), z)

    def _saddle(self, a: np.ndarray, b: np.ndarray) -> float:
        """How much sparser the links between two sets are than the core of the sparser set, as a z-score."""
        if (sparseness := self.sparseness) is None:
            return np.inf
        links = [
            np.maximum(sparseness[own, None], sparseness[near])[np.isin(near, other)]
            for own, other, near in ((a, b, self.neighbours[a]), (b, a, self.neighbours[b]))
        ]
        core = max(np.quantile(sparseness[own], 0.3) for own in (a, b))
        return float(np.sort(np.concatenate(links))[:SADDLE_LINKS].mean() - core) / SADDLE_ERROR

    def _valley(self, a: np.ndarray, b: np.ndarray) -> float:
        """How much thinner the middle is than the thinner end, as the z-score of two Poisson counts."""
        size, across = min(len(a), len(b), NEAREST_ITEMS), self.squares[np.ix_(a, b)]
        ours, theirs = (np.argsort(across.mean(axis=axis), kind="stable")[:size] for axis in (1, 0))
        across = across[np.ix_(ours, theirs)].astype(np.float64)
        within_a, within_b = (
            self.squares[np.ix_(own, own)].astype(np.float64) for own in (a[ours], b[theirs])
        )
        places = np.r_[_along(within_a, across, within_b), 1 - _along(within_b, across.T, within_a)]
        left, middle, right = ((np.abs(places - at) < WINDOW).sum() for at in (0, 0.5, 1))
        return float((min(left, right) - middle) / np.sqrt(min(left, right) + middle + 1))


def _along(own: np.ndarray, across: np.ndarray, other: np.ndarray) -> np.ndarray:
    """From squared lengths: each item's place on the line from its set's centre (0) to the other's (1).

    An item is left out of its own centre, or in many dimensions noise alone would open a gap. The squared
    length to a centre is the mean of those to the set's items, less the set's variance.
    """
    count, sums = len(own), own.sum(axis=1)
    own_variance, other_variance = (own.sum() / 2 - sums) / (count - 1) ** 2, other.mean() / 2
    to_own, to_other = sums / (count - 1) - own_variance, across.mean(axis=1) - other_variance
    line = (across.sum() - across.sum(axis=1)) / (count * (count - 1)) - own_variance - other_variance
    return 0.5 + np.divide(to_own - to_other, 2 * line, out=np.zeros(count), where=line > 0)


def regions(z: np.ndarray, real_from: float = REAL_FROM) -> np.ndarray:
    """A number for each set, shared by those without a real gap between them. `z` is from `Terrain.gaps`."""
    return connected_components(z <= real_from, directed=False)[1].astype(np.int32)
