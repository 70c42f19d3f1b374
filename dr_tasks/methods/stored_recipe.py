"""The recipe of a stored map, as far as placing new items needs it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from nearfar.dr_tasks.methods.method import Form, Method, Params, place_among_neighbours
from nearfar.dr_tasks.methods.own import PLACERS
from nearfar.dr_tasks.methods.recipe import LANDMARKS, Recipe, check_installed, parameter_objects
from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.errors import BadInput


def stored_recipe(identity: Mapping[str, Any]) -> Recipe:
    """From `Recipe.identity`. Only a user's method with a placer of its own needs the user's code."""
    name = identity["method"]
    if identity.get("placer"):
        method = _as_it_was(identity)
    elif name in BUILT_IN and not isinstance(identity.get("version"), str):
        method = find_method(name)
    else:
        far_values = identity.get("far_values", "kept")
        method = Method(name, "", Params, (Form(identity["form"], _never),), far_values=far_values)
    form = next((form for form in method.forms if form.name == identity["form"]), method.forms[0])
    if form.place is not place_among_neighbours:
        check_installed(method)
    given = identity.get("params", {})
    try:
        params = method.params(**{own: given[own] for own in method.params.model_fields if own in given})
    except ValidationError:
        raise BadInput(f"The stored parameters of {name} are not valid now. Fit the map again.") from None
    recipe = Recipe(method, form, params, identity["dims"], identity.get("seed") or 0)
    objects = parameter_objects(method, params)
    if identity.get("placer") and (objects and objects.key) != identity["objects"]:
        raise BadInput(f"{name} cannot place items: it was fitted with a parameter that JSON cannot hold.")
    return replace(recipe, landmarks=given[LANDMARKS]) if identity["form"] == LANDMARKS else recipe


def _as_it_was(identity: Mapping[str, Any]) -> Method:
    name, path = identity["method"], identity["placer"]["path"]
    if identity["version"] in PLACERS:
        return PLACERS[identity["version"]]
    problem = f"{name} places items with its own code, which"
    if path is None:
        raise BadInput(f"{problem} is not in a file that can be imported. Fit the map again in this process.")
    try:
        method = find_method(path)
    except BadInput as error:
        raise BadInput(f"{problem} is needed here. {error}") from None
    if method.version != identity["version"]:
        raise BadInput(f"{problem} has changed since the map was fitted, or a package has. Fit it again.")
    return method


def _never(problem: Any) -> Any:
    raise AssertionError("a stored recipe only places")
