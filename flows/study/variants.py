"""From a study's sources, with their sweeps and replicates, to the plain sources that it reads."""

from dataclasses import dataclass, replace
from typing import Any

from nearfar.flows.study.model import Source, Study, numbered, with_values


@dataclass(frozen=True)
class Variant:
    name: str  # unique in the run
    case: str  # the same for all replicates
    dataset: str
    values: dict[str, Any]  # those that were swept
    replicate: int | None
    study: Study  # with this one source, its seeds and its methods
    prefix: str = ""  # of its maps' names, in a run with several

    @property
    def source(self) -> Source:
        return self.study.sources[0]


def variants(study: Study) -> list[Variant]:
    found = []
    common: dict[str, Any] = {name: getattr(study, name) for name in Study.model_fields}
    for source, dataset in zip(study.sources, study.source_names(), strict=True):
        seeds = list(dict.fromkeys(source.seeds or study.seeds))
        methods = [one for one in study.methods if one.sources is None or dataset in one.sources]
        for values, plain in source.swept():
            case = with_values(dataset, values)
            for seed in seeds if source.resample else [None]:
                drawn = (
                    plain.with_settings({"seed": seed}) if seed is not None and plain.is_generated else plain
                )
                own: dict[str, Any] = common | {
                    "seeds": seeds if seed is None else [seed],
                    "methods": methods,
                }
                name = case if seed is None else with_values(case, {"seed": seed})
                own["sources"] = [drawn]
                found.append(Variant(name, case, dataset, values, seed, Study.model_construct(**own)))
    return [
        replace(
            one,
            name=name,
            prefix=f"{name}/" if len(found) > 1 else "",
            study=one.study.model_copy(update={"sources": [_called(one.source, name)]}),
        )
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


def _called(source: Source, name: str) -> Source:
    return source.model_copy(update={"name": name})
