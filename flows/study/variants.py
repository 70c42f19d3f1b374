"""From a study's sources, with their sweeps and replicates, to the plain sources that it reads."""

import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nearfar.errors import BadInput, unknown
from nearfar.flows.study.model import Part, Source, Study, numbered, validated
from nearfar.storage.datasets import generated

MOST_VARIANTS = 100_000
# These name the source or its files, or steer the expansion itself.
UNSWEPT = ("path", "name", "label", "weights", "sweep", "seeds", "resample")


@dataclass(frozen=True)
class Variant:
    name: str  # unique in the run
    case: str  # the same for all replicates
    dataset: str
    values: dict[str, Any]  # those that were swept
    replicate: int | None
    study: Part  # with this one source, its seeds and its methods

    @property
    def source(self) -> Source:
        return self.study.sources[0]


def variants(study: Study) -> list[Variant]:
    found = []
    common: dict[str, Any] = {name: getattr(study, name) for name in Study.model_fields}
    for source, dataset in zip(study.sources, study.source_names(), strict=True):
        seeds = list(dict.fromkeys(source.seeds or study.seeds))
        methods = [one for one in study.methods if one.sources is None or dataset in one.sources]
        for values, plain in swept(source):
            case = _named(dataset, values)
            for seed in seeds if source.resample else [None]:
                drawn = plain if seed is None else _with(plain, {"seed": seed} if is_generated(plain) else {})
                own: dict[str, Any] = common | {
                    "seeds": seeds if seed is None else [seed],
                    "methods": methods,
                }
                name = case if seed is None else _named(case, {"seed": seed})
                own["sources"] = [drawn]
                found.append(Variant(name, case, dataset, values, seed, Part.model_construct(**own)))
    return [
        replace(one, name=name, study=one.study.model_copy(update={"sources": [_called(one.source, name)]}))
        for name, one in zip(numbered([one.name for one in found]), found, strict=True)
    ]


def expanded(study: Study, found: list[Variant]) -> Study:
    """The study with one source for each variant, as the run's record gives it."""
    if not any(source.sweep or source.resample for source in study.sources):
        return study
    names: dict[str, list[str]] = {}
    for one in found:
        names.setdefault(one.dataset, []).append(one.name)
    methods = [
        one.model_copy(
            update={"sources": one.sources and [name for own in one.sources for name in names[own]]}
        )
        for one in study.methods
    ]
    sources = [
        one.source.model_copy(update={"seeds": None if one.study.seeds == study.seeds else one.study.seeds})
        for one in found
    ]
    return study.model_copy(update={"sources": sources, "methods": methods})


def swept(source: Source) -> list[tuple[dict[str, Any], Source]]:
    """Each combination of the swept values, with its source. Refuses any wrong key or value."""
    own = [name for name in Source.model_fields if name not in UNSWEPT]
    settings = list(type(generated.settings_of(source.path)).model_fields) if is_generated(source) else []
    for key in source.sweep.keys() - {*own, *settings}:
        raise unknown("key to sweep", key, [*settings, *own])
    if source.resample and not (settings or source.sample or "sample" in source.sweep):
        raise BadInput("`resample` draws the data anew for each seed, so it needs a generator or a `sample`.")
    if source.resample and "seed" in source.sweep:
        raise BadInput("Under `resample` the generator takes each of the seeds, so do not sweep its own.")
    if math.prod(map(len, source.sweep.values())) > MOST_VARIANTS:
        raise BadInput(f"A sweep has at most {MOST_VARIANTS:,} combinations.")
    if not source.sweep and not source.resample:
        return [({}, source)]
    fixed = source.model_dump(exclude_unset=True, exclude={"sweep", "resample"})
    found = {}
    for combination in itertools.product(*source.sweep.values()):
        values = dict(zip(source.sweep, combination, strict=True))
        plain = validated(Source, fixed | {key: value for key, value in values.items() if key in own})
        plain = _with(plain, {key: value for key, value in values.items() if key not in own})
        shown = {key: _shown(getattr(plain, key) if key in own else value) for key, value in values.items()}
        found[repr(shown)] = (shown, plain)
    return list(found.values())


def is_generated(source: Source) -> bool:
    """A path that exists comes before a name."""
    return generated.is_generated(source.path) and not Path(source.path).exists()


def _with(source: Source, settings: dict[str, Any]) -> Source:
    if not settings:
        return source
    generated.settings_of(path := _named(source.path, settings))
    return source.model_copy(update={"path": path})


def _called(source: Source, name: str) -> Source:
    return source.model_copy(update={"name": name})


def _named(name: str, values: dict[str, Any]) -> str:
    words = ",".join(f"{key}={value}" for key, value in values.items())
    return f"{name}{',' if ':' in name else ':'}{words}" if words else name


def _shown(value: Any) -> Any:
    return "+".join(value) or "none" if isinstance(value, list) else value
