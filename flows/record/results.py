"""From artifacts to their entries in a run's record."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from nearfar.dr_tasks.quality.labels import with_labels
from nearfar.errors import BadInput
from nearfar.flows.context import Context
from nearfar.flows.planning.plan import Plan, Planned
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.runtime.cluster import worker_died
from nearfar.flows.stages.given import GIVEN
from nearfar.flows.stages.stage import Outcome
from nearfar.flows.stages.truth import against_truth
from nearfar.flows.stages.walk import Walked
from nearfar.flows.study.variants import Variant
from nearfar.notes import Note, as_note
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, SourceRecord, StageRecord
from nearfar.storage.core.spaces import StoredSpace

R = TypeVar("R", bound=Reference)

CHANCE_WARNING = 0.02


def source_record(name: str, bank: Bank, stored: StoredSpace, variant: Variant | None) -> SourceRecord:
    return SourceRecord(
        name=name,
        items=stored.items,
        features=stored.features,
        metric=stored.metric,
        bank=bank.ref,
        space=stored.ref,
        dataset=variant.dataset if variant else name,
        case=variant.case if variant else None,
        variant=variant.values if variant else {},
        replicate=variant.replicate if variant else None,
        warnings=[*bank.warnings, *stored.warnings],
        notes=[*bank.notes, *stored.notes],
    )


def noted(space: R, notes: Sequence[str] = (), warnings: Sequence[str] = ()) -> R:
    assert space.record is not None
    more = {"notes": [*space.record.notes, *notes], "warnings": [*space.record.warnings, *warnings]}
    return replace(space, record=space.record.model_copy(update=more))


def entered(space: Reference, walked: Walked) -> Reference:
    """The reference, with the keys of these steps, and what the space's own steps have to record."""
    assert space.record is not None
    record = space.record.model_copy(deep=True)
    _enter(record, [one for one in walked if one[1].map is None])
    return replace(space, record=record, stages=space.stages + _stage_records(record.name, walked))


def _enter(entry: SourceRecord | Result, walked: Walked) -> None:
    for stage, step, outcome in walked:
        if outcome.artifact:
            stage.record(outcome.artifact, entry)
        elif outcome.error:
            text = f"The {step.name} could not be computed. {explained(outcome.error)}"
            entry.warnings.append(Note("stage-failed", text, stage=step.name))


def _stage_records(source: str, walked: Walked) -> tuple[StageRecord, ...]:
    return tuple(
        StageRecord(
            stage=step.name,
            source=source,
            map=step.map,
            key=outcome.artifact.ref,
            reused=outcome.reused,
            seconds=outcome.seconds,
        )
        for _, step, outcome in walked
        if outcome.artifact
    )


def made(space: Reference, name: str, planned: Planned | None, outcome: Outcome) -> MapReference:
    """A stored map. One that was made elsewhere has no plan."""
    stored = outcome.artifact
    assert stored is not None
    recipe = stored.attrs["recipe"]
    found = unmade(space, planned) if planned else _reference(space, name, method=GIVEN, dims=recipe["dims"])
    update = {
        "status": "done",
        "params": recipe.get("params", {}),
        "form": recipe["form"],
        "reused": outcome.reused,
        "seconds": stored.attrs["seconds"],
        "loss": stored.attrs["loss"],
        "embedding": stored.ref,
        "content": stored.content,
        "warnings": [*found.result.warnings, *map(as_note, stored.attrs["warnings"])],
        "notes": [*found.result.notes, *map(as_note, stored.attrs.get("notes", []))],
    }
    return replace(found, key=stored.ref, result=found.result.model_copy(update=update))


def unmade(space: Reference, planned: Planned, error: BaseException | None = None) -> MapReference:
    """A map that the plan refused, or whose fit raised this error."""
    wanted, recipe = planned.wanted, planned.fitting and planned.fitting.recipe
    status, reason, asked = planned.status or "failed", planned.reason, wanted.as_json()
    if isinstance(error, BadInput):
        status, reason = wanted.if_refused, str(error)
    elif error is not None:
        reason = explained(error)
    found = _reference(
        space,
        wanted.name,
        method=wanted.method.name,
        params=recipe.shown_params() if recipe else asked["params"],
        asked=asked,
        swept=wanted.swept,
        group=wanted.group,
        seed=wanted.seed,
        dims=wanted.dims,
        form=recipe.form_name if recipe else None,
        status=status,
        reason=reason,
        warnings=list(recipe.warnings) if recipe else [],
        notes=list(recipe.notes) if recipe else [],
    )
    width = planned.fitting.width if planned.fitting else None
    return replace(found, width=width, seeded=wanted.method.seeded, floors=dict(wanted.floors))


