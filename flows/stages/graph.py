"""The neighbour graph, as an artifact."""

from functools import partial

import numpy as np

from nearfar.dr_tasks.neighbours.graph import Graph, power_of_two
from nearfar.dr_tasks.neighbours.search import (
    Sharded,
    graph_identity,
    recall_warnings,
    search_for,
    task_memory,
)
from nearfar.dr_tasks.neighbours.shuffle import LostPart
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.stage import Cost, Stage, Step, graph_step
from nearfar.notes import Note
from nearfar.storage.core import chunks
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import ArrayWriter, Draft
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.store import make_ref

ARRAYS = {"indices": np.int32, "distances": np.float64}


def graph_ref(space_ref: str, space: Space, k: int, search: str) -> str:
    return make_ref("graphs", [space_ref, graph_identity(space, k, search)])


def build_graph(draft: Draft, space: Space, executor: DaskExecutor, k: int, search: str) -> dict:
    """The task that finishes a shard writes it, so the driver gets only receipts."""
    sharded, shape = Sharded.of(space, k, search), (space.items, k)
    chunk_rows = min(sharded.layout.shard_rows, power_of_two(chunks.CHUNK_BYTES // (8 * k)))
    to_indices, to_distances = (draft.declare(name, shape, kind, chunk_rows) for name, kind in ARRAYS.items())
    keep = partial(_write_shard, to_indices, to_distances)
    try:
        receipts, measured = sharded.run(executor, keep)
    except LostPart:  # as when work/ was emptied in part since an interruption
        draft.parts.clear()
        receipts, measured = sharded.run(executor, keep)
    for receipt in receipts:
        draft.add(receipt)
    recall = measured or {k: 1.0}
    return {
        "k": k,
        "exact": measured is None,
        "search": sharded.search,
        "recall": recall[k],
        "recall_by_k": recall,
    }


def _write_shard(
    to_indices: ArrayWriter, to_distances: ArrayWriter, start: int, indices: np.ndarray, distances: np.ndarray
) -> dict[str, str]:
    return to_indices.put(start, indices) | to_distances.put(start, distances)


def open_graph(stored: Artifact, k: int) -> Graph:
    """The first k neighbours, which stay in the store until a shard of them is read."""
    return Graph(stored.array("indices"), stored.array("distances"), _recall(stored)).cut(k)


def _recall(stored: Artifact) -> dict[int, float] | None:
    return (
        None if stored.attrs["exact"] else {int(k): share for k, share in stored.attrs["recall_by_k"].items()}
    )


def _cost(plan: Plan, step: Step) -> Cost:
    space, k = plan.space, step.options[0]
    search = search_for(space, plan.search)
    if space.metric == "neighbours":
        seconds = 1e-6 * k
    elif search == "exact":
        seconds = space.items * (3e-9 + plan.pair_seconds)
    else:
        seconds = (5e-5 + 5e-7 * k) * (1 if search == "cells" else 6)
    detail = "exact" if search == "exact" else "approximate"
    memory = plan.capacity.beyond_blocks(task_memory(space, k, plan.search))
    return Cost(detail, memory, 12 * k * space.items, seconds * space.items)


def _record(graph: Artifact, source: SourceRecord) -> None:
    source.graph = source.graph or graph.ref  # the narrowest comes first
    source.warnings += recall_warnings(_recall(graph))
    if not graph.attrs["exact"]:
        k, recall = graph.attrs["k"], graph.attrs["recall"]
        text = f"The graph (k={k}) is approximate: its recall is {recall:.4f} on a sample."
        source.notes.append(Note("approximate-graph", text, k=k, recall=recall))


STAGE = Stage(
    "neighbour graph",
    steps=lambda plan: [Step(graph_step(k), (k, plan.search)) for k in plan.widths],
    key=lambda inputs: graph_ref(inputs.stored.ref, inputs.space, *inputs.options),
    cost=_cost,
    build=lambda draft, inputs, executor: build_graph(draft, inputs.space, executor, *inputs.options),
    record=_record,
)
