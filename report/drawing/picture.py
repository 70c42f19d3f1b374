"""From a map's coordinates to the two that are drawn."""

from dataclasses import dataclass

import numpy as np

from nearfar.storage.core.records import Result

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True)
class Picture:
    points: np.ndarray  # (items, 2)
    note: str = ""  # how the points differ from the coordinates


def picture(coordinates: np.ndarray, groups: np.ndarray | None = None) -> Picture:
    """The first two axes, with hidden items brought into view. `groups` gathers a spot's items by class."""
    items, dims = coordinates.shape
    if dims == 1:
        height = (np.ptp(coordinates) or 1) / 4
        scatter = np.random.default_rng(0).uniform(-height / 2, height / 2, items)
        note = "The map has one dimension; heights are random."
        return Picture(np.column_stack([coordinates, scatter]), note)
    points = np.ascontiguousarray(coordinates[:, :2], np.float64)
    # Items that share a spot share its first coordinate, and that is far quicker to find out.
    if not (_mostly_shared(points[:, 0]) and _mostly_shared(places := points.view(complex).ravel())):
        return Picture(points)
    spots, spot_of, counts = np.unique(places, return_inverse=True, return_counts=True)
    from scipy.spatial import KDTree  # slow to import, and few maps need it

    flat = np.column_stack([spots.real, spots.imag])
    gap = np.median(KDTree(flat).query(flat, 2)[0][:, 1]) if len(spots) > 1 else 1.0
    offsets = _sunflowers(spot_of, counts, np.zeros(items) if groups is None else groups)
    note = "Items that share a spot are spread over a disc around it."
    return Picture(points + offsets * 0.48 * gap / np.sqrt(counts.max()), note)


def _mostly_shared(values: np.ndarray) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts[counts > 1].sum() >= len(values) / 2)


def normalised(coordinates: np.ndarray) -> np.ndarray:
    """Fit for float32, by a shift to a middle item and a power of two, which keep a grid's ties."""
    values = coordinates - np.quantile(coordinates, 0.5, axis=0, method="lower")
    return np.ldexp(values, -np.frexp(np.abs(values).max())[1])


def _sunflowers(spot_of: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each spot's items at even density in a disc of radius sqrt(count), each group in a wedge of it."""
    spot = np.repeat(np.arange(len(counts)), counts)
    seed = np.arange(len(spot)) - (np.cumsum(counts) - counts)[spot]
    angle = seed * GOLDEN_ANGLE % (2 * np.pi)
    radius = np.sqrt(seed + 0.5) * (counts[spot] > 1)
    seats = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    offsets = np.empty_like(seats)
    offsets[np.lexsort((groups, spot_of))] = seats[np.lexsort((angle, spot))]
    return offsets


def turn(result: Result, points: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Procrustes' rotation or reflection: the 2 x 2 matrix T that brings `points @ T` closest to `onto`.

    A line stays level, and a SOM's grid turns by right angles only.
    """
    if result.dims == 1:
        return np.eye(2)
    left, _, right = np.linalg.svd((points - points.mean(axis=0)).T @ (onto - onto.mean(axis=0)))
    best = left @ right
    if result.method != "som":
        return best
    straight = abs(best[0, 0]) >= abs(best[0, 1])
    return np.sign(best) * (np.eye(2) if straight else 1 - np.eye(2))


def reference(results: list[Result]) -> Result:
    """The map that the others are turned to match: PCA, which no seed moves, or else the first."""
    return min(results, key=lambda result: (result.dims == 1, result.method != "pca"))
