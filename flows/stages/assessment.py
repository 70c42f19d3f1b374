"""The scores of a space's maps, as artifacts."""

from dataclasses import asdict

from nearfar.dr_tasks.neighbours.shuffle import LostPart
from nearfar.dr_tasks.quality import assessment, segments
from nearfar.dr_tasks.quality.assessment import Assessment, Sampling, assess_in_turn
from nearfar.dr_tasks.quality.tally import NEIGHBOURS
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.stage import Cost, Inputs, Stage, Step, map_step
from nearfar.scores import SCORES
from nearfar.storage.core.artifact import Artifact, json_checksum
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import Result
from nearfar.storage.core.store import make_ref


def assessment_ref(space: str, embedding: Artifact, sampling: Sampling) -> str:
    """By the coordinates themselves, so a map that was rebuilt otherwise never gets older scores."""
    coordinates = {path: sum for path, sum in embedding.listing.items() if path.startswith("coordinates/")}
    scores = [score.key for score in SCORES], assessment.VERSION
    return make_ref("assessments", [space, json_checksum(coordinates), asdict(sampling), *scores])


def _steps(plan: Plan) -> list[Step]:
    return [Step("scores", plan.sampling, {"map": map_step(name)}, name) for name in plan.names]


def _build(drafts: list[Draft], inputs: list[Inputs], executor: DaskExecutor) -> list[dict]:
    space, sampling, maps = (
        inputs[0].space,
        inputs[0].options,
        [one["map"].read("coordinates") for one in inputs],
    )
    try:
        return list(map(_write, drafts, assess_in_turn(space, maps, executor, sampling)))
    except LostPart:  # as when work/ was emptied in part since an interruption
        if executor.parts:
            executor.parts.clear()
        return list(map(_write, drafts, assess_in_turn(space, maps, executor, sampling)))


def _write(draft: Draft, found: Assessment) -> dict:
    for name in ("q_nx", "r_nx", "b_nx", "item_auc", "queries"):
        draft.write(name, getattr(found, name), ("k" if name.endswith("nx") else "query",))
    for name, values in found.details.items():
        draft.write(name, values)
    return {"scores": found.scores, "intervals": found.intervals, **found.facts}


def _cost(plan: Plan, step: Step) -> Cost:
    items, queries = plan.space.items, plan.sampling.queries or plan.space.items
    # The data's distances are computed once for all maps.
    by_segments = plan.sampling.by_segments(plan.space)
    seconds = items * queries * ((3e-9 if by_segments else 2e-8) + plan.pair_seconds / len(plan.names))
    if plan.space.metric == "neighbours":
        seconds += 2e-6 * items * queries / len(plan.names)
    advice = ("leave out --exact",) if plan.exact else ()
    memory = plan.sampling.memory(items)
    if by_segments:
        memory = max(memory, plan.capacity.beyond_blocks(segments.task_memory(plan.space, queries)))
    return Cost("", memory, 24 * items + (16 + 24 * NEIGHBOURS) * queries, seconds, advice)


def _record(stored: Artifact, result: Result) -> None:
    result.assessment = stored.ref
    result.scores |= stored.attrs["scores"]
    result.intervals |= stored.attrs["intervals"]


STAGE = Stage(
    "scoring",
    _steps,
    key=lambda inputs: assessment_ref(inputs.stored.ref, inputs["map"], inputs.options),
    cost=_cost,
    build_together=_build,
    record=_record,
)
