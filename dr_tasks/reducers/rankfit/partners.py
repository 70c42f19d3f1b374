"""What rankfit knows of the data: for each item, some others and their ranks.

The graph gives the first ranks. For the later ones the items are dealt at random into g groups, and
each item ranks one group: the m-th nearest there has a rank near g m among all. So every item is
sampled equally often, which one set of landmarks would not give.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph, exact_graph
from nearfar.dr_tasks.numerics.ordering import index_bits, pack, sort_keys
from nearfar.dr_tasks.spaces.space import Space

NEIGHBOURS = 96
PER_OCTAVE = 16  # partners for each doubling of the rank, past the neighbours
GROUPS = 8  # or as near to it as the bounds on a group's items allow:
LEAST_GROUP, LARGEST_GROUP = 4096, 32768
TASK_ITEMS = 2048


@dataclass(frozen=True)
class Partners:
    """A column has the same rank in every row."""

    indices: np.ndarray  # uint32, (items, columns)
    ranks: np.ndarray  # float32, (columns,)
    counts: np.ndarray  # float32, (columns,): how many items a column stands for
    originals: np.ndarray  # for each item, the first one at distance 0, which may be itself


class Draw(NamedTuple):
    """The columns that one step uses."""

    columns: np.ndarray  # uint32
    ranks: np.ndarray  # float32
    weights: np.ndarray  # float32


def draw_columns(
    ranks: np.ndarray, per_octave: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One column from each of so many strata to a doubling of the rank, and the strata's sizes."""
    strata = np.floor(per_octave * np.log2(ranks) + rng.random())
    _, firsts, sizes = np.unique(strata, return_index=True, return_counts=True)
    return firsts + rng.integers(sizes), sizes


def all_partners(space: Space, executor: Executor) -> Partners:
    graph = exact_graph(space, space.items - 1, executor)
    ranks = np.arange(1, space.items, dtype=np.float32)
    return Partners(graph.indices.view(np.uint32), ranks, np.ones_like(ranks), originals_in(graph))


def originals_in(graph: Graph, rows: slice = slice(None)) -> np.ndarray:
    own = np.arange(*rows.indices(graph.indices.shape[0]))
    return np.where(graph.distances[rows][:, 0] == 0, np.minimum(graph.indices[rows][:, 0], own), own)


def groups_for(items: int) -> int:
    return max(1, min(GROUPS, items // LEAST_GROUP), items // LARGEST_GROUP)


def far_places(items: int, groups: float, near: int = NEIGHBOURS) -> np.ndarray:
    """Which of a group's items become partners, counted from 0 for the nearest."""
    first, last = max(near / groups, 0.5), int(items / groups) - 1
    if last <= first:
        return np.empty(0, int)
    edges = np.geomspace(first, last, 1 + int(np.ceil(PER_OCTAVE * np.log2(last / first))))
    return np.unique(((edges[:-1] + edges[1:]) / 2).astype(int))


def sampled_partners(space: Space, graph: Graph, rng: np.random.Generator, executor: Executor) -> Partners:
    items, near = graph.indices.shape
    groups = groups_for(items)
    places = far_places(items, groups)
    indices = np.empty((items, near + len(places)), np.uint32)
    indices[:, :near] = graph.indices
    # Who ranks a group is drawn apart from who is in it, or the groups would part in the map.
    rankers, members = (np.array_split(rng.permutation(items), groups) for _ in range(2))
    tasks = [
        (rows[block], group)
        for rows, group in zip(map(np.sort, rankers), map(np.sort, members), strict=True)
        for block in row_blocks(len(rows), max(TASK_ITEMS, items // (4 * groups)))
        if len(places)
    ]
    found = executor.map(at_places, tasks, space, places, executor.block_bytes // 2)
    for (rows, _), far in zip(tasks, found, strict=True):
        indices[rows, near:] = far
    return Partners(indices, *ranks_and_counts(near, groups * (places + 1), items), originals_in(graph))


def ranks_and_counts(near: int, far_ranks: np.ndarray, items: int) -> tuple[np.ndarray, np.ndarray]:
    ranks = np.r_[1 : near + 1, far_ranks]
    borders = np.r_[0.5, (ranks[:-1] + ranks[1:]) / 2, items - 0.5]
    return ranks.astype(np.float32), np.diff(borders).astype(np.float32)


def at_places(
    task: tuple[np.ndarray, np.ndarray],
    space: Space,
    places: np.ndarray,
    budget: int,
    part: Space | None = None,
) -> np.ndarray:
    """For each of the rows, the items at these places in its order of the group. `part` is that group's
    own space, where the caller has it."""
    rows, group = task
    sampled = space.has_coordinates and space.stored is None
    part = (part or space.subset(group)) if sampled else space
    bits, keys = index_bits(len(group)), np.empty(len(group), np.uint64)
    found = np.empty((len(rows), len(places)), np.uint64)
    for block in part.blocks(budget, len(rows)):
        items = rows[block]
        distances = (
            part.distances_from(space.rows[items]) if sampled else space.distances(items).take(group, 1)
        )
        # An item that is in the group itself sorts first, and is passed over.
        own = np.where(np.isin(items, group), np.searchsorted(group, items), -1).tolist()
        for at, row in enumerate(distances):
            pack(row, own[at], bits, keys)
            sort_keys(keys, bits)
            found[block.start + at] = keys[places + (own[at] >= 0)]
    return group[found & np.uint64((1 << bits) - 1)]
