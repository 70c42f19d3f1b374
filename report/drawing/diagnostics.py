"""The numbers behind the charts, for the page and the figures alike."""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from nearfar.storage.core.artifact import Artifact

CURVE_POINTS = 240
CHI_REACH = 3.0  # mean distances


@dataclass(frozen=True)
class Line:
    name: str
    x: np.ndarray
    y: np.ndarray


def curve(assessment: Artifact, name: str) -> Line:
    """`r_nx`, `q_nx` or `b_nx`, at as many K as a log axis can show."""
    values = assessment.read(name)
    k = np.unique(np.geomspace(1, len(values), CURVE_POINTS).round().astype(int))
    return Line(name, k, values[k - 1])


def coranking_lift(assessment: Artifact) -> np.ndarray:
    """log10 of each cell's pairs over those that a random map would put there; NaN where it has none.

    The bins widen with rank, so raw counts would show little but their sizes.
    """
    counts = assessment.read("coranking").astype(float)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return np.log10(np.divide(counts, expected, out=np.full_like(counts, np.nan), where=counts > 0))


def relative_density(name: str, counts: np.ndarray, edges: np.ndarray) -> Line:
    """A histogram of distances as a density over distance / mean distance, so that units drop out."""
    centres = (edges[:-1] + edges[1:]) / 2
    mean = np.average(centres, weights=counts)
    if not mean:
        return Line(name, np.empty(0), np.empty(0))
    return Line(name, centres / mean, counts / counts.sum() / np.diff(edges) * mean)


def data_density(profile: Artifact) -> Line:
    return relative_density("data", profile.read("distance_counts"), profile.read("distance_edges"))


def map_density(name: str, assessment: Artifact) -> Line:
    return relative_density(
        name, assessment.read("shepard").sum(axis=0), assessment.read("shepard_map_edges")
    )


def chi_density(dims: int) -> Line:
    """Of distance / mean distance between Gaussian points in so many dimensions."""
    mean = np.sqrt(2) * np.exp(lgamma((dims + 1) / 2) - lgamma(dims / 2))
    reach = 5 / np.sqrt(2 * dims)  # five standard deviations
    x = np.linspace(max(1 - reach, 1e-6), min(1 + reach, CHI_REACH), 120)
    r = x * mean
    log_density = (dims - 1) * np.log(r) - r**2 / 2 - (dims / 2 - 1) * np.log(2) - lgamma(dims / 2)
    return Line(f"chi, {dims:,}-D", x, mean * np.exp(log_density))


def gaussian_dimension(profile: Artifact) -> int | None:
    """The dimension of a Gaussian whose distances vary as much, about their mean, as the data's."""
    mean, deviation = profile.attrs["mean"], profile.attrs["deviation"]
    return max(1, round((mean / deviation) ** 2 / 2 + 0.25)) if deviation > 1e-4 * mean else None


def chi_densities(profile: Artifact, features: int | None) -> list[Line]:
    """For a plane, for the Gaussian most like the data, and for one that fills all its features."""
    return [chi_density(dims) for dims in sorted({2, gaussian_dimension(profile) or 2, features or 2})]
