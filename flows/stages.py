"""The shared stages of a space, as artifacts: distances, graph, profile and assessments."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace

import numpy as np

from nearfar.dr_tasks import profile
from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.graph import Graph
from nearfar.dr_tasks.neighbours import graph_identity, neighbour_graph
from nearfar.dr_tasks.quality import assessment
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.space import Space
from nearfar.flows.dask_executor import DaskExecutor
from nearfar.storage import chunks
from nearfar.storage.artifact import Artifact, json_checksum
from nearfar.storage.draft import ArrayWriter, Draft, Parts
from nearfar.storage.store import Store, make_ref

DISTANCES_VERSION = 1
DISTANCES_UP_TO = 10_000  # items, for which a comparison stores them


def distances_ref(space: str) -> str:
    return make_ref("distances", [space, DISTANCES_VERSION])


def build_distances(draft: Draft, space: Space, executor: DaskExecutor) -> dict:
    # The chunks' size depends on the data alone, so an interrupted run's chunks suit any other.
    rows = min(chunks.rows_per_chunk((space.items, space.items), np.float64) * 2, 128)
    writer = draft.declare("distances", (space.items, space.items), np.float64, rows, ("item", "other"))
    blocks = row_blocks(space.items, max(space.blocks(executor.block_bytes)[0].stop // rows, 1) * rows)
    for receipt in executor.keeping(draft.parts).map(
        _store_distances, blocks, space, writer, rows, resume="distances"
    ):
        draft.add(receipt)
    return {"metric": space.metric}


def _store_distances(block: slice, space: Space, writer: ArrayWriter, rows: int) -> dict[str, str]:
    found, receipt = space.distances(block), dict[str, str]()
    for chunk in row_blocks(len(found), rows):
        receipt |= writer.put(block.start + chunk.start, found[chunk])
    return receipt


def with_distances(space: Space, stored: Artifact | None) -> Space:
    return replace(space, stored=stored.array("distances")) if stored else space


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


def profile_ref(space: str, graph: Artifact) -> str:
    return make_ref("profiles", [space, graph.content, profile.VERSION])


def build_profile(draft: Draft, space: Space, graph: Artifact, executor: Executor) -> dict:
    arrays, attrs = profile.profile_space(space, read_graph(graph, profile.K), executor)
    for name, values in arrays.items():
        draft.write(name, values)
    return attrs


def assessment_ref(space: str, embedding: Artifact, sampling: Sampling) -> str:
    """By the coordinates themselves, so a map that was rebuilt otherwise never gets older scores."""
    coordinates = {path: sum for path, sum in embedding.listing.items() if path.startswith("coordinates/")}
    return make_ref("assessments", [space, json_checksum(coordinates), asdict(sampling), assessment.VERSION])


def obtain_assessments(
    store: Store, space: Space, wanted: Mapping[str, Artifact], sampling: Sampling, executor: DaskExecutor
) -> list[str]:
    """Score, in one pass, each embedding whose assessment is missing. Gives the keys that were built."""
    with ExitStack() as stack:
        # In one order for all runs, so that none waits for another that waits for it.
        held = [stack.enter_context(store.writing(ref)) for ref in sorted(wanted) if not store.find(ref)]
        drafts = [draft for draft in held if isinstance(draft, Draft)]
        refs = [draft.ref for draft in drafts]
        if drafts:
            parts = Parts(store.files, f"{refs[0]}/{json_checksum(refs)}")
            maps = [wanted[ref].read("coordinates") for ref in refs]
            for draft, one in zip(
                drafts, assess_maps(space, maps, executor.keeping(parts), sampling), strict=True
            ):
                for name in ("q_nx", "r_nx", "b_nx", "item_auc", "queries"):
                    draft.write(name, getattr(one, name), ("k" if name.endswith("nx") else "query",))
                for name, values in one.details.items():
                    draft.write(name, values)
                draft.complete({"scores": one.scores, "intervals": one.intervals, **one.facts})
    return refs
