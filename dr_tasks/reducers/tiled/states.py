"""The optimiser's state between the rounds of a tiled fit. Each tile leaves its own on the shelf."""

from dataclasses import dataclass

import numpy as np

from nearfar.dr_tasks.executor import Shelf
from nearfar.dr_tasks.neighbours.shuffle import required
from nearfar.dr_tasks.numerics.vector_math import f32


def by_patch(values: np.ndarray, patches: np.ndarray, bounds: np.ndarray) -> dict[int, np.ndarray]:
    """`values` has a row for each item of a tile, which is made of `patches`."""
    return dict(zip(patches, np.split(values, np.diff(bounds)[patches].cumsum()[:-1]), strict=True))


@dataclass(frozen=True)
class States:
    """As the tiles of one round see them."""

    shelf: Shelf
    round: int
    width: int  # numbers for each item
    bounds: np.ndarray  # of the patches
    tile_of: np.ndarray  # each patch, in the round before

    def read(self, patches: np.ndarray) -> np.ndarray:
        if not self.round or not self.width:
            return np.zeros((np.diff(self.bounds)[patches].sum(), self.width), f32)
        states: dict[int, np.ndarray] = {}
        for tile in np.unique(self.tile_of[patches]):
            left = required(self.shelf, f"state-{self.round - 1}-{tile}")
            states |= by_patch(left["state"], left["patches"], self.bounds)
        return np.concatenate([states[patch] for patch in patches])

    def write(self, tile: int, patches: np.ndarray, state: np.ndarray) -> None:
        """The round before stays, since this one may be done again from its checkpoint."""
        if self.width:
            self.shelf.put(f"state-{self.round}-{tile}", {"patches": patches, "state": state.copy("C")})
            self.shelf.drop(f"state-{self.round - 2}-{tile}")
