"""Affinities in the data: a row softmax of squared distances, as wide as a perplexity asks.

A row is held as its gaps: squared distances less the least, over their mean. The softmax does not
change by that, and float32 then holds data of any scale and any degree of concentration.
"""

from typing import Any, TypeVar

import numpy as np

from nearfar.dr_tasks.methods.method import Params, Shape, at_most
from nearfar.dr_tasks.numerics.vector_math import exp, f32, kernel

P = TypeVar("P", bound=Params)

# Marks a pair that does not count, such as an item with itself.
ABSENT = f32(-1)
# With more ties at the least distance than the perplexity, the precision would have no end.
MOST_PRECISION = 1e12
ENTROPY_TOLERANCE = 2e-5


def lower_perplexity(params: P, shape: Shape) -> tuple[P, list[str]]:
    return at_most(params, "perplexity", max(1.0, float((shape.items - 1) // 3)), shape)


def neighbours_for(params: Any) -> int:
    """How many neighbours hold nearly all of a row."""
    return int(3 * params.perplexity)


def mark_own(distances: np.ndarray, rows: slice) -> np.ndarray:
    np.fill_diagonal(distances[:, rows], ABSENT)
    return distances


@kernel
def gaps_of(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gaps of each row, and the least square and the unit that they are measured by."""
    count, width = distances.shape
    gaps, least, units = np.empty((count, width), f32), np.empty(count), np.empty(count)
    for i in range(count):
        row, gap = distances[i], gaps[i]
        # Distances order as their bits do, and as unsigned integers the absent ones come last.
        bits = row.view(np.uint64)
        lowest = bits[0]
        for j in range(width):
            lowest = min(lowest, bits[j])
        nearest = np.uint64(lowest).view(np.float64)
        total = 0.0
        for j in range(width):
            delta = max(row[j], nearest)
            total += (delta - nearest) * (delta + nearest)
        least[i], units[i] = nearest * nearest, total / width if total > 0 else 1.0
        scale = 1 / units[i]
        for j in range(width):
            delta = row[j]
            found = f32((delta - nearest) * (delta + nearest) * scale)
            gap[j] = found if delta >= 0 else ABSENT
    return gaps, least, units


@kernel
def calibrate(gaps: np.ndarray, counts: np.ndarray, perplexity: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's precision and offset, such that exp(-precision gap - offset) sums to 1 and has the
    perplexity. Column j stands for `counts[j]` items. Newton's method on the log of the precision,
    kept inside a bracket."""
    precisions, offsets = np.empty(len(gaps), f32), np.empty(len(gaps), f32)
    guess = np.log(2 * np.log(1 + np.float64(counts.sum()) / perplexity))
    for i in range(len(gaps)):
        gap, level = gaps[i], guess
        low, high = -np.log(MOST_PRECISION), np.log(MOST_PRECISION)
        for _ in range(60):
            precision = f32(np.exp(level))
            total = first = second = f32(0)
            for j in range(len(gap)):
                x = min(precision * max(gap[j], f32(0)), f32(100))
                share = counts[j] * exp(-x) if gap[j] >= 0 else f32(0)
                total += share
                first += share * x
                second += share * x * x
            precisions[i], offsets[i] = precision, np.log(total)
            mean = first / total
            excess = np.log(total) + mean - np.log(perplexity)
            if abs(excess) < ENTROPY_TOLERANCE or high - low < 1e-6 or (excess > 0 and mean < 1e-9):
                break
            low, high = (level, high) if excess > 0 else (low, level)
            level += max(-2.0, min(excess / max(second / total - mean * mean, 1e-20), 2.0))
            if not low < level < high:
                level = (low + high) / 2
    return precisions, offsets


@kernel
def add_affinities(gaps: np.ndarray, precisions: np.ndarray, offsets: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(gaps)):
        gap, row, precision, offset = gaps[i], sums[i], precisions[i], offsets[i]
        for j in range(len(gap)):
            # A branch would not vectorise.
            row[j] += exp(-precision * abs(gap[j]) - offset) * f32(gap[j] >= 0)


def bandwidths(gaps: np.ndarray, perplexity: float) -> tuple[np.ndarray, np.ndarray]:
    """`calibrate` where every column is one item."""
    return calibrate(gaps, np.ones(gaps.shape[1], f32), float(perplexity))


def affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """float32 rows that sum to 1."""
    gaps = gaps_of(distances)[0]
    found = np.zeros_like(gaps)
    add_affinities(gaps, *bandwidths(gaps, perplexity), found)
    return found
