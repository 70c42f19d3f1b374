"""From a study's methods, sweeps and seeds to the maps that it wants. None of this needs the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from nearfar.dr_tasks.method import Method
from nearfar.dr_tasks.recipe import parse_params
from nearfar.dr_tasks.registry import find_method, method_names
from nearfar.dr_tasks.user_code import fingerprint
from nearfar.errors import BadInput, unknown
from nearfar.flows.study import Choice, Study

# `cmds` stands in for `pca` where there are no coordinates.
DEFAULTS = ("pca", "cmds", "mds", "som", "tsne")


@dataclass(frozen=True)
class Wanted:
    name: str
    method: Method
    params: dict[str, Any]
    seed: int
    picked: Literal["by name", "by all", "by default"]
    floors: Mapping[Any, float]
    again: bool = False

    def as_json(self) -> dict[str, Any]:
        """What was asked, before the data's size resolved it."""
        params = to_jsonable_python(self.params, fallback=fingerprint)
        return {
            "method": self.method.name,
            "version": self.method.version,
            "params": params,
            "seed": self.seed,
        }


def wanted_maps(study: Study, functions: Mapping[str, Callable[..., Any]]) -> list[Wanted]:
    """Refuses any wrong name or value. `functions` are the caller's own methods, by name."""
    found: list[Wanted] = []
    named = {(choice.name or choice.method).lower() for choice in study.methods}
    defaults = [] if study.methods or study.embeddings else [Choice(method=name) for name in DEFAULTS]
    for choice in study.methods or defaults:
        everything = choice.method.lower() == "all"
        if everything and (choice.params or choice.sweep):
            raise BadInput("`all` takes no parameters. Name a method beside it to set its own.")
        picked: Any = "by default" if defaults else "by all" if everything else "by name"
        for name in [name for name in method_names() if name not in named] if everything else [choice.method]:
            method = find_method(functions.get(name, name))
            label = (not everything and choice.name) or method.name
            for params in choice.settings():
                parse_params(method, params)
                seeds = study.seeds if method.seeded else study.seeds[:1]
                floors = study.floors | choice.floors
                found += [Wanted(label, method, params, seed, picked, floors) for seed in seeds]
    distinct = {(one.name, one.method.name, repr(sorted(one.params.items())), one.seed): one for one in found}
    found = [replace(one, name=_name(one, list(distinct.values()))) for one in distinct.values()]
    names = [one.name.lower() for one in found] + [name.lower() for name in study.embeddings]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadInput(f"Two maps would be called {twice[0]!r}. Give one another name.")
    return _marked(found, study.recompute)


def _name(one: Wanted, everyone: list[Wanted]) -> str:
    """The method's name, and whatever tells this map from its siblings."""
    siblings = [other for other in everyone if other.name == one.name]
    own = [
        f"{key}={value}"
        for key, value in one.params.items()
        if any(o.params.get(key) != value for o in siblings)
    ]
    own += [f"seed={one.seed}"] * any(other.seed != one.seed for other in siblings)
    return f"{one.name}:{','.join(own)}" if own else one.name


def _marked(found: list[Wanted], recompute: list[str]) -> list[Wanted]:
    def aliases(one: Wanted) -> set[str]:
        return {"all", one.name.lower(), one.name.partition(":")[0].lower(), one.method.name.lower()}

    asked = {name.lower() for name in recompute}
    if strange := asked.difference(*map(aliases, found)):
        raise unknown("method to recompute", min(strange), dict.fromkeys(one.name for one in found))
    return [replace(one, again=bool(asked & aliases(one))) for one in found]
