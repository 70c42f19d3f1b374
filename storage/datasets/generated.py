"""Sources that are made on the spot, with known truth. A new one is a function and a line in `GENERATORS`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nearfar.errors import BadInput, unknown
from nearfar.notes import Note
from nearfar.storage.readers.items import Items, as_text, row_ids

MOST_ITEMS, MOST_VALUES = 10_000_000, 500_000_000
FREE_DIM = 10  # informative features, where the shape has no number of its own
OUTLYING = 5  # how far an outlier is moved, in root mean square radii of the data


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    n: int = Field(3000, ge=1, le=MOST_ITEMS)
    seed: int = Field(0, ge=0)
    dim: int | None = Field(None, ge=1, le=100_000)  # all features, noise included
    noise: float = Field(0, ge=0)  # features: a number or, below 1, a share
    outliers: float = Field(0, ge=0)  # items: a number or, below 1, a share

    @property
    def fewest_features(self) -> int:
        return 1


class Solid(Settings):
    @property
    def fewest_features(self) -> int:
        return 3


class Clusters(Settings):
    clusters: int = Field(5, ge=1, le=10_000)
    separation: float = Field(2, ge=0, le=1e6)


class Manifold(Settings):
    intrinsic: int = Field(2, ge=1, le=1000)
    bend: float = Field(3, gt=0, le=1e6)

    @property
    def fewest_features(self) -> int:
        return self.intrinsic + 1


@dataclass(frozen=True)
class Drawn:
    points: np.ndarray
    truth: np.ndarray  # the coordinates that a map should recover
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    labels: np.ndarray | None = None


def swiss_roll(settings: Solid, features: int, random: np.random.Generator) -> Drawn:
    """One and a half turns of a spiral, 21 wide and uniform in angle. The truth is the unrolled sheet."""
    angle, height = 1.5 * np.pi * (1 + 2 * random.random(settings.n)), 21 * random.random(settings.n)
    points = np.stack([angle * np.cos(angle), height, angle * np.sin(angle)], axis=1)
    length = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    columns = {"position": angle, "height": height}
    return Drawn(_turned(points, features, random), np.stack([length, height], axis=1), columns)


def sphere(settings: Solid, features: int, random: np.random.Generator) -> Drawn:
    """Uniform on the surface of the unit sphere."""
    points = random.normal(size=(settings.n, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    x, y, z = points.T
    columns = {"longitude": np.degrees(np.arctan2(y, x)), "latitude": np.degrees(np.arcsin(z))}
    return Drawn(_turned(points, features, random), points, columns)


def clusters(settings: Clusters, features: int, random: np.random.Generator) -> Drawn:
    """Equal Gaussian clusters of deviation 1, whose centres have the deviation `separation`."""
    labels = np.arange(settings.n) % settings.clusters
    centres = settings.separation * random.normal(size=(settings.clusters, features))
    points = centres[labels] + random.normal(size=(settings.n, features))
    return Drawn(points, points, labels=as_text(labels))


def gaussian(settings: Settings, features: int, random: np.random.Generator) -> Drawn:
    points = random.normal(size=(settings.n, features))
    return Drawn(points, points)


def cube(settings: Settings, features: int, random: np.random.Generator) -> Drawn:
    points = random.random((settings.n, features))
    return Drawn(points, points)


def manifold(settings: Manifold, features: int, random: np.random.Generator) -> Drawn:
    """A unit cube of `intrinsic` dimensions, bent: each feature is a wave across it in a random direction."""
    truth = random.random((settings.n, settings.intrinsic))
    waves = settings.bend * random.normal(size=(settings.intrinsic, features))
    phases = random.uniform(0, 2 * np.pi, features) + sum(map(np.outer, truth.T, waves))
    return Drawn(np.cos(phases), truth, {f"t{axis + 1}": t for axis, t in enumerate(truth.T[:3])})


GENERATORS: dict[str, tuple[Callable[..., Drawn], type[Settings]]] = {
    "swiss-roll": (swiss_roll, Solid),
    "sphere": (sphere, Solid),
    "clusters": (clusters, Clusters),
    "gaussian": (gaussian, Settings),
    "cube": (cube, Settings),
    "manifold": (manifold, Manifold),
}


def is_generated(source: str) -> bool:
    return source.lower().partition(":")[0] in GENERATORS


def settings_of(source: str) -> Settings:
    """From NAME[:key=value,...]. Of a repeated key, the last counts."""
    name, _, text = source.lower().partition(":")
    model = GENERATORS[name][1]
    given = dict(setting.partition("=")[::2] for setting in text.replace(" ", "").split(",") if setting)
    for key in given.keys() - model.model_fields:
        raise unknown(f"{name} setting", key, model.model_fields)
    try:
        settings = model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{name}: {first['loc'][0]}={first['input']}: {first['msg']}.") from None
    if any(amount > 1 and amount % 1 for amount in (settings.noise, settings.outliers)):
        raise BadInput(f"{name}: noise and outliers are whole numbers, or shares below 1.")
    if settings.outliers >= settings.n:
        raise BadInput(f"{name}: outliers={settings.outliers:g} leaves none of its {settings.n} items.")
    informative, noise = _widths(settings)
    if informative < settings.fewest_features:
        raise BadInput(f"{name} needs dim of at least {settings.fewest_features + max(noise, 0)} here.")
    if settings.n * (informative + noise) > MOST_VALUES:
        raise BadInput(f"{name} makes at most {MOST_VALUES:,} numbers. Lower n or dim.")
    return settings


def generate(source: str) -> Items:
    """The seed is the source's own, so a run's seeds share one bank."""
    settings, drawn = _draw(source)
    points, columns, notes = drawn.points, drawn.columns, []
    if noise := _widths(settings)[1]:
        deviation = np.sqrt(points.var(axis=0).mean())
        points = np.hstack([points, _stream(settings, 1).normal(0, deviation, (settings.n, noise))])
    if 0 < settings.noise < 1 and noise < int(settings.noise * points.shape[1]):
        sentence = f"Only {noise} of {points.shape[1]} features are noise: the shape needs the others."
        notes.append(Note("noise-lowered", sentence, count=noise))
    if (outlying := _outlying(settings)).any():
        steps = _stream(settings, 3).normal(size=(outlying.sum(), points.shape[1]))
        reach = OUTLYING * np.sqrt(points.var(axis=0).sum())
        points[outlying] += reach * steps / np.linalg.norm(steps, axis=1, keepdims=True)
        columns = columns | {"outlier": as_text(np.where(outlying, "yes", "no"))}
    return Items("features", points, row_ids(settings.n), drawn.labels, columns, notes=tuple(notes))


def truth_of(source: str) -> tuple[np.ndarray, np.ndarray]:
    """Each item's clean coordinates, and whether it was made an outlier."""
    settings, drawn = _draw(source)
    return drawn.truth, _outlying(settings)


