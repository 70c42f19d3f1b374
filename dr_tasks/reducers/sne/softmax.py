"""The row loop of sne, nerv, jse and their multi-scale forms, in which only the divergence varies.

The map's similarity s is a row softmax of -precision d² / 2, averaged over the precisions. A
divergence is a `formula` of (sigma, log sigma, s, log s, kappa) for one pair, which returns its
value and its derivative with respect to s.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Held
from nearfar.dr_tasks.numerics.optimiser import minimise
from nearfar.dr_tasks.numerics.vector_math import exp, f32, kernel, log, loop
from nearfar.dr_tasks.reducers.sne.affinities import add_affinities, calibrate
from nearfar.dr_tasks.reducers.stress.pairs import add_forces, aligned_rows, as_axes, squares_from

# (pairs, points, axes, precisions, kappa, at_axes), passed on to `softmax_loop` with the divergence.
RowKernel = Callable[..., tuple[np.ndarray, np.ndarray]]

# Past this exponent s is held up, so that sigma / s stays in float32. log s remains exact.
FARTHEST = f32(40)
# In place of log sigma, for a pair that does not count.
UNPAIRED = f32(1)


@dataclass(frozen=True)
class Panel:
    """Some items' rows. Each has its own `near` items, if any, and then the `columns` that all share."""

    items: np.ndarray
    near: np.ndarray  # int32, (rows, k)
    columns: np.ndarray  # int32
    counts: np.ndarray  # float32, (k + columns): how many items each stands for
    gaps: np.ndarray  # float32, (rows, k + columns)
    # Only what can be computed again from the above, so a panel that is lost and rebuilt is the same.
    memo: dict[Any, Any] = field(default_factory=dict)

    def pairs(self, perplexities: tuple[float, ...]) -> tuple[np.ndarray, ...]:
        """What the kernel takes, with sigma averaged over these perplexities."""
        known, log_sigma = self.memo.get("latest", (None, None))
        if known != perplexities:
            log_sigma = np.zeros_like(self.gaps)
            for perplexity in perplexities:
                if perplexity not in self.memo:
                    self.memo[perplexity] = calibrate(self.gaps, self.counts, float(perplexity))
                add_affinities(self.gaps, *self.memo[perplexity], log_sigma)
            _to_logs(log_sigma.ravel(), f32(1 / len(perplexities)))
            self.memo["latest"] = perplexities, log_sigma
        return log_sigma, self.counts, self.near, self.columns


def whole_panel(items: np.ndarray, gaps: np.ndarray) -> Panel:
    """Rows against every item."""
    count, width = gaps.shape
    return Panel(
        items, np.empty((count, 0), np.int32), np.arange(width, dtype=np.int32), np.ones(width, f32), gaps
    )


@kernel
def _to_logs(sums: np.ndarray, share: f32) -> None:
    for j in range(len(sums)):
        sums[j] = log(share * sums[j]) if sums[j] > 0 else UNPAIRED


