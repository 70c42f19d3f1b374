"""Which methods the evidence separates: over the seeds of one data set, and over several data sets."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

LEVEL = 0.05
NEGLIGIBLE = 0.0005  # a difference of score that does not show in three decimals


def tied_ranks(merits: Sequence[np.ndarray], paired: bool) -> list[int]:
    """A rank for each method, from its merit under each seed. A single value counts as certain.

    Every pair is tested: by Student's paired test if each seed drew the same data for all methods,
    else by Welch's, with Holm's correction over the pairs.
    """
    means, counts = np.array([one.mean() for one in merits]), np.array([len(one) for one in merits])
    gaps = np.abs(means[:, None] - means)
    if paired:
        covariance = np.atleast_2d(np.cov(np.stack(merits))) / counts[0]
        squares = np.maximum(np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance, 0)
        freedom = np.full(gaps.shape, counts[0] - 1.0)
    else:
        own = np.array([one.var(ddof=1) / len(one) if len(one) > 1 else 0.0 for one in merits])
        squares, shares = own[:, None] + own, own**2 / np.maximum(counts - 1, 1)
        below = shares[:, None] + shares
        freedom = np.divide(squares**2, below, out=np.ones(gaps.shape), where=below > 0)
    pairs = np.triu_indices(len(means), 1)
    errors = np.sqrt(squares[pairs])
    t = np.divide(gaps[pairs], errors, out=np.full(len(errors), np.inf), where=errors > 0)
    p = np.where(gaps[pairs] < NEGLIGIBLE, 1, 2 * stdtr(freedom[pairs], -t))
    separated = np.zeros(gaps.shape, bool)
    separated[pairs] = holm(p)
    return _tiers(means, separated | separated.T)


def holm(p: np.ndarray) -> np.ndarray:
    """Which hypotheses fall, with a chance of at most `LEVEL` that any true one is among them."""
    order, rejected = np.argsort(p, kind="stable"), np.empty(len(p), bool)
    rejected[order] = np.logical_and.accumulate(p[order] <= LEVEL / np.arange(len(p), 0, -1))
    return rejected


def places(merits: np.ndarray) -> np.ndarray:
    """1 for the best. Methods that differ negligibly share the mean of their places."""
    gaps = merits[None, :] - merits[:, None]
    return (gaps >= NEGLIGIBLE).sum(axis=1) + ((np.abs(gaps) < NEGLIGIBLE).sum(axis=1) + 1) / 2


def nemenyi(mean_places: np.ndarray, datasets: int) -> tuple[list[int], float]:
    """Ranks with ties, and the least difference of mean place that is significant (Demšar, 2006)."""
    from scipy.stats import studentized_range

    count = len(mean_places)
    critical = studentized_range.ppf(1 - LEVEL, count, np.inf) * np.sqrt(
        count * (count + 1) / (12 * datasets)
    )
    return _tiers(-mean_places, np.abs(mean_places[:, None] - mean_places) > critical), float(critical)


def _tiers(merits: np.ndarray, separated: np.ndarray) -> list[int]:
    """From the best down, methods share a rank until one is separated from the first of them."""
    ranks, order, first = np.zeros(len(merits), int), np.argsort(-merits, kind="stable"), 0
    for place, method in enumerate(order):
        first = place if separated[order[first], method] else first
        ranks[method] = first + 1
    return ranks.tolist()