def settled(space: Reference, planned: Planned, found: MapReference | BaseException | None) -> MapReference:
    return found if isinstance(found, MapReference) else unmade(space, planned, found)


def _reference(space: Reference, name: str, **values: object) -> MapReference:
    assert space.record is not None
    where = {"name": name, "group": name, "source": space.record.name, "space": space.record.space}
    result = Result.model_validate({"status": "done", **where, **values})
    return MapReference(**{one.name: getattr(space, one.name) for one in fields(Reference)}, result=result)


def scored(
    context: Context, plan: Plan, space: Reference, maps: Sequence[MapReference], walked: Walked
) -> list[MapReference]:
    """Each map, with what the stages after the maps have found."""
    assessments = {
        str(step.map): outcome.artifact
        for _, step, outcome in walked
        if step.name == "scores" and outcome.artifact
    }
    for first in list(assessments.values())[:1]:
        space = noted(space, sampling_notes(plan), _chance_warnings(first, plan.space.items))
    truths = against_truth(context.store, plan, space.source, assessments, context.executor)
    labelled = plan.bank.label_codes() if assessments else None
    tuning = context.variant and context.variant.study.tuning
    found = []
    for one in maps:
        own, result = [step for step in walked if step[1].map == one.name], one.result.model_copy(deep=True)
        _enter(result, own)
        if assessment := assessments.get(one.name):
            more: list[Any] = [truths[one.name]] if truths else []
            if tuning and tuning.k:
                more.append(({"rnx_range": _range_area(assessment.read("r_nx"), *tuning.k)}, {}))
            if labelled:
                queries, near, data_near = map(assessment.read, ("queries", "neighbours", "data_neighbours"))
                blank = 0 if labelled[0][0] == "" else None  # the names are sorted
                codes = labelled[1][plan.stored.kept]
                more.append(with_labels(codes, plan.space.items, queries, near, data_near, unlabelled=blank))
            for scores, intervals in more:
                result.scores |= scores
                result.intervals |= {name: list(ends) for name, ends in intervals.items()}
        stages = (*space.stages, *(stage for stage in one.stages if stage.map))
        stages += _stage_records(result.source, own)
        key = result.assessment or one.key
        found.append(replace(one, key=key, record=space.record, stages=stages, result=result))
    return found


def sampling_notes(plan: Plan) -> list[str]:
    queries, items = plan.sampling.queries, plan.space.items
    if queries:
        text = (
            f"Scores are estimated from {queries} query items, each ranked against all {items}, "
            "and come with 95% intervals. --exact uses every item."
        )
        return [Note("sampled-scores", text, queries=queries, items=items)]
    if not plan.sampling.exact_spearman:
        return [
            Note("sampled-spearman", "Spearman is estimated from a sample of pairs, with a 95% interval.")
        ]
    return []


def _chance_warnings(assessment: Artifact, items: int) -> list[str]:
    chance = assessment.attrs["chance"]
    text = (
        f"A map on a single spot has an R_NX area of {chance:.3f}, not 0: ties go to the earlier item, "
        "and here many distances tie, or the items are sorted."
    )
    # In random order and without ties, the area of such a map still strays from 0 by a few times 1 / items.
    return [Note("chance-area", text, area=chance)] if chance > max(CHANCE_WARNING, 8 / items) else []


def _range_area(r_nx: np.ndarray, first: int, last: int) -> float | None:
    """R_NX weighted by 1/K, as in the whole area."""
    part = r_nx[first - 1 : last]
    return float(np.average(part, weights=1 / np.arange(first, first + len(part)))) if len(part) else None


def explained(error: BaseException) -> str:
    if worker_died(error):
        return "Its worker died on every try, likely for lack of memory. Raise --memory, or use landmarks=N."
    return f"{type(error).__name__}: {error}"
