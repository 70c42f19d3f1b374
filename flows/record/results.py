"""From a source's artifacts to its part of the run's record."""

import numpy as np

from nearfar.dr_tasks.quality.labels import with_labels
from nearfar.errors import BadInput, ClusterError, StoreError
from nearfar.flows.job import SourceJob
from nearfar.flows.planning.plan import Plan, Planned
from nearfar.flows.stages.embedding import GIVEN
from nearfar.flows.stages.truth import Scored
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result, SourceRecord, Status

CHANCE_WARNING, RECALL_WARNING = 0.02, 0.9


def record(
    work: SourceJob,
    plan: Plan,
    errors: dict[str, BaseException | None],
    scored: dict[str, Scored],
    start_error: BaseException | None,
) -> None:
    work.record = source_record(work, plan.notes)
    work.record.warnings += [f"The shared start failed: {start_error}"] * bool(start_error)
    for one in list(scored.values())[:1]:
        work.record.warnings += _chance_warnings(one.assessment, work.space.items)
    work.results += [
        _planned(work, one, errors.get(one.wanted.name), scored.get(one.wanted.name)) for one in plan.maps
    ]
    work.results += [_given(work, name, scored[name]) for name in work.study.embeddings]


def source_record(work: SourceJob, notes: list[str]) -> SourceRecord:
    keys = {stage.stage: stage.key for stage in work.stages}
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
        dataset=work.variant.dataset,
        variant=work.variant.values,
        replicate=work.variant.replicate,
        warnings=list(dict.fromkeys(warnings)),
        notes=list(dict.fromkeys(notes)),
    )


def _chance_warnings(assessment: Artifact, items: int) -> list[str]:
    chance = assessment.attrs["chance"]
    text = (
        f"A map on a single spot has an R_NX area of {chance:.3f}, not 0: ties go to the earlier item, "
        "and here many distances tie, or the items are sorted."
    )
    # In random order and without ties, the area of such a map still strays from 0 by a few times 1 / items.
    return [text] if chance > max(CHANCE_WARNING, 8 / items) else []


def _planned(work: SourceJob, planned: Planned, error: BaseException | None, scored: Scored | None) -> Result:
    wanted, recipe = planned.wanted, planned.fitting and planned.fitting.recipe
    status: Status = planned.status or "done"
    reason = planned.reason
    if isinstance(error, BadInput):
        status, reason = "refused" if wanted.picked == "by name" else "skipped", str(error)
    elif error is not None:
        status, reason = "failed", explained(error)
    result = Result(
        name=work.prefix + wanted.name,
        method=wanted.method.name,
        params=recipe.shown_params() if recipe else work.asked[wanted.name]["params"],
        asked=work.asked[wanted.name],
        swept=wanted.swept,
        group=wanted.group,
        seed=wanted.seed,
        source=work.name,
        space=work.stored.ref,
        dims=work.study.dims,
        form=recipe.form_name if recipe else None,
        status=status,
        reason=reason,
        warnings=list(recipe.warnings) if recipe else [],
        notes=list(recipe.notes) if recipe else [],
    )
    return _scored(result, work, work.maps[wanted.name], scored) if scored else result


def _given(work: SourceJob, name: str, scored: Scored) -> Result:
    stored = work.maps[name]
    result = Result(
        name=work.prefix + name,
        method=GIVEN,
        group=name,
        source=work.name,
        space=work.stored.ref,
        dims=stored.attrs["recipe"]["dims"],
        form=GIVEN,
        status="done",
    )
    return _scored(result, work, stored, scored)


def _scored(result: Result, work: SourceJob, stored: Artifact, scored: Scored) -> Result:
    assessment, scores, intervals = scored.assessment, scored.scores, scored.intervals
    if work.study.tuning and work.study.tuning.k:
        scores = scores | {"rnx_range": _range_area(assessment.read("r_nx"), *work.study.tuning.k)}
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
        "assessment": assessment.ref,
        "scores": scores,
        "intervals": intervals,
        "warnings": [*result.warnings, *stored.attrs["warnings"]],
        "notes": [*result.notes, *stored.attrs.get("notes", [])],
    }
    return result.model_copy(update=update)


def _range_area(r_nx: np.ndarray, first: int, last: int) -> float | None:
    """R_NX weighted by 1/K, as in the whole area."""
    part = r_nx[first - 1 : last]
    return float(np.average(part, weights=1 / np.arange(first, first + len(part)))) if len(part) else None


def method_error(error: BaseException) -> BaseException:
    """A method's failure is its own, to record. The store's or the cluster's is the run's, and is raised."""
    if isinstance(error, StoreError | ClusterError):
        raise error
    return error


def explained(error: BaseException) -> str:
    if type(error).__name__ == "KilledWorker":
        return "Its worker died on every try, likely for lack of memory. Raise --memory, or use landmarks=N."
    return f"{type(error).__name__}: {error}"
