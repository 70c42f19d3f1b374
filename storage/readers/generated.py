"""Sources that are made on the spot. A new one is a function and a line in `GENERATORS`."""

from collections.abc import Callable

import numpy as np

from nearfar.errors import BadInput
from nearfar.storage.readers.items import Items, row_ids

MOST_ITEMS = 10_000_000

# The points, and columns that say where each lies.
Points = tuple[np.ndarray, dict[str, np.ndarray]]


def swiss_roll(count: int, random: np.random.Generator) -> Points:
    """One and a half turns of a spiral, 21 wide, uniform in angle and without noise."""
    angle, height = 1.5 * np.pi * (1 + 2 * random.random(count)), 21 * random.random(count)
    points = np.stack([angle * np.cos(angle), height, angle * np.sin(angle)], axis=1)
    return points, {"position": angle, "height": height}


def sphere(count: int, random: np.random.Generator) -> Points:
    """Uniform on the surface of the unit sphere."""
    points = random.normal(size=(count, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    x, y, z = points.T
    return points, {"longitude": np.degrees(np.arctan2(y, x)), "latitude": np.degrees(np.arcsin(z))}


GENERATORS: dict[str, Callable[[int, np.random.Generator], Points]] = {
    "swiss-roll": swiss_roll,
    "sphere": sphere,
}


def generate(source: str) -> Items:
    """From NAME[:n=3000,seed=0]. The seed is the source's own, so a run's seeds share one bank."""
    name, _, given = source.lower().partition(":")
    settings = {"n": 3000, "seed": 0}
    for setting in filter(None, given.replace(" ", "").split(",")):
        key, _, value = setting.partition("=")
        if key not in settings or not value.isdecimal():
            raise BadInput(f"{name} takes the whole numbers n and seed, as in {name}:n=3000, not {setting!r}.")
        settings[key] = int(value)
    if not 1 <= settings["n"] <= MOST_ITEMS:
        raise BadInput(f"{name} takes n from 1 to {MOST_ITEMS:,}.")
    points, columns = GENERATORS[name](settings["n"], np.random.default_rng(settings["seed"]))
    return Items("features", points, row_ids(len(points)), columns=columns)
