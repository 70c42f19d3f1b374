"""rankfit: maximise the area under R_NX itself.

With rho the rank of j seen from i in the data, and r its rank in the map, the area is, but for
constants and a term for the largest K, the sum over the pairs of 1 / max(rho, r). r is made soft, and
hardens as the fit goes on. Nothing of the data is used but rho.
"""

from typing import Any

import numpy as np
from pydantic import Field, field_validator, model_validator

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape, at_most
from nearfar.dr_tasks.numerics.optimiser import unit_start
from nearfar.dr_tasks.reducers.rankfit.area import best_places, lost_area, worth
from nearfar.dr_tasks.reducers.rankfit.descent import Course, bounded, descend, schedule, spectral_start
from nearfar.dr_tasks.reducers.rankfit.partners import (
    NEIGHBOURS,
    Partners,
    all_partners,
    far_places,
    groups_for,
    sampled_partners,
)
from nearfar.dr_tasks.reducers.rankfit.tiled import fit_by_tiles, memory_by_tiles
from nearfar.notes import Note

EXACT_UP_TO = 500
PROBES = 500  # items whose rows give the loss


class RankfitParams(Params):
    k_min: int = Field(1, ge=1, description="The smallest neighbourhood that counts")
    k_max: int | None = Field(
        None, ge=1, description="The largest neighbourhood that counts; by default, all"
    )
    polish: Any = Field(
        None, description="A map to improve: a result of the same run, embeddings/KEY, or in Python an array"
    )
    iterations: int = Field(700, ge=1, description="Gradient steps")

    @field_validator("polish")
    @classmethod
    def _name_or_map(cls, value: Any) -> Any:
        if value is None or (isinstance(value, str) and value) or np.ndim(value):
            return value
        raise ValueError("give the name of a result, or its coordinates")

    @model_validator(mode="after")
    def _ordered(self) -> "RankfitParams":
        if self.k_max is not None and self.k_max < self.k_min:
            raise ValueError(f"k_max={self.k_max} is below k_min={self.k_min}")
        return self


def fit_exact(problem: Problem[RankfitParams]) -> Fit:
    rng = np.random.default_rng(problem.seed)
    return _fit(problem, all_partners(problem.space, problem.executor), False, rng)


def fit_sampled(problem: Problem[RankfitParams]) -> Fit:
    rng = np.random.default_rng(problem.seed)
    return _fit(problem, sampled_partners(problem.space, problem.graph, rng, problem.executor), True, rng)


def _fit(problem: Problem[RankfitParams], partners: Partners, sampled: bool, rng: np.random.Generator) -> Fit:
    params, items = problem.params, problem.space.items
    polishing, k_range = params.polish is not None, (params.k_min, params.k_max or items - 2)
    given = problem.start.coordinates if polishing else spectral_start(partners, problem.dims, rng)
    probes, worths = rng.permutation(items)[: PROBES if sampled else items], worth(items, k_range)
    start, history = unit_start(given, problem.seed)[0], [lost_area(given, probes, partners, worths)]
    course = Course(schedule(items, polishing), params.iterations, k_range, items, sampled)
    # Duplicates are parted on the way, by the order of their ties, and belong on one spot.
    y, losses = descend(
        partners,
        start,
        course,
        problem.seed,
        problem.executor,
        lambda y: lost_area(y[partners.originals], probes, partners, worths),
    )
    found, history = y[partners.originals].astype(np.float64), history + losses
    warnings: tuple[str, ...] = ()
    if polishing and history[-1] > history[0]:
        # The given map is scaled and bounded like any other, which can cost it some ranks too.
        kept = bounded(given.T).T
        if (loss := lost_area(kept, probes, partners, worths)) < history[-1]:
            found, warnings = (
                kept,
                (Note("not-improved", "Polishing did not improve the map, so its layout was kept."),),
            )
            history.append(loss)
    facts = {"loss_estimated": True} if sampled else {}
    return Fit(found, history[-1], np.array(history), facts=facts, warnings=warnings)


def place(fitted: Fitted[RankfitParams], rows: Any) -> np.ndarray:
    return best_places(fitted.space.distances_from(rows), fitted.fit.coordinates)


def resolve(params: RankfitParams, shape: Shape) -> tuple[RankfitParams, list[str]]:
    """Refuses a K for which R_NX is not defined."""
    for name in ("k_min", "k_max") if params.k_max else ("k_min",):
        at_most(params, name, shape.items - 2, shape)
    return params, []


def _sampled_memory(shape: Shape, params: RankfitParams) -> int:
    """For each item: the graph, its partners with their weights in the start, and the blocks'
    gradients. Then one group of rows, as float64 at the most."""
    partners = NEIGHBOURS + len(far_places(shape.items, groups_for(shape.items)))
    group = shape.items // groups_for(shape.items)
    rows = 0 if shape.sparse else 8 * group * (shape.features or 0)
    return shape.items * (12 * NEIGHBOURS + 8 * partners + 200 * shape.dims) + rows


RANKFIT = Method(
    "rankfit",
    "Optimises the R_NX area itself: keeps neighbourhoods of every size, from ranks alone",
    RankfitParams,
    (
        Form("exact", fit_exact, place, lambda shape, params: 24 * shape.items**2, up_to=EXACT_UP_TO),
        Form("sampled", fit_sampled, place, _sampled_memory, neighbours=lambda params: NEIGHBOURS),
        Form(
            "tiled",
            fit_by_tiles,
            place,
            memory_by_tiles,
            neighbours=lambda params: NEIGHBOURS,
            blocked=True,
            first_from=200_001,
        ),
    ),
    resolve,
    max_dims=3,
    polishes=True,
    far_values="kept",
    version=3,
)
