"""The order in which a map's items are stored, so that any view needs only a few files.

Level 0 has every item, and each further level a random quarter of the one before. Each level is cut into
tiles of equally many items that lie together, and each tile into sheets of pictures. An item's place in
the levels, laid end to end, is a *seat*.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

TILE = 4096  # seats
THINNING = 4
TOP = 1024  # items of the last level, at most
EMPTY = -1


@dataclass(frozen=True)
class Level:
    start: int  # its first seat, which begins a tile
    items: int

    @property
    def seats(self) -> range:
        return range(self.start, self.start + self.items)


def levels_of(items: int) -> list[Level]:
    found = [Level(0, items)]
    while found[-1].items > TOP:
        found.append(Level(-(-found[-1].seats.stop // TILE) * TILE, found[-1].items // THINNING))
    return found


def seating(points: np.ndarray, sheet: int) -> np.ndarray:
    """The item in each seat, or EMPTY after the end of a level. A sheet has so many seats."""
    levels, shuffled = levels_of(len(points)), np.random.default_rng(0).permutation(len(points))
    seated = np.full(levels[-1].seats.stop, EMPTY, np.int32)
    for level in levels:
        items = shuffled[: level.items]
        ordered = _gathered(items, points[items, 0], points[items, 1], sheet)
        seated[level.start : level.seats.stop] = np.concatenate(list(ordered))
    return seated


def _gathered(items: np.ndarray, x: np.ndarray, y: np.ndarray, sheet: int) -> Iterator[np.ndarray]:
    """The items of each sheet, by cutting the longer side near its median, between tiles or sheets."""
    if len(items) <= sheet:
        yield items
        return
    unit = TILE if len(items) > TILE else sheet
    cut = -(-len(items) // unit) // 2 * unit
    order = np.argpartition(x if np.ptp(x) >= np.ptp(y) else y, cut)
    for half in (order[:cut], order[cut:]):
        yield from _gathered(items[half], x[half], y[half], sheet)


def boxes(points: np.ndarray) -> np.ndarray:
    """Of each tile of a level's points: its left, bottom, right and top."""
    starts = np.arange(0, len(points), TILE)
    return np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])