def _draw(source: str) -> tuple[Settings, Drawn]:
    settings, function = settings_of(source), GENERATORS[source.lower().partition(":")[0]][0]
    return settings, function(settings, _widths(settings)[0], np.random.default_rng(settings.seed))


def _stream(settings: Settings, number: int) -> np.random.Generator:
    """Noise and outliers have their own, so that adding one leaves the rest as it was."""
    return np.random.default_rng([settings.seed, number])


def _widths(settings: Settings) -> tuple[int, int]:
    """The numbers of informative features and of noise features."""
    fewest, share = settings.fewest_features, settings.noise < 1
    if settings.dim is None:
        own = fewest if isinstance(settings, Solid) else max(fewest, FREE_DIM)
        return own, round(own * settings.noise / (1 - settings.noise) if share else settings.noise)
    noise = (
        min(round(settings.noise * settings.dim), max(settings.dim - fewest, 0)) if share else settings.noise
    )
    return settings.dim - int(noise), int(noise)


def _outlying(settings: Settings) -> np.ndarray:
    count = round(settings.outliers * settings.n if settings.outliers < 1 else settings.outliers)
    found = np.zeros(settings.n, bool)
    found[_stream(settings, 2).choice(settings.n, count, replace=False)] = True
    return found


def _turned(points: np.ndarray, features: int, random: np.random.Generator) -> np.ndarray:
    """In more dimensions, by a random rotation, which changes no distance."""
    if features == points.shape[1]:
        return points
    return points @ np.linalg.qr(random.normal(size=(features, points.shape[1])))[0].T
