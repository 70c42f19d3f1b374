"""The neighbour graph, as an artifact."""

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.neighbours.search import graph_identity, neighbour_graph
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.store import make_ref


def graph_ref(space_ref: str, space: Space, k: int) -> str:
    return make_ref("graphs", [space_ref, graph_identity(space, k)])


def build_graph(draft: Draft, space: Space, k: int, executor: DaskExecutor) -> dict:
    graph = neighbour_graph(space, k, executor.keeping(draft.parts))
    draft.write("indices", graph.indices, ("item", "neighbour"))
    draft.write("distances", graph.distances, ("item", "neighbour"))
    recall = graph.recall or {k: 1.0}
    return {"k": k, "exact": graph.recall is None, "recall": recall[k], "recall_by_k": recall}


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
