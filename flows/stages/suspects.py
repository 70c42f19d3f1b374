"""A space's suspect items, as an artifact."""

from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.findings import copies, labels, suspects
from nearfar.dr_tasks.findings.sample import K
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.plan import Plan
from nearfar.flows.stages.graph import open_graph
from nearfar.flows.stages.stage import Cost, Inputs, Stage, Step, graph_step
from nearfar.notes import Note, as_note, notes_json
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import make_ref
from nearfar.storage.findings import Flag, Suspects

LEFT_OUT_UP_TO = 1000  # items


def examine(
    bank: Bank, stored: StoredSpace, space: Space, graph: Graph, executor: Executor
) -> tuple[Suspects, list[Note]]:
    given, given_codes = bank.label_codes() or (np.array([""], object), np.zeros(bank.items, np.int32))
    given_codes = given_codes[stored.kept]
    names, codes = labels.judged_classes(given, given_codes)
    found = suspects.find_suspects(space, graph, codes, stored.image_shape, executor)

    members = copies.members(found.copy_of)
    flags, doubtful = np.zeros(space.items, np.uint8), found.label_doubt > labels.DOUBTFUL
    flagged = {
        Flag.LABEL: doubtful,
        Flag.COPY: members,
        Flag.COPY_ACROSS_LABELS: copies.spanning(found.copy_of, members, given[given_codes[members]]),
        Flag.STRANGE: found.strangeness > found.strange_from,
    }
    if split := next((name for name in bank.column_names if name.lower() == "split"), None):
        splits = bank.column_at(split, stored.kept[members])
        flagged[Flag.COPY_ACROSS_SPLITS] = copies.spanning(found.copy_of, members, splits)
    for flag, items in flagged.items():
        flags[items] |= np.uint8(flag)

    notes = []
    if len(names) and (unjudged := int(((codes < 0) & (given != "")[given_codes]).sum())):
        text = (
            f"The labels of {unjudged} items were not checked: that takes a class of {labels.FEWEST_MEMBERS} "
            f"items, among the {labels.MOST_CLASSES} largest."
        )
        notes.append(Note("labels-unchecked", text, items=unjudged))
    doubt, strangeness = found.label_doubt.astype(np.float32), found.strangeness.astype(np.float32)
    return Suspects(
        doubt, np.where(doubtful, found.rival, -1), names, found.copy_of, strangeness, flags
    ), notes


LEFT_OUT = Note(
    "findings-left-out",
    "A large study leaves out the findings of small sources. `nearfar findings` computes them.",
)


def is_left_out(plan: Plan) -> bool:
    """In a large study of small fits, the findings would take longer than the fits."""
    return plan.brief and plan.space.items <= LEFT_OUT_UP_TO


def _steps(plan: Plan) -> list[Step]:
    return [] if is_left_out(plan) else [Step("findings", needs={"graph": graph_step(plan.widths[0])})]


def _key(inputs: Inputs) -> str:
    return make_ref(
        "findings", [inputs.stored.ref, inputs.bank.ref, inputs["graph"].content, suspects.VERSION]
    )


def _cost(plan: Plan, step: Step) -> Cost:
    items, features = plan.space.items, plan.space.features or 0
    return Cost(
        "labels, near-copies, strange items", disk=17 * items, seconds=items * (4e-5 + 4e-8 * features)
    )


def _build(draft: Draft, inputs: Inputs, executor: Executor) -> dict[str, Any]:
    graph = open_graph(inputs["graph"], K)
    found, notes = examine(inputs.bank, inputs.stored, inputs.space, graph, executor)
    for name, values in vars(found).items():
        draft.write(name, values)
    return {"counts": found.counts(), "notes": notes_json(notes)}


def _record(artifact: Artifact, source: SourceRecord) -> None:
    source.findings, source.suspects = artifact.ref, dict(artifact.attrs["counts"])
    source.notes += map(as_note, artifact.attrs["notes"])


STAGE = Stage("findings", _steps, _key, _cost, build=_build, record=_record, essential=False)
