"""What the methods that keep distances share: held distances, the fit, and placing.

The kernels work in units of the start's radius, so that float32 holds data of any scale.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import Executor, Held
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Need, Params, Problem, Shape
from nearfar.dr_tasks.numerics.optimiser import minimise, unit_start
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.placement import place_alone
from nearfar.dr_tasks.reducers.stress.pairs import (
    UNWEIGHTED,
    PairKernel,
    Strip,
    as_axes,
    earlier_distances,
    strips,
    sum_alone,
    sum_pairs,
)
from nearfar.dr_tasks.spaces.space import Space

EXACT_UP_TO = 20_000


class StressParams(Params):
    iterations: int = Field(300, ge=1, description="The most L-BFGS steps; it stops when converged")


@dataclass(frozen=True)
class Stress:
    """A loss that sums a term of (delta, d) over all pairs."""

    kernel: PairKernel
    power: int  # the term's unit is a distance to this power
    relative: bool = False  # whether the loss is divided by the sum of delta to that power

    def fit(self, problem: Problem[StressParams]) -> Fit:
        start, unit = unit_start(problem.start.coordinates, seed=0)
        held = hold_distances(problem.space, unit, problem.executor)
        found, history = minimise(lambda y: sum_pairs(held, self.kernel, y), start, problem.params.iterations)
        # With all items on one spot, every term is delta to the power.
        total = sum_pairs(held, self.kernel, np.zeros_like(start))[0]
        with np.errstate(over="ignore"):  # past float64, only the normalised loss can be given
            losses = np.array(history) * (1 / total if self.relative else np.float64(unit) ** self.power)
        facts = {"iterations": len(history) - 1, "normalised_loss": history[-1] / total}
        return Fit(found * unit, float(losses[-1]), losses, facts=facts)

    def place(self, fitted: Fitted, rows: Any) -> np.ndarray:
        distances = fitted.space.distances_from(rows)
        return place_at(self.kernel, distances, distances, fitted.fit.coordinates)

    def form(self) -> Form[StressParams]:
        needs: tuple[Need, ...] = ("distances", "start")
        return Form("exact", self.fit, self.place, strip_memory, needs, up_to=EXACT_UP_TO, blocked=True)


def place_at(
    pairs: PairKernel, wanted: np.ndarray, distances: np.ndarray, coordinates: np.ndarray
) -> np.ndarray:
    """New items, from the distances to the fitted ones that they should have and that they have."""
    unit = float(np.sqrt(coordinates.var(axis=0).sum()))
    targets, axes = in_units(wanted, unit), as_axes(coordinates / unit)
    own_loss = partial(sum_alone, pairs, targets, axes=axes)
    return unit * place_alone(own_loss, distances, coordinates / unit)


def strip_memory(shape: Shape, params: Params) -> int:
    """Half the matrix in float32, the strips' corners, and as much again where there may be weights."""
    return (5 if shape.features is None else 3) * shape.items**2 + 400 * shape.items * shape.dims


def in_units(distances: np.ndarray, unit: float) -> np.ndarray:
    return np.multiply(distances, 1 / unit, out=np.empty(distances.shape, f32), casting="same_kind")


def hold_distances(space: Space, unit: float, executor: Executor) -> Held:
    return executor.hold(_strip, strips(space.items), space, unit)


def _strip(rows: slice, space: Space, unit: float) -> Strip:
    weights = UNWEIGHTED if space.weights is None else space.weights[rows][:, : rows.stop]
    return Strip(rows, in_units(earlier_distances(space, rows), unit), np.ascontiguousarray(weights, f32))
