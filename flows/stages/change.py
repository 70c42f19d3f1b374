"""The items that a named study's source has gained, and their drift, as an artifact."""

from typing import Any

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.findings import drift
from nearfar.errors import Refused
from nearfar.flows.planning.plan import Plan
from nearfar.flows.stages.stage import Cost, Inputs, Stage, Step
from nearfar.flows.stored.matching import Version, find_change
from nearfar.notes import Note
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.store import make_ref


def _steps(plan: Plan) -> list[Step]:
    return [Step("change", plan.earlier)] if plan.earlier and plan.earlier.space != plan.stored.ref else []


def _key(inputs: Inputs) -> str:
    if not all(map(inputs.store.find, (inputs.options.bank, inputs.options.space))):
        raise Refused("The data of the study's previous run is no longer whole in the store.")
    versions = [inputs.options.bank, inputs.options.space, inputs.bank.ref, inputs.stored.ref]
    return make_ref("changes", [versions, drift.VERSION])


def _cost(plan: Plan, step: Step) -> Cost:
    pool = min(plan.space.items, drift.POOL)
    return Cost("drift since the previous run", disk=plan.space.items, seconds=5e-8 * pool**2)


def _build(draft: Draft, inputs: Inputs, executor: Executor) -> dict[str, Any]:
    old, new = Version.of(inputs.store, inputs.options), Version(inputs.bank, inputs.stored)
    change, found = find_change(old, new, inputs.store, executor)
    for name, values in vars(change).items():
        draft.write(name, values)
    return {"added": len(change.new), "drift": found}


def _record(artifact: Artifact, source: SourceRecord) -> None:
    source.change, source.drift, added = artifact.ref, artifact.attrs["drift"], artifact.attrs["added"]
    if source.drift is None and added:
        text = f"The {added} new items were not tested for drift: too few earlier ones can be compared."
        source.notes.append(Note("drift-untested", text, added=added))
    elif source.drift and source.drift["drifted"]:
        p, novel = source.drift["p"], source.drift["novel"]
        text = (
            f"The data seems to have drifted: the {added} new items do not look like a sample of the "
            f"earlier ones (p = {p:.3f}), and {novel:.0%} of them are like nothing earlier."
        )
        source.warnings.append(Note("drift", text, added=added, p=p, novel=novel))


STAGE = Stage("change", _steps, _key, _cost, build=_build, record=_record, essential=False)
