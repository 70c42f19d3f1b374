"""The groups on a space's maps and the gaps between them, as artifacts."""

from typing import Any

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.findings import borders
from nearfar.flows.planning.plan import Plan
from nearfar.flows.stages.stage import Cost, Inputs, Stage, Step, map_step
from nearfar.flows.stages.suspects import is_left_out
from nearfar.notes import Note
from nearfar.storage.core.artifact import Artifact, json_checksum
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import Result
from nearfar.storage.core.store import make_ref

ISLANDS = 5  # visible groups, from which a map is warned of if the data supports fewer than half


def _steps(plan: Plan) -> list[Step]:
    return (
        []
        if is_left_out(plan)
        else [Step("borders", needs={"map": map_step(one)}, map=one) for one in plan.names]
    )


def _key(inputs: Inputs) -> str:
    coordinates = {
        path: sum for path, sum in inputs["map"].listing.items() if path.startswith("coordinates/")
    }
    return make_ref("borders", [inputs.stored.ref, json_checksum(coordinates), borders.VERSION])


def _cost(plan: Plan, step: Step) -> Cost:
    sample = min(plan.space.items, borders.SAMPLE)
    seconds = 5e-8 * sample**2 / len(plan.names) + 2e-6 * plan.space.items
    return Cost("real and false gaps", memory=14 * sample**2, disk=4 * plan.space.items, seconds=seconds)


def _build(drafts: list[Draft], inputs: list[Inputs], executor: Executor) -> list[dict[str, Any]]:
    space, maps = inputs[0].space, [one["map"].read("coordinates") for one in inputs]
    found, sample = borders.find_borders(space, maps, executor), borders.sample_size(space)
    attrs = []
    for draft, arrays in zip(drafts, found, strict=True):
        for name, values in arrays.items():
            draft.write(name, values)
        counts = {
            "visible": len(arrays["region"]),
            "supported": int(arrays["region"].max()) + 1,
            "overlaps": len(arrays["overlaps"]),
        }
        attrs.append({"counts": counts | ({"sampled": sample} if sample < space.items else {})})
    return attrs


def _record(artifact: Artifact, result: Result) -> None:
    result.borders, result.groups = artifact.ref, dict(artifact.attrs["counts"])
    visible, supported = result.groups["visible"], result.groups["supported"]
    if visible >= ISLANDS and supported < visible / 2:
        text = (
            f"Most of the gaps on this map may be false: it shows {visible} groups, "
            f"and the data supports only {supported}."
        )
        result.warnings.append(Note("false-gaps", text, visible=visible, supported=supported))


STAGE = Stage("borders", _steps, _key, _cost, build_together=_build, record=_record, essential=False)
