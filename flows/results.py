"""From a source's artifacts to its part of the run's record."""

from nearfar.dr_tasks.quality.labels import with_labels
from nearfar.errors import BadInput
from nearfar.flows.embeddings import GIVEN
from nearfar.flows.job import SourceJob
from nearfar.flows.plan import Planned
from nearfar.storage.artifact import Artifact
from nearfar.storage.runs import Result, SourceRecord, Status

CHANCE_WARNING, RECALL_WARNING = 0.02, 0.9


def source_record(work: SourceJob, notes: list[str]) -> SourceRecord:
    keys = {stage.stage: stage.key for stage in work.job.record.stages if stage.source == work.name}
    warnings = [*work.bank.warnings, *work.stored.warnings]
    notes = [*work.bank.notes, *work.stored.notes, *notes]
    for k, graph in sorted(work.graphs.items()):
        if not graph.attrs["exact"]:
            text = f"The graph (k={k}) is approximate: its recall is {graph.attrs['recall']:.4f} on a sample."
            (warnings if graph.attrs["recall"] < RECALL_WARNING else notes).append(text)
    return SourceRecord(
        name=work.name,
        items=work.space.items,
        features=work.space.features,
        metric=work.stored.metric,
        bank=work.bank.ref,
        space=work.stored.ref,
        graph=work.graphs[min(work.graphs)].ref if work.graphs else None,
        distances=keys.get("distances"),
        profile=keys.get("profile"),
        warnings=list(dict.fromkeys(warnings)),
        notes=list(dict.fromkeys(notes)),
    )


def chance_warnings(assessment: Artifact) -> list[str]:
    chance = assessment.attrs["chance"]
    text = f"Many distances tie, which lifts chance: a map on a single spot has an R_NX area of {chance:.3f}."
    return [text] if abs(chance) > CHANCE_WARNING and len(assessment.read("queries")) >= 30 else []


def planned_result(
    work: SourceJob, planned: Planned, error: BaseException | None, assessment: str | None
) -> Result:
    wanted, recipe = planned.wanted, planned.fitting and planned.fitting.recipe
    status: Status = planned.status or "done"
    reason = planned.reason
    if isinstance(error, BadInput):
        status, reason = "refused" if wanted.picked == "by name" else "skipped", str(error)
    elif error is not None:
        status, reason = "failed", _explained(error)
    result = Result(
        name=work.prefix + wanted.name,
        method=wanted.method.name,
        params=recipe.shown_params() if recipe else work.asked[wanted.name]["params"],
        asked=work.asked[wanted.name],
        seed=wanted.seed,
        source=work.name,
        space=work.stored.ref,
        dims=work.job.study.dims,
        form=recipe.form_name if recipe else None,
        status=status,
        reason=reason,
        warnings=list(recipe.warnings) if recipe else [],
        notes=list(recipe.notes) if recipe else [],
    )
    return _scored(result, work, work.maps[wanted.name], assessment) if assessment else result


def given_result(work: SourceJob, name: str, assessment: str) -> Result:
    stored = work.maps[name]
    result = Result(
        name=work.prefix + name,
        method=GIVEN,
        source=work.name,
        space=work.stored.ref,
        dims=stored.attrs["recipe"]["dims"],
        form=GIVEN,
        status="done",
    )
    return _scored(result, work, stored, assessment)


def _scored(result: Result, work: SourceJob, stored: Artifact, ref: str) -> Result:
    assessment = work.job.store.get(ref)
    scores, intervals = assessment.attrs["scores"], assessment.attrs["intervals"]
    if work.bank.labels is not None:
        arrays = (assessment.read(name) for name in ("queries", "neighbours", "data_neighbours"))
        more = with_labels(work.bank.labels[work.stored.kept], work.space.items, *arrays)
        scores, intervals = scores | more[0], intervals | {name: list(ends) for name, ends in more[1].items()}
    recipe = stored.attrs["recipe"]
    update = {
        "params": recipe.get("params", {}),
        "form": recipe["form"],
        "reused": stored.ref not in work.job.built,
        "seconds": stored.attrs["seconds"],
        "loss": stored.attrs["loss"],
        "embedding": stored.ref,
        "content": stored.content,
        "assessment": ref,
        "scores": scores,
        "intervals": intervals,
        "warnings": [*result.warnings, *stored.attrs["warnings"]],
        "notes": [*result.notes, *stored.attrs.get("notes", [])],
    }
    return result.model_copy(update=update)


def _explained(error: BaseException) -> str:
    if type(error).__name__ == "KilledWorker":
        return "Its worker died on every try, likely for lack of memory. Raise --memory, or use landmarks=N."
    return f"{type(error).__name__}: {error}"
