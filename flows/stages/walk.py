"""The one walk through the stages. What happens at each step is the caller's: to build it, or to look."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from nearfar.errors import BadInput, Refused
from nearfar.flows.planning.plan import Plan, too_large
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.distances import with_distances
from nearfar.flows.stages.registry import STAGES
from nearfar.flows.stages.stage import Inputs, Outcome, Stage, Step, map_step
from nearfar.storage.core.artifact import Artifact, json_checksum
from nearfar.storage.core.draft import Draft, Parts
from nearfar.storage.core.store import Store

Take = Callable[[Stage, list[Step], list[Inputs]], list[Outcome]]
Walked = list[tuple[Stage, Step, Outcome]]


def walk(plan: Plan, store: Store, take: Take, chosen: Callable[[Step], bool] = lambda step: True) -> Walked:
    """Take the chosen steps of a plan, each after the steps that it needs."""
    listed = [(stage, list(stage.steps(plan))) for stage in STAGES]
    by_id = {step.id: (stage, step) for stage, steps in listed for step in steps}
    outcomes = {map_step(name): Outcome(artifact) for name, artifact in plan.made.items()}
    walked: Walked = []

    def inputs_of(step: Step) -> Inputs:
        space = with_distances(plan.space, outcomes.get("distances", Outcome()).artifact)
        needs = {
            role: outcomes.get(need) or Outcome(error=Refused(f"The plan has no {need}."))
            for role, need in step.needs.items()
        }
        return Inputs(store, plan.bank, plan.stored, space, step.options, needs)

    def visit(stage: Stage, steps: list[Step]) -> None:
        if not (steps := [step for step in steps if step.id not in outcomes]):
            return
        for need in (need for step in steps for need in step.needs.values() if need in by_id):
            visit(by_id[need][0], [by_id[need][1]])
        _check_memory(plan, stage, steps)
        for step, outcome in zip(steps, take(stage, steps, [inputs_of(one) for one in steps]), strict=True):
            outcomes[step.id] = outcome
            walked.append((stage, step, outcome))

    for stage, steps in listed:
        steps = list(filter(chosen, steps))
        for group in [steps] if stage.build_together else [[step] for step in steps]:
            visit(stage, group)
    return walked


def check_memory(plan: Plan) -> None:
    """Refuse, before any work, a plan with an essential step that no worker can hold."""
    for stage in STAGES:
        _check_memory(plan, stage, list(stage.steps(plan)))


def _check_memory(plan: Plan, stage: Stage, steps: Sequence[Step]) -> None:
    for step in steps if stage.essential else ():
        if (cost := stage.cost(plan, step)).memory > plan.capacity.task_bytes:
            what = f"The {stage.name} of {plan.space.items} items"
            raise BadInput(too_large(what, cost.memory, plan.capacity, cost.advice))


def build(
    store: Store, stage: Stage, missing: dict[str, Inputs], executor: DaskExecutor
) -> dict[str, tuple[Artifact, bool]]:
    """Each key's artifact, and whether another run finished it first."""
    with ExitStack() as stack:
        # In one order for all runs, so that none waits for another that waits for it.
        held = [stack.enter_context(store.writing(key)) for key in sorted(missing)]
        found = {one.ref: (one, True) for one in held if isinstance(one, Artifact)}
        drafts = [one for one in held if isinstance(one, Draft)]
        keys = [draft.ref for draft in drafts]
        if drafts and stage.build_together:
            parts = Parts(store.files, f"{keys[0]}/{json_checksum(keys)}")
            attrs = stage.build_together(drafts, [missing[key] for key in keys], executor.keeping(parts))
            found |= {one.ref: (one.complete(own), False) for one, own in zip(drafts, attrs, strict=True)}
        elif drafts and stage.build:
            (draft,) = drafts
            built = stage.build(draft, missing[draft.ref], executor.keeping(draft.parts))
            found[draft.ref] = draft.complete(built), False
    return found
