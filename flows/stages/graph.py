"""The neighbour graph, as an artifact."""

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.neighbours.search import graph_identity, is_exact, neighbour_graph, task_memory
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.stage import Cost, Stage, Step, graph_step
from nearfar.notes import Note, as_note
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.store import make_ref

RECALL_WARNING = 0.9


def graph_ref(space_ref: str, space: Space, k: int, search: str) -> str:
    return make_ref("graphs", [space_ref, graph_identity(space, k, search)])


def build_graph(draft: Draft, space: Space, executor: DaskExecutor, k: int, search: str) -> dict:
    graph = neighbour_graph(space, k, executor, search)
    draft.write("indices", graph.indices, ("item", "neighbour"))
    draft.write("distances", graph.distances, ("item", "neighbour"))
    recall = graph.recall or {k: 1.0}
    return {"k": k, "exact": graph.recall is None, "recall": recall[k], "recall_by_k": recall}


def open_graph(stored: Artifact, k: int) -> Graph:
    """The first k neighbours, which stay in the store."""
    return Graph(stored.array("indices"), stored.array("distances")).cut(k)


def read_graph(stored: Artifact, k: int) -> Graph:
    """The first k neighbours, without ever holding the wider graph."""
    parts = []
    for array in (stored.array("indices"), stored.array("distances")):
        parts.append(np.empty((array.shape[0], min(k, array.shape[1])), array.dtype))
        for block in row_blocks(array.shape[0], 2**15):
            parts[-1][block] = array[block][:, :k]
    recall = (
        None
        if stored.attrs["exact"]
        else {int(at): value for at, value in stored.attrs["recall_by_k"].items()}
    )
    return Graph(parts[0], parts[1], recall)


def _cost(plan: Plan, step: Step) -> Cost:
    items, k, exact = plan.space.items, step.options[0], is_exact(plan.space, plan.search)
    seconds = items**2 * (5e-9 + plan.pair_seconds) if exact else items * (1e-4 + 3e-6 * k)
    return Cost(
        "exact" if exact else "approximate", task_memory(plan.space, k, plan.search), 12 * k * items, seconds
    )


def _record(graph: Artifact, source: SourceRecord) -> None:
    source.graph = source.graph or graph.ref  # the narrowest comes first
    source.warnings += map(as_note, graph.attrs.get("warnings", []))
    if not graph.attrs["exact"]:
        k, recall = graph.attrs["k"], graph.attrs["recall"]
        text = f"The graph (k={k}) is approximate: its recall is {recall:.4f} on a sample."
        notes = source.warnings if recall < RECALL_WARNING else source.notes
        notes.append(Note("approximate-graph", text, k=k, recall=recall))


STAGE = Stage(
    "neighbour graph",
    steps=lambda plan: [Step(graph_step(k), (k, plan.search)) for k in plan.widths],
    key=lambda inputs: graph_ref(inputs.stored.ref, inputs.space, *inputs.options),
    cost=_cost,
    build=lambda draft, inputs, executor: build_graph(draft, inputs.space, executor, *inputs.options),
    record=_record,
)
