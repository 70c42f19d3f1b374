"""The control: independent standard normal coordinates, which keep nothing of the data."""

from typing import Any

import numpy as np
import xxhash

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem
from nearfar.dr_tasks.spaces.distances import dense


def _fit(problem: Problem[Params]) -> Fit:
    # A stream of its own: generated data with the same seed would otherwise be its own "random" map.
    rng = np.random.default_rng([problem.seed, xxhash.xxh32_intdigest(b"random map")])
    coordinates = rng.standard_normal((problem.space.items, problem.dims))
    return Fit(coordinates, model={"salt": rng.integers(2**63, size=1)})


def _place(fitted: Fitted[Params], rows: Any) -> np.ndarray:
    """Seeded by each item's own values, so that its batch does not matter."""
    salt, dims = int(fitted.fit.model["salt"][0]), fitted.fit.coordinates.shape[1]
    seeds = [xxhash.xxh64_intdigest(row.tobytes(), salt) for row in dense(rows)]
    return np.array([np.random.default_rng(seed).standard_normal(dims) for seed in seeds])


RANDOM = Method(
    "random",
    "Random positions: the control that shows what chance scores",
    Params,
    (Form("exact", _fit, _place, lambda shape, params: 8 * shape.items * shape.dims, blocked=True),),
    far_values="kept",
)
