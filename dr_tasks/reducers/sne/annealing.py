"""How the softmax methods are fitted: L-BFGS in stages, from a large perplexity down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.executor import Executor, Held, row_blocks
from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Params, Problem, Shape
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.placement import place_alone
from nearfar.dr_tasks.reducers.sne.affinities import gaps_of, mark_own, neighbours_for
from nearfar.dr_tasks.reducers.sne.softmax import Divergence, Panel, RowKernel, whole_panel
from nearfar.dr_tasks.reducers.stress.pairs import as_axes
from nearfar.dr_tasks.reducers.stress.sampled_pairs import hold_sample, sampled_width
from nearfar.dr_tasks.spaces.space import Space

EXACT_UP_TO, SAMPLED_UP_TO = 8000, 150_000
MULTISCALE_NEIGHBOURS = 96
# An earlier stage gets this share of the last one's steps. So does each sample of the last.
STAGE_SHARE = 0.2


class StagedParams(Params):
    iterations: int = Field(
        100, ge=1, description="The most L-BFGS steps at the last stage; each earlier one gets a fifth"
    )


class PerplexityParams(StagedParams):
    perplexity: float = Field(32, ge=1, description="The effective number of neighbours")


def one_scale(rows: RowKernel, kappa: float, perplexity: float, shape: Shape) -> list[Divergence]:
    """The perplexity falls by a factor of 3 a stage, and ends at unit bandwidth in the map."""
    stages, factor = list[Divergence](), 1.0
    while not stages or factor * perplexity <= shape.items / 2:
        precision = np.array([factor ** (-2 / shape.dims)], f32)
        stages.append(Divergence(rows, kappa, (factor * perplexity,), precision))
        factor *= 3
    return stages[::-1]


def all_scales(rows: RowKernel, kappa: float, shape: Shape) -> list[Divergence]:
    """Perplexities 2, 4, ... up to N / 2, brought in from the largest."""
    perplexities = 2.0 ** np.arange(shape.items.bit_length() - 2, 0, -1)
    precisions = (perplexities ** (-2 / shape.dims)).astype(f32)
    return [
        Divergence(rows, kappa, tuple(perplexities[:count].tolist()), precisions[:count])
        for count in range(1, len(perplexities) + 1)
    ]


@dataclass(frozen=True)
class Annealing:
    """A softmax method, given by its stages. The last stage is its loss."""

    stages: Callable[[Any, Shape], list[Divergence]]
    # A power, found from the data, to which the map's precisions are raised.
    steepness: Callable[[Problem], float] = lambda problem: 1.0

    def fit_exact(self, problem: Problem) -> Fit:
        stages, y, model = self._begin(problem)
        held, steps = hold_rows(problem.space, problem.executor), problem.params.iterations
        for stage in stages[:-1]:
            y, _ = stage.descend(held, y, int(np.ceil(STAGE_SHARE * steps)), tolerance=1e-4)
        y, history = stages[-1].descend(held, y, steps, tolerance=1e-5)
        return Fit(y, history[-1], np.array(history), model, {"stages": len(stages)})

    def fit_sampled(self, problem: Problem) -> Fit:
        """A sample suits the map that it was drawn on, so each serves only a few steps."""
        stages, y, model = self._begin(problem)
        space, steps = problem.space, int(np.ceil(STAGE_SHARE * problem.params.iterations))
        if space.has_coordinates:
            space = replace(space, rows=space.rows[:])  # samples are scattered all over the bank
        history = []
        for turn, stage in enumerate(stages[:-1] + stages[-1:] * round(1 / STAGE_SHARE)):
            held = hold_sample(space, problem.graph, y, (problem.seed, turn), problem.executor)
            y, losses = stage.descend(held, y, steps, tolerance=1e-4)
            history += losses[:1] if stage is stages[-1] else []
            del held
        # On a sample that the map was not fitted to.
        loss, _ = stages[-1].total(
            hold_sample(space, problem.graph, y, (problem.seed, turn + 1), problem.executor), y
        )
        facts = {"stages": len(stages), "loss_estimated": True}
        return Fit(y, loss, np.array([*history, loss]), model, facts)

    def place(self, fitted: Fitted, rows: Any) -> np.ndarray:
        coordinates, distances = fitted.fit.coordinates, fitted.space.distances_from(rows)
        loss = self.stages(fitted.params, Shape(len(coordinates), None, coordinates.shape[1]))[-1]
        loss = replace(loss, precisions=np.array(fitted.fit.model["precisions"], f32))
        panel = whole_panel(np.arange(len(distances)), gaps_of(distances)[0])
        return place_alone(partial(loss.alone, panel, as_axes(coordinates)), distances, coordinates)

    def forms(self) -> tuple[Form, Form]:
        exact = Form(
            "exact",
            self.fit_exact,
            self.place,
            _exact_memory,
            ("distances", "start"),
            None,
            EXACT_UP_TO,
            blocked=True,
        )
        return exact, Form(
            "sampled", self.fit_sampled, self.place, _sampled_memory, ("start",), _neighbours, SAMPLED_UP_TO
        )

    def _begin(self, problem: Problem) -> tuple[list[Divergence], np.ndarray, dict[str, np.ndarray]]:
        stages = self.stages(problem.params, Shape(problem.space.items, None, problem.dims))
        power = self.steepness(problem)
        stages = [replace(stage, precisions=stage.precisions**power) for stage in stages]
        start, _ = unit_start(problem.start.coordinates, problem.seed)
        return stages, start / np.sqrt(stages[0].precisions[0]), {"precisions": stages[-1].precisions}


def hold_rows(space: Space, executor: Executor) -> Held:
    return executor.hold(_whole_rows, row_blocks(space.items, 256), space)


def _whole_rows(rows: slice, space: Space) -> list[Panel]:
    return [whole_panel(np.arange(rows.start, rows.stop), gaps_of(mark_own(space.distances(rows), rows))[0])]


def _neighbours(params: Params) -> int:
    return neighbours_for(params) if isinstance(params, PerplexityParams) else MULTISCALE_NEIGHBOURS


def _exact_memory(shape: Shape, params: Params) -> int:
    return 8 * shape.items**2 + 500 * shape.items * shape.dims


def _sampled_memory(shape: Shape, params: Params) -> int:
    """The rows count at the most that they can take, as float64."""
    rows = 0 if shape.sparse else 8 * (shape.features or 0)
    return shape.items * (rows + 8 * sampled_width(shape.items) + 24 * _neighbours(params) + 600 * shape.dims)
