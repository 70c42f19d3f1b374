"""From a study's methods, sweeps and seeds to the maps that it wants. None of this needs the data."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.methods.parameters import shown
from nearfar.dr_tasks.methods.recipe import check_installed, parse_params
from nearfar.dr_tasks.methods.registry import find_method, method_names
from nearfar.errors import BadInput, unknown
from nearfar.flows.study.model import Choice, Study, WrongChoice
from nearfar.flows.sweeps.ranges import Searched, searched

# `cmds` stands in for `pca` where there are no coordinates.
DEFAULTS = ("pca", "cmds", "mds", "som", "tsne", "rankfit")
STORED = "embeddings/"


@dataclass(frozen=True)
class Wanted:
    name: str
    method: Method
    params: dict[str, Any]
    seed: int
    dims: int
    picked: Literal["by name", "by all", "by default"]
    floors: Mapping[Any, float]
    search: Searched = field(default_factory=dict)  # the parameters to tune
    group: str = ""  # its name without the seed
    swept: dict[str, Any] = field(default_factory=dict)
    again: bool = False
    polishes: str | None = None  # the name or the key of the map that it starts from
    turn: int = 0  # how many maps of this run must come before it, one after another

    @property
    def if_refused(self) -> Literal["refused", "skipped"]:
        """Only a method that was asked for by name fails the run."""
        return "refused" if self.picked == "by name" else "skipped"

    def as_json(self) -> dict[str, Any]:
        """What was asked, before the data's size resolved it."""
        return {
            "method": self.method.name,
            "version": self.method.version,
            "params": shown(self.params),
            "seed": self.seed,
        }


def wanted_maps(study: Study, functions: Mapping[str, Any], whole: bool = True) -> list[Wanted]:
    """Refuses any wrong name or value. `functions` are the caller's own methods, by name.

    A study that is not `whole` is one variant's part of it, and may lack methods that others have.
    """
    found: list[Wanted] = []
    defaults = [] if study.methods or study.embeddings else [Choice(method=name) for name in DEFAULTS]
    for at, choice in enumerate(study.methods or defaults):
        try:
            found += _chosen(study, choice, functions, bool(defaults))
        except BadInput as error:
            raise WrongChoice(str(error), at) from None
    distinct = {
        (one.name, one.method.name, repr(sorted(shown(one.params).items())), one.seed): one for one in found
    }
    found = _named(list(distinct.values()))
    names = Counter([one.name.lower() for one in found] + [name.lower() for name in study.embeddings])
    if twice := [name for name, count in names.items() if count > 1]:
        raise BadInput(f"Two maps would be called {twice[0]!r}. Give one another name.")
    if study.tuning and whole and not any(one.search for one in found):
        raise BadInput("No method has a parameter left to tune. Give one a `tune` table.")
    return _marked(_linked(found, list(study.embeddings)), study, whole)


def _chosen(study: Study, choice: Choice, functions: Mapping[str, Any], by_default: bool) -> Iterator[Wanted]:
    names, everything = [choice.method], choice.method.lower() == "all"
    if everything:
        if choice.params or choice.sweep or choice.tune:
            raise BadInput("`all` takes no parameters. Name a method beside it to set its own.")
        named = {(other.name or other.method).lower() for other in study.methods}
        names = [name for name in method_names() if name not in named]
    picked: Any = "by default" if by_default else "by all" if everything else "by name"
    floors = study.floors | choice.floors
    for name in names:
        method = find_method(functions.get(name, name))
        if not everything:
            check_installed(method)
        label = (not everything and choice.name) or method.name
        for params in choice.settings():
            search = searched(method, choice.tune, params) if study.tuning else {}
            if not search:  # a required parameter may be among those that are tuned
                parse_params(method, params)
            for seed in study.seeds if method.seeded else study.seeds[:1]:
                yield Wanted(label, method, params, seed, study.dims, picked, floors, search)


def _named(found: list[Wanted]) -> list[Wanted]:
    """Each by its method's name, and whatever tells it from its siblings."""
    firsts: dict[str, Wanted] = {}
    varying: dict[str, set[str]] = {}
    seeded = set()
    for one in found:
        first = firsts.setdefault(one.name, one)
        ours, theirs = shown(one.params), shown(first.params)
        keys = {key for key in ours | theirs if ours.get(key) != theirs.get(key)}
        varying.setdefault(one.name, set()).update(keys)
        if one.seed != first.seed:
            seeded.add(one.name)

    def named(one: Wanted) -> Wanted:
        swept = {key: value for key, value in one.params.items() if key in varying[one.name]}
        words = [f"{key}={value}" for key, value in swept.items()]
        seed = [f"seed={one.seed}"] if one.name in seeded else []
        group, name = (f"{one.name}:{','.join(own)}" if own else one.name for own in (words, words + seed))
        return replace(one, name=name, group=group, swept=shown(swept))

    return [named(one) for one in found]


def _polished(method: Method, params: Mapping[str, Any]) -> str | None:
    """A Python caller may give coordinates instead, which the method takes as they are."""
    return name if method.polishes and isinstance(name := params.get("polish"), str) else None


def _linked(found: list[Wanted], given: list[str]) -> list[Wanted]:
    """A name without a seed stands for the map of the polisher's own seed."""
    by_name = {one.name.lower(): one.name for one in found} | {name.lower(): name for name in given}
    by_group = {(one.group.lower(), one.seed): one.name for one in found}
    parents: dict[str, str] = {}
    for one in found:
        if (name := _polished(one.method, one.params)) is None:
            continue
        if one.search:
            raise BadInput(f"{one.group} cannot be tuned while it polishes another map.")
        parent = by_name.get(name.lower()) or by_group.get((name.lower(), one.seed))
        if parent is None and not name.startswith(STORED):
            raise unknown("map to polish", name, dict.fromkeys([*(other.group for other in found), *given]))
        parents[one.name] = parent or name

    def turn(name: str) -> int:
        chain = [name]
        while chain[-1] in parents:
            if parents[chain[-1]] in chain:
                raise BadInput(f"{name} would have to be fitted before itself. Let it polish another map.")
            chain.append(parents[chain[-1]])
        return len(chain) - 1

    return [replace(one, polishes=parents.get(one.name), turn=turn(one.name)) for one in found]


def _marked(found: list[Wanted], study: Study, whole: bool) -> list[Wanted]:
    def aliases(one: Wanted) -> set[str]:
        names = ("all", one.name, one.group, one.name.partition(":")[0], one.method.name)
        return {name.lower() for name in names}

    asked = {name.lower() for name in study.recompute}
    if (strange := asked.difference(*map(aliases, found))) and whole:
        raise unknown("method to recompute", min(strange), dict.fromkeys(one.group for one in found))
    return [replace(one, again=bool(asked & aliases(one))) for one in found]
