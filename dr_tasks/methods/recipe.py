"""From a method and what the user gave to the exact recipe of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from numbers import Integral
from typing import Any

from pydantic import Field, ValidationError

from nearfar.dr_tasks.methods.method import Form, Method, Need, Params, Shape, place_among_neighbours
from nearfar.dr_tasks.methods.parameters import is_plain, shown
from nearfar.dr_tasks.methods.user_code import UserCode, identify
from nearfar.dr_tasks.spaces.given_graph import ALL_METHODS_UP_TO, GRAPH_METHODS
from nearfar.errors import BadInput, Refused, unknown
from nearfar.notes import Note, as_note

LANDMARKS = "landmarks"
EXACT = "exact"  # stands for the first form of a method that has no exact one


class Scaling(Params):
    """The parameters that every method takes."""

    form: str | None = Field(None, description="The exact form or a scalable one; by default, by size")
    landmarks: int | None = Field(None, ge=4, description="Fit on this many items, and place the rest")


class OwnScaling(Scaling):
    """A user's method takes one more."""

    version: str | int | float | None = Field(None, description="Change it when what the code reads changes")


@dataclass(frozen=True)
class Recipe:
    method: Method
    form: Form
    params: Params
    dims: int
    seed: int
    landmarks: int | None = None
    notes: tuple[str, ...] = ()  # the choice of a scalable form, and why nothing stored is reused
    warnings: tuple[str, ...] = ()  # defaults that were lowered
    stated: Any = None  # the `version` that the user gave
    objects: UserCode | None = None  # the parameters of a user's method, unless JSON holds them exactly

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

    @property
    def cautions(self) -> list[str]:
        """What a caller who sees no notes must still be told: lowered defaults, and unasked landmarks."""
        notes = map(as_note, self.notes)
        return [*(one for one in notes if one.code == LANDMARKS and not one.fields["asked"]), *self.warnings]

    def shown_params(self) -> dict[str, Any]:
        return self._shown | ({LANDMARKS: self.landmarks} if self.landmarks else {})

    @cached_property
    def _shown(self) -> dict[str, Any]:
        return shown(dict(self.params))

    def identity(self) -> dict[str, Any]:
        """All that decides the map, besides its inputs."""
        method = self.method
        identity = {
            "method": method.name,
            "form": self.form_name,
            "params": self.shown_params(),
            "dims": self.dims,
            "seed": self.seed if method.seeded or self.landmarks else None,
            "version": method.version,
            "libraries": {name: version(name) for name in (*self.form.libraries, *method.requires)},
        }
        if method.code:
            own_placer = self.form.place is not place_among_neighbours
            identity |= {
                "stated": self.stated,
                "objects": self.objects and self.objects.key,
                "placer": {"path": method.path} if own_placer else None,
                "far_values": method.far_values,
            }
        return identity


def check_installed(method: Method) -> None:
    """Refuses a method whose packages are missing."""
    missing = []
    for name in method.requires:
        try:
            version(name)
        except PackageNotFoundError:
            missing.append(name)
    if missing:
        raise Refused(
            f"{method.name} needs {' and '.join(missing)}. Install with: pip install {' '.join(missing)}"
        )


def parse_params(method: Method, given: Mapping[str, Any]) -> tuple[Params, Scaling]:
    """Check names and values, which needs no data."""
    own, closed = method.params.model_fields, method.params.model_config["extra"] == "forbid"
    general = OwnScaling if method.code and closed else Scaling  # **keywords get `version` themselves
    common = {
        name: value for name, value in given.items() if name in general.model_fields and name not in own
    }
    for name in given:
        if name not in own and name not in common and closed:
            raise unknown(f"{method.name} parameter", name, [*own, *general.model_fields])
    try:
        params = method.params(**{name: value for name, value in given.items() if name not in common})
        scaling = general(**common)
    except ValidationError as error:
        first = error.errors()[0]
        value = "" if first["type"] == "missing" else f"={first['input']!r}"
        name = f"{first['loc'][0]}{value}: " if first["loc"] else ""
        raise BadInput(f"{method.name}: {name}{first['msg'].removeprefix('Value error, ')}.") from None
    forms = [*(form.name for form in method.forms), LANDMARKS]
    if scaling.form == EXACT and EXACT not in forms:
        scaling = scaling.model_copy(update={"form": forms[0]})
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
    check_installed(method)
    for name, value, least in (("dims", shape.dims, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or not least <= value < 2**32:
            raise BadInput(f"{name} must be a whole number of at least {least}, not {value!r}.")
    form, landmarks = _choose_form(method, scaling, shape)
    notes = []
    if landmarks:
        sentence = f"Fitted on {landmarks} landmarks of {shape.items} items; the rest were placed."
        asked = bool(scaling.landmarks or scaling.form)
        notes.append(Note(LANDMARKS, sentence, landmarks=landmarks, items=shape.items, asked=asked))
        shape = replace(shape, items=landmarks)
    elif form is not method.forms[0]:
        notes.append(Note("scalable-form", f"Fitted in the scalable form {form.name!r}.", form=form.name))
    if "rows" in form.needs and shape.features is None:
        raise Refused(f"{method.name} needs coordinates, and this source has only dissimilarities.")
    if shape.graph_only and (method.name not in GRAPH_METHODS or landmarks or "distances" in form.needs):
        raise Refused(
            f"{method.name} needs distances that a neighbour graph does not hold. Shortest paths stand in "
            f"for up to {ALL_METHODS_UP_TO} items; {' and '.join(GRAPH_METHODS)} need only the graph."
        )
    most = min(form.max_dims or method.max_dims or shape.items, shape.items - 1)
    if shape.dims > most:
        raise Refused(f"{method.name} gives at most {most} dimensions here, not {shape.dims}.")
    params, lowered = method.resolve(params, shape)
    objects = parameter_objects(method, params)
    if why := next((code.unknown for code in (method.code, objects) if code and code.unknown), None):
        notes.append(Note("unknown-source", f"Fitted anew, since its code cannot be known: {why}.", why=why))
    stated = getattr(scaling, "version", None)
    return Recipe(
        method, form, params, shape.dims, seed, landmarks, tuple(notes), tuple(lowered), stated, objects
    )


def parameter_objects(method: Method, params: Params) -> UserCode | None:
    """Tells apart the values that look alike in JSON, such as inf and "inf", or a list and a tuple."""
    values = {name: value for name, value in sorted(dict(params).items()) if not is_plain(value)}
    return identify(values) if method.code and values else None


def _choose_form(method: Method, scaling: Scaling, shape: Shape) -> tuple[Form, int | None]:
    items = shape.items
    if scaling.landmarks is None and scaling.form is None and shape.features is not None:
        for form in method.forms:
            if form.first_from and items >= form.first_from and shape.dims <= (form.max_dims or shape.dims):
                return form, None
    if scaling.landmarks is None and scaling.form != LANDMARKS:
        for form in method.forms:
            if form.name == scaling.form or (scaling.form is None and items <= (form.up_to or items)):
                return form, None
    if scaling.landmarks and scaling.landmarks > items:
        raise Refused(f"landmarks={scaling.landmarks} is too large for {items} items: at most {items}.")
    return method.forms[0], scaling.landmarks or min(method.landmarks, max(4, items // 3))