@loop
def softmax_loop(
    divergence: Callable, pairs: Any, points: Any, axes: Any, precisions: Any, kappa: f32, at_axes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's divergence, and half its gradient for the row's point. Half the gradient for the
    other items is added to `at_axes`. The widest scale comes first in `precisions`."""
    log_sigmas, counts, near, columns = pairs
    dims, rows, width = len(axes), len(log_sigmas), len(counts)
    losses, at_points = np.empty(rows, np.float64), np.empty((dims, rows), f32)
    items, at_items = aligned_rows(dims, width), aligned_rows(dims, width)
    shares, work = aligned_rows(len(precisions), width), aligned_rows(6, width)
    squares, count, s, excess, pull, slopes = work[0], work[1], work[2], work[3], work[4], work[5]
    totals = np.empty(len(precisions), f32)
    _fetch(axes, columns, items, near.shape[1])
    for i in range(rows):
        log_sigma = log_sigmas[i]
        _fetch(axes, near[i], items, 0)
        squares_from(points, i, items, width, squares)
        _similarities(squares, log_sigma, counts, precisions, count, excess, shares, totals, s)
        loss = f32(0)
        for j in range(width):
            log_s = log(s[j]) - excess[j]
            value, derivative = divergence(exp(log_sigma[j]), log_sigma[j], s[j], log_s, kappa)
            loss += count[j] * value
            pull[j] = count[j] * derivative
        losses[i] = loss
        _slopes(pull, count, precisions, shares, totals, slopes)
        add_forces(points, i, items, width, slopes, at_points, at_items)
        _hand_back(at_items, 0, near[i], at_axes)
    _hand_back(at_items, near.shape[1], columns, at_axes)
    return losses, at_points


@kernel
def _fetch(axes: np.ndarray, chosen: np.ndarray, items: np.ndarray, first: int) -> None:
    for axis in range(len(axes)):
        source, row = axes[axis], items[axis, first:]
        for j in range(len(chosen)):
            row[j] = source[np.uint32(chosen[j])]


@kernel
def _hand_back(at_items: np.ndarray, first: int, chosen: np.ndarray, at_axes: np.ndarray) -> None:
    for axis in range(len(at_axes)):
        row, total = at_items[axis, first:], at_axes[axis]
        for j in range(len(chosen)):
            total[np.uint32(chosen[j])] += row[j]
            row[j] = 0


@kernel
def _similarities(
    squares: Any,
    log_sigma: Any,
    counts: Any,
    precisions: Any,
    count: Any,
    excess: Any,
    shares: Any,
    totals: Any,
    s: Any,
) -> None:
    """Fills the last five: the row's counts, what log s lacks, each scale's exponentials and their
    sum, and s. The squares are shifted by their least, so no row underflows."""
    width, widest = len(counts), precisions[0] / f32(2)
    for j in range(width):
        count[j] = counts[j] if log_sigma[j] != UNPAIRED else f32(0)
    bits, lowest = squares.view(np.int32), np.int32(0x7F000000)  # squares order as their bits do
    for j in range(width):
        lowest = min(lowest, np.int32(bits[j] | np.int32(0 if count[j] > 0 else 0x7F000000)))
    least, farthest = np.int32(lowest).view(f32), FARTHEST / widest
    for j in range(width):
        shifted = max(squares[j] - least, f32(0))
        excess[j] = widest * max(shifted - farthest, f32(0))
        squares[j] = min(shifted, farthest)
        s[j] = 0
    for scale in range(len(precisions)):
        share, rate, total = shares[scale], -precisions[scale] / f32(2), f32(0)
        for j in range(width):
            found = exp(rate * squares[j])
            total += count[j] * found
            share[j] = found
        totals[scale], weight = total, f32(1) / (total * f32(len(precisions)))
        for j in range(width):
            s[j] += weight * share[j]


@kernel
def _slopes(pull: Any, count: Any, precisions: Any, shares: Any, totals: Any, slopes: Any) -> None:
    """The chain rule through each softmax, from derivatives in s to slopes in d²."""
    for j in range(len(slopes)):
        slopes[j] = 0
    for scale in range(len(precisions)):
        share, mean = shares[scale], f32(0)
        for j in range(len(slopes)):
            mean += share[j] * pull[j]
        mean /= totals[scale]
        weight = precisions[scale] / (f32(2 * len(precisions)) * totals[scale])
        for j in range(len(slopes)):
            slopes[j] += weight * share[j] * (count[j] * mean - pull[j])


@dataclass(frozen=True)
class Divergence:
    """The loss at one stage of a fit."""

    rows: RowKernel
    kappa: float
    perplexities: tuple[float, ...]  # the largest first
    precisions: np.ndarray  # float32: the map's, for each perplexity

    def descend(
        self, held: Held, y: np.ndarray, steps: int, tolerance: float
    ) -> tuple[np.ndarray, list[float]]:
        finest = 1 / np.sqrt(float(self.precisions[-1]))
        return minimise(partial(self.total, held), y, steps, tolerance, stride=0.1 * finest)

    def total(self, held: Held, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The sum over the rows of all held lists of panels, and its gradient."""
        losses, gradients = zip(*held.map(self._of_panels, as_axes(y)), strict=True)
        return sum(losses), 2 * np.array(gradients, np.float64).sum(axis=0)[: y.shape[1]].T

    def alone(self, panel: Panel, axes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each new point's own row against a fixed map, and its gradient."""
        losses, gradient = self._of_panel(panel, as_axes(points), axes, np.zeros_like(axes))
        return losses, 2 * gradient[: points.shape[1]].T.astype(np.float64)

    def _of_panels(self, panels: list[Panel], axes: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = 0.0, np.zeros_like(axes)
        for panel in panels:
            losses, at_points = self._of_panel(panel, axes.take(panel.items, axis=1), axes, gradient)
            loss += float(losses.sum())
            gradient[:, panel.items] += at_points
        return loss, gradient

    def _of_panel(self, panel: Panel, points: Any, axes: Any, at_axes: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.rows(
            panel.pairs(self.perplexities), points, axes, self.precisions, f32(self.kappa), at_axes
        )
