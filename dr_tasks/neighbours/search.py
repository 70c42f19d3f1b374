"""Which search finds a space's neighbour graph, and the graph in shards or in memory."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.neighbours import approximate, regions
from nearfar.dr_tasks.neighbours.approximate import Approximation, Layout
from nearfar.dr_tasks.neighbours.graph import (
    EXACT_UP_TO,
    SHARD_EDGES,
    Graph,
    Keep,
    exact_lists,
    power_of_two,
)
from nearfar.dr_tasks.neighbours.recall import TARGET
from nearfar.dr_tasks.neighbours.shuffle import Arrays
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput
from nearfar.notes import Note

EXACT_VERSION, APPROXIMATE_VERSION = 1, 2
SEARCHES = ("auto", "exact", "cells", "pynndescent")
PRODUCT_METRICS = ("euclidean", "cosine", "correlation")
# An exact search of so many items takes about as long as pynndescent takes to compile and run.
SPARSE_EXACT_UP_TO = 100_000
DENSIFIED_UP_TO = 1024  # features of sparse rows that are searched as dense ones


def search_for(space: Space, search: str = "auto") -> str:
    """The search that runs: `exact`, `cells` or `pynndescent`."""
    if search == "exact" or (search == "auto" and space.items <= EXACT_UP_TO):
        return "exact"
    if not space.has_coordinates:
        if search == "auto":
            return "exact"
        raise BadInput(f"The search {search} needs coordinates, and these items have only distances.")
    by_products = space.metric in PRODUCT_METRICS
    centres_sparse = space.is_sparse and space.metric == "correlation"
    if search == "cells" and not by_products:
        raise BadInput(f"The search cells cannot use the metric {space.metric}. Choose pynndescent or exact.")
    if search == "pynndescent" and centres_sparse:
        raise BadInput("The search pynndescent cannot correlate sparse rows. Choose cells or exact.")
    if search != "auto":
        return search
    if by_products and (not space.is_sparse or space.rows.shape[1] <= DENSIFIED_UP_TO):
        return "cells"
    if space.is_sparse and space.items <= SPARSE_EXACT_UP_TO:
        return "exact"
    return "cells" if centres_sparse else "pynndescent"


def is_exact(space: Space, search: str = "auto") -> bool:
    return search_for(space, search) == "exact"


def graph_identity(space: Space, k: int, search: str = "auto") -> dict[str, Any]:
    chosen = search_for(space, search)
    return {
        "k": k,
        "version": EXACT_VERSION if chosen == "exact" else APPROXIMATE_VERSION,
        "pynndescent": version("pynndescent") if chosen == "pynndescent" else None,
    }


def task_memory(space: Space, k: int, search: str = "auto") -> int:
    """Of a region's task: its residents, and a batch of visitors, twice while that is joined."""
    if (chosen := search_for(space, search)) == "exact":
        return 0
    layout = Layout.of(space, k, chosen == "pynndescent")
    region = max(approximate.REGION_BYTES, 4 * layout.cell_items * layout.row_bytes)
    residents = min(region, space.items * (layout.row_bytes + 1024))
    batch = min(2 * regions.BATCH_BYTES + approximate.SHARD_BYTES, space.items * (layout.row_bytes + 64 * k))
    if chosen == "pynndescent":  # with its own code, and rows as float32
        return 150 * 2**20 + 3 * residents + 2 * batch
    return residents + batch


@dataclass(frozen=True)
class Sharded:
    """A search whose tasks each hand one shard of the graph to a function, which may store it."""

    space: Space
    k: int
    search: str
    layout: Layout

    @classmethod
    def of(cls, space: Space, k: int, search: str = "auto") -> "Sharded":
        if (chosen := search_for(space, search)) != "exact":
            return cls(space, k, chosen, Layout.of(space, k, chosen == "pynndescent"))
        most = 2**16 if space.metric == "neighbours" else 4096
        rows = min(max(space.items // 16, 256), most, SHARD_EDGES // k)
        return cls(space, k, chosen, Layout(power_of_two(rows), 0))

    def run(self, executor: Executor, keep: Keep) -> tuple[list[Arrays], dict[int, float] | None]:
        """What `keep` gave for each shard, and the recall by width unless the search is exact."""
        space, k = self.space, self.k
        if self.search != "exact":
            executor = executor.for_blocks_of(task_memory(space, k, self.search))
            return Approximation(space, k, self.search == "pynndescent", self.layout, executor).run(keep)
        shards = row_blocks(space.items, self.layout.shard_rows)
        shared = space, k, executor.block_bytes, keep
        return list(executor.map(_exact_shard, shards, *shared, resume=f"exact {space.items} by {k}")), None

    def in_memory(self, executor: Executor) -> Graph:
        shards, recall = self.run(executor, _returned)
        indices, distances = (
            np.concatenate([one[name] for one in shards]) for name in ("indices", "distances")
        )
        return Graph(indices, distances, recall)


def neighbour_graph(space: Space, k: int, executor: Executor, search: str = "auto") -> Graph:
    return Sharded.of(space, k, search).in_memory(executor)


def recall_warnings(recall: dict[int, float] | None) -> list[Note]:
    k, least = min((recall or {0: 1.0}).items(), key=lambda pair: pair[1])
    if least >= TARGET:
        return []
    sentence = (
        f"The neighbour graph holds about {least:.1%} of each item's {k} true neighbours, short of the "
        f"target of {TARGET:.0%}, though the search was widened. --search exact finds them all."
    )
    return [Note("low-recall", sentence, k=k, recall=least, target=TARGET)]


def _exact_shard(shard: slice, space: Space, k: int, block_bytes: int, keep: Keep) -> Arrays:
    return keep(shard.start, *exact_lists(np.arange(shard.start, shard.stop), space, k, block_bytes))


def _returned(_: int, indices: np.ndarray, distances: np.ndarray) -> Arrays:
    return {"indices": indices, "distances": distances}
