"""A user's function as a method.

    def mine(x, dims, seed, strength=0.5): ...

The first argument gets the rows, or the square matrix of distances if it is called `distances`.
`dims` and `seed` are passed to a function that has them. Its other arguments are its parameters.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import ConfigDict, create_model
from scipy import sparse

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape
from nearfar.dr_tasks.methods.user_code import fingerprint
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.errors import BadInput

PLACED_BY = 5  # nearest fitted items
DISTANCES_UP_TO = 20_000  # items
SIMPLE_TYPES = {"int": int, "float": float, "bool": bool, "str": str}


class OpenParams(Params):
    """Of a function with **keywords."""

    model_config = ConfigDict(extra="allow")


def own_method(name: str, function: Callable[..., Any]) -> Method:
    try:
        first, *others = inspect.signature(function).parameters.values()
    except ValueError:
        raise BadInput(f"The method {name} must take the data as its first argument.") from None
    open_ended = any(argument.kind is argument.VAR_KEYWORD for argument in others)
    named = {one.name: one for one in others if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    passed = tuple(setting for setting in ("dims", "seed") if open_ended or setting in named)
    fields: dict[str, Any] = {
        key: (
            SIMPLE_TYPES.get(getattr(one.annotation, "__name__", str(one.annotation)), Any),
            ... if one.default is one.empty else one.default,
        )
        for key, one in named.items()
        if key not in passed
    }
    on_distances = first.name == "distances"
    form = Form(
        "exact",
        partial(_fit, function, on_distances, passed),
        place_among_neighbours,
        partial(_memory, on_distances),
        needs=("distances",) if on_distances else ("rows",),
        up_to=DISTANCES_UP_TO if on_distances else None,
    )
    summary = (inspect.getdoc(function) or "Your own function").splitlines()[0]
    params = create_model("OwnParams", __base__=OpenParams if open_ended else Params, **fields)
    return Method(name, summary, params, (form,), far_values="kept", version=fingerprint(function))


def place_among_neighbours(fitted: Fitted, rows: Any) -> np.ndarray:
    """The median of the nearest fitted items' places. It stays inside a cluster, where a mean would not."""
    closest, _ = nearest(fitted.space.distances_from(rows), min(PLACED_BY, fitted.space.items))
    return np.median(fitted.fit.coordinates[closest], axis=1)


def _fit(function: Callable[..., Any], on_distances: bool, passed: tuple[str, ...], problem: Problem) -> Fit:
    space = problem.space
    if on_distances:
        data = np.concatenate(list(problem.executor.map(space.distances, space.blocks())))
    else:  # a copy in floats: the function may write to it, and 8-bit pixels would wrap around
        data = space.rows[:]
        data = (data if sparse.issparse(data) else dense(data, data.dtype)).astype(np.float64)
    found = np.asarray(
        function(data, **{key: getattr(problem, key) for key in passed}, **dict(problem.params))
    )
    return Fit(found[:, None] if found.ndim == 1 else found)


def _memory(on_distances: bool, shape: Shape, params: Params) -> int:
    """Only the input is known, and one copy of it is allowed for."""
    return 16 * shape.items * (shape.items if on_distances else 1 if shape.sparse else shape.features or 0)
