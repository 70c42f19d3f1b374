"""A user's function or record as a method.

    def mine(x, dims, seed, strength=0.5): ...

The first argument gets the rows, or the square matrix of distances if it is called `distances`.
`dims` and `seed` are passed to a function that has them. Its other arguments are its parameters.
"""

import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
from pydantic import ConfigDict, create_model
from scipy import sparse

from nearfar.dr_tasks.methods.method import (
    Fit,
    Form,
    Method,
    Need,
    Params,
    Problem,
    Shape,
    place_among_neighbours,
    two_copies,
)
from nearfar.dr_tasks.methods.user_code import identify
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.errors import BadInput

DISTANCES_UP_TO = 20_000  # items
SIMPLE_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
# The records with a placer that this process has used, by key.
# One from a notebook can be found nowhere else.
PLACERS: dict[str, Method] = {}


class OwnParams(Params):
    model_config = ConfigDict(allow_inf_nan=True)


class OpenParams(OwnParams):
    """Of a function with **keywords."""

    model_config = ConfigDict(extra="allow")


def own_method(given: Any, name: str | None = None, path: str | None = None) -> Method:
    """A function or a record, with its code's key as its version. `path` is its `module:name`."""
    if isinstance(given, Method):
        _check_record(given)
        code = identify(given, path)
        path = path or _path_of(given, code.files)
        method = replace(given, name=name or given.name, version=code.key, code=code, path=path)
        if any(form.place is not place_among_neighbours for form in method.forms):
            PLACERS[code.key] = method
        return method
    if not callable(given):
        raise BadInput(f"{path} is neither a function nor a nearfar.methods.Method.")
    method, code = _from_function(name or path or name_of(given), given), identify(given, path)
    return replace(method, version=code.key, code=code)


def name_of(given: Any) -> str:
    """Of a function or a record."""
    return given.name if isinstance(given, Method) else getattr(given, "__name__", "own")


def _check_record(method: Method) -> None:
    forms, problem = method.forms, None
    if not (inspect.isclass(method.params) and issubclass(method.params, Params)):
        problem = "`params` must be nearfar.methods.Params, or a subclass of it"
    elif not isinstance(forms, tuple | list) or not forms or not all(isinstance(f, Form) for f in forms):
        problem = "`forms` must be a tuple of one or more nearfar.methods.Form"
    elif strange := [form.needs for form in forms if not set(form.needs) <= set(get_args(Need))]:
        problem = f"`needs` must be a tuple of {', '.join(get_args(Need))}, not {strange[0]!r}"
    elif isinstance(method.requires, str):
        problem = "`requires` must be a tuple of names"
    if problem:
        raise BadInput(f"The method {method.name}: {problem}.")


def _path_of(method: Method, modules: Iterable[str]) -> str | None:
    for module in modules:
        for name, value in list(vars(sys.modules[module]).items()) if module in sys.modules else ():
            if value is method:
                return f"{module}:{name}"
    return None


def _from_function(name: str, function: Callable[..., Any]) -> Method:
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
        memory=_two_matrices if on_distances else two_copies,
        needs=("distances",) if on_distances else ("rows",),
        up_to=DISTANCES_UP_TO if on_distances else None,
    )
    summary = (inspect.getdoc(function) or "Your own function").splitlines()[0]
    params = create_model("OwnParams", __base__=OpenParams if open_ended else OwnParams, **fields)
    return Method(name, summary, params, (form,), far_values="kept")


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


def _two_matrices(shape: Shape, params: Params) -> int:
    """Only the input is known, and one copy of it is allowed for."""
    return 16 * shape.items**2
