"""The distances of all pairs, as an artifact."""

from dataclasses import replace

import numpy as np

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.stage import Cost, Stage, Step
from nearfar.storage.core import chunks
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import ArrayWriter, Draft
from nearfar.storage.core.store import make_ref

DISTANCES_VERSION = 1


def distances_ref(space: str) -> str:
    return make_ref("distances", [space, DISTANCES_VERSION])


def build_distances(draft: Draft, space: Space, executor: DaskExecutor) -> dict:
    # The chunks' size depends on the data alone, so an interrupted run's chunks suit any other.
    rows = min(chunks.rows_per_chunk((space.items, space.items), np.float64) * 2, 128)
    writer = draft.declare("distances", (space.items, space.items), np.float64, rows, ("item", "other"))
    blocks = row_blocks(space.items, max(space.blocks(executor.block_bytes)[0].stop // rows, 1) * rows)
    for receipt in executor.map(_store_distances, blocks, space, writer, rows, resume="distances"):
        draft.add(receipt)
    return {"metric": space.metric}


def _store_distances(block: slice, space: Space, writer: ArrayWriter, rows: int) -> dict[str, str]:
    found, receipt = space.distances(block), dict[str, str]()
    for chunk in row_blocks(len(found), rows):
        receipt |= writer.put(block.start + chunk.start, found[chunk])
    return receipt


def with_distances(space: Space, stored: Artifact | None) -> Space:
    return replace(space, stored=stored.array("distances")) if stored else space


def _cost(plan: Plan, step: Step) -> Cost:
    pairs = plan.space.items**2
    return Cost("all pairs", disk=8 * pairs, seconds=pairs * (2e-8 + plan.pair_seconds))


STAGE = Stage(
    "distances",
    steps=lambda plan: [Step("distances")] if plan.stores_distances else [],
    key=lambda inputs: distances_ref(inputs.stored.ref),
    cost=_cost,
    build=lambda draft, inputs, executor: build_distances(draft, inputs.space, executor),
    record=lambda artifact, source: setattr(source, "distances", artifact.ref),
)
