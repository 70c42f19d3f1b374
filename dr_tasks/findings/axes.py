"""A space's leading principal axes, from distances to landmarks (de Silva and Tenenbaum's landmark MDS).

Noise, compression and resampling move an item off these axes, and hardly along them. So the place along
them tells near-copies, and the distance from them tells items of another kind.
"""

from dataclasses import dataclass

import numpy as np

AXES = 32


@dataclass(frozen=True)
class Axes:
    used: np.ndarray  # which landmarks they were fitted to
    squares: np.ndarray  # of each of those, its mean squared length to the others
    projection: np.ndarray  # (those landmarks, axes)

    @classmethod
    def fit(cls, between: np.ndarray, used: np.ndarray) -> "Axes":
        """From the lengths between all landmarks."""
        squared = np.square(between[np.ix_(used, used)], dtype=np.float64)
        squared = (squared + squared.T) / 2
        means = squared.mean(axis=0)
        values, vectors = np.linalg.eigh((means[:, None] + means - means.mean() - squared) / 2)
        count = min(AXES, len(means) // 4, int((values > 1e-6 * values[-1]).sum()))
        leading = slice(len(values) - count, None)
        return cls(used, means, vectors[:, leading] / np.sqrt(values[leading]))

    def locate(self, to_landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item's place along the axes, and its distance from them.

        A landmark has drawn the axes towards itself, which its leverage makes up for.
        """
        squared = np.square(to_landmarks[:, self.used])
        along = (self.squares - squared) @ self.projection / 2
        from_centre = squared.mean(axis=1) - self.squares.mean() / 2
        off = np.sqrt(np.maximum(from_centre - np.square(along).sum(axis=1), 0))
        leverage = np.square(along) @ np.square(self.projection).sum(axis=0)
        return along, np.where(squared.min(axis=1) == 0, off / np.maximum(1 - leverage, 0.3), off)
