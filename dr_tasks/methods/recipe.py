"""From a method and what the user gave to the exact recipe of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

from pydantic import Field, ValidationError

from nearfar.dr_tasks.methods.method import Form, Method, Need, Params, Shape
from nearfar.dr_tasks.methods.user_code import fingerprint
from nearfar.errors import BadInput, Refused, unknown

LANDMARKS = "landmarks"


class Scaling(Params):
    """The parameters that every method takes."""

    form: str | None = Field(None, description="The exact form or a scalable one; by default, by size")
    landmarks: int | None = Field(None, ge=4, description="Fit on this many items, and place the rest")


@dataclass(frozen=True)
class Recipe:
    method: Method
    form: Form
    params: Params
    dims: int
    seed: int
    landmarks: int | None = None
    notes: tuple[str, ...] = ()  # the choice of a scalable form, for the user
    warnings: tuple[str, ...] = ()  # defaults that were lowered

    @property
    def form_name(self) -> str:
        return LANDMARKS if self.landmarks else self.form.name

    @property
    def needs(self) -> tuple[Need, ...]:
        """The shared stages to run first. Landmarks make their own."""
        return () if self.landmarks else self.form.needs

    @property
    def polish(self) -> Any:
        """The map to start from: its name, its coordinates, or None."""
        return dict(self.params)["polish"] if self.method.polishes else None

    @property
    def neighbours(self) -> int:
        return self.form.neighbours(self.params) if self.form.neighbours and not self.landmarks else 0

    def memory(self, shape: Shape) -> int:
        fitted = replace(shape, items=self.landmarks or shape.items)
        sample = 8 * self.landmarks * (shape.features or self.landmarks) if self.landmarks else 0
        return self.form.memory(fitted, self.params) + (0 if shape.sparse else sample)

    def shown_params(self) -> dict[str, Any]:
        shown = self.params.model_dump(
            mode="json", fallback=fingerprint
        )  # a user's parameter may be any object
        return shown | ({LANDMARKS: self.landmarks} if self.landmarks else {})

    def identity(self) -> dict[str, Any]:
        """All that decides the map, besides its inputs."""
        return {
            "method": self.method.name,
            "form": self.form_name,
            "params": self.shown_params(),
            "dims": self.dims,
            "seed": self.seed if self.method.seeded or self.landmarks else None,
            "version": self.method.version,
            "libraries": {name: version(name) for name in self.form.libraries},
        }


def parse_params(method: Method, given: Mapping[str, Any]) -> tuple[Params, Scaling]:
    """Check names and values, which needs no data."""
    own = method.params.model_fields
    common = {
        name: value for name, value in given.items() if name in Scaling.model_fields and name not in own
    }
    for name in given:
        if name not in own and name not in common and method.params.model_config["extra"] == "forbid":
            raise unknown(f"{method.name} parameter", name, [*own, *Scaling.model_fields])
    try:
        params = method.params(**{name: value for name, value in given.items() if name not in common})
        scaling = Scaling(**common)
    except ValidationError as error:
        first = error.errors()[0]
        value = "" if first["type"] == "missing" else f"={first['input']!r}"
        name = f"{first['loc'][0]}{value}: " if first["loc"] else ""
        raise BadInput(f"{method.name}: {name}{first['msg'].removeprefix('Value error, ')}.") from None
    forms = [*(form.name for form in method.forms), LANDMARKS]
    if scaling.form not in (None, *forms):
        raise unknown(f"{method.name} form", str(scaling.form), forms)
    if scaling.landmarks and scaling.form not in (None, LANDMARKS):
        raise BadInput(f"{method.name}: landmarks={scaling.landmarks} contradicts form={scaling.form}.")
    if (
        method.polishes
        and given.get("polish") is not None
        and (scaling.landmarks or scaling.form == LANDMARKS)
    ):
        raise BadInput(f"{method.name}: polish improves a whole map, so it takes no landmarks.")
    return params, scaling


def make_recipe(method: Method, given: Mapping[str, Any], shape: Shape, seed: int) -> Recipe:
    params, scaling = parse_params(method, given)
    for name, value, least in (("dims", shape.dims, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or not least <= value < 2**32:
            raise BadInput(f"{name} must be a whole number of at least {least}, not {value!r}.")
    form, landmarks = _choose_form(method, scaling, shape.items)
    notes = []
    if landmarks:
        notes.append(f"Fitted on {landmarks} landmarks of {shape.items} items; the rest were placed.")
        shape = replace(shape, items=landmarks)
    elif form.name != "exact":
        notes.append(f"Fitted in the scalable form {form.name!r}.")
    if "rows" in form.needs and shape.features is None:
        raise Refused(f"{method.name} needs coordinates, and this source has only dissimilarities.")
    most = min(method.max_dims or shape.items, shape.items - 1)
    if shape.dims > most:
        raise Refused(f"{method.name} gives at most {most} dimensions here, not {shape.dims}.")
    params, lowered = method.resolve(params, shape)
    return Recipe(method, form, params, shape.dims, seed, landmarks, tuple(notes), tuple(lowered))


def _choose_form(method: Method, scaling: Scaling, items: int) -> tuple[Form, int | None]:
    if scaling.landmarks is None and scaling.form != LANDMARKS:
        for form in method.forms:
            if form.name == scaling.form or (scaling.form is None and items <= (form.up_to or items)):
                return form, None
    if scaling.landmarks and scaling.landmarks > items:
        raise Refused(f"landmarks={scaling.landmarks} is too large for {items} items: at most {items}.")
    return method.forms[0], scaling.landmarks or min(method.landmarks, max(4, items // 3))
