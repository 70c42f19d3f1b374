"""The neighbour graph of a space: exact where that is cheap, else by NN-descent in overlapping cells.

The cells' lists are merged, then refined over the cells' borders: an item is offered those of its
neighbours' neighbours with which it shared no cell. No block holds more than one cell's rows.
"""

import threading
import warnings
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import numba
import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph, exact_graph
from nearfar.dr_tasks.neighbours.partition import Frame, partition
from nearfar.dr_tasks.spaces.space import Space

VERSION = 1
EXACT_UP_TO = 30_000  # items; pynndescent takes longer than that search just to compile
CELL_ITEMS, CELL_BYTES = 30_000, 100 * 2**20
FOLLOWED = 12  # neighbours, and neighbours of each, in the refinement
RECALL_SAMPLE = 1000

Offers = dict[str, np.ndarray]
_one_at_a_time = threading.Lock()


def is_exact(space: Space) -> bool:
    return space.items <= EXACT_UP_TO or not space.has_coordinates or space.is_sparse


def graph_identity(space: Space, k: int) -> dict[str, Any]:
    return {"k": k, "version": VERSION, "pynndescent": None if is_exact(space) else version("pynndescent")}


def task_memory(space: Space, k: int) -> int:
    """Of one cell: pynndescent's own code, the rows, and the candidate lists."""
    return 0 if is_exact(space) else 150 * 2**20 + CELL_BYTES + 30 * k * CELL_ITEMS


def neighbour_graph(space: Space, k: int, executor: Executor) -> Graph:
    return exact_graph(space, k, executor) if is_exact(space) else approximate_graph(space, k, executor)


def approximate_graph(space: Space, k: int, executor: Executor, cell_items: int = CELL_ITEMS) -> Graph:
    frame = Frame.of(space)
    cells = partition(frame, max(min(cell_items, CELL_BYTES // (4 * space.rows.shape[1])), 8 * k), executor)
    indices, lengths = np.full((space.items, k), -1, np.int32), np.full((space.items, k), np.inf, np.float32)
    for found in executor.map(_descend, cells.cells, frame, k, resume="descent"):
        _merge(found["items"], found["indices"], found["lengths"], indices, lengths)
    homes = [cell[cells.membership[cell, 0] == at] for at, cell in enumerate(cells.cells)]
    closest = np.ascontiguousarray(indices[:, :FOLLOWED])
    for found in executor.map(_over_borders, homes, frame, closest, cells.membership, resume="borders"):
        _offer(found["items"], found["others"], found["lengths"], indices, lengths)

    distances = frame.distances(lengths)
    if len(short := np.flatnonzero(indices[:, -1] < 0)):  # from cells with too few items
        repaired = exact_graph(space, k, executor, short)
        indices[short], distances[short] = repaired.indices, repaired.distances
    return Graph(indices, distances, measured_recall(space, Graph(indices, distances), executor))


def measured_recall(space: Space, graph: Graph, executor: Executor) -> dict[int, float]:
    """The share of true neighbours found, for a sample of items. One that ties with the k-th counts."""
    width = graph.indices.shape[1]
    sample = np.sort(
        np.random.default_rng(0).choice(space.items, min(RECALL_SAMPLE, space.items), replace=False)
    )
    true = exact_graph(space, width, executor, sample).distances
    return {
        k: float((graph.distances[sample, :k] <= true[:, k - 1 : k] * (1 + 1e-5)).mean())
        for k in sorted({min(15, width), width})
    }


def _descend(cell: np.ndarray, frame: Frame, k: int) -> Offers:
    from pynndescent import NNDescent

    if len(cell) < 4:
        return {
            "items": cell,
            "indices": np.empty((len(cell), 0), np.int32),
            "lengths": np.empty((len(cell), 0), "f"),
        }
    points = frame.points(cell)
    numba.get_num_threads()  # settles the threading layer; one of them aborts on concurrent calls
    with (
        _one_at_a_time if numba.threading_layer() == "workqueue" else nullcontext(),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Failed to correctly find")  # such gaps are repaired
        indices, lengths = NNDescent(
            points,
            "manhattan" if frame.space.metric == "manhattan" else "euclidean",
            n_neighbors=min(k + 1, len(cell) - 1),
            max_candidates=20,
            delta=0.01,
            random_state=0,
            n_jobs=1,  # another number of threads would give another graph
        ).neighbor_graph
    return {
        "items": cell,
        "indices": np.where(indices < 0, -1, cell[indices]).astype(np.int32),
        "lengths": lengths.astype(np.float32),
    }


def _over_borders(home: np.ndarray, frame: Frame, closest: np.ndarray, membership: np.ndarray) -> Offers:
    places, others = _candidates(home, closest, membership)
    order = np.argsort(others, kind="stable")
    places, others = places[order], others[order]
    needed, slots = np.unique(others, return_inverse=True)
    points, lengths = frame.points(home), np.empty(len(others), np.float32)
    for panel in row_blocks(len(needed), CELL_BYTES // (16 * points.shape[1])):
        pairs = slice(*np.searchsorted(slots, [panel.start, panel.stop]))
        manhattan = frame.space.metric == "manhattan"
        _lengths(
            points,
            places[pairs],
            frame.points(needed[panel]),
            slots[pairs] - panel.start,
            manhattan,
            lengths[pairs],
        )
    return {"items": home[places].astype(np.int32), "others": others, "lengths": lengths}


@numba.njit(nogil=True, cache=True)
def _candidates(
    home: np.ndarray, closest: np.ndarray, membership: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (place in `home`, other item) that no cell has compared."""
    places, others = np.empty((2, len(home) * closest.shape[1] ** 2), np.int32)
    count = 0
    for place, item in enumerate(home):
        first = count
        for neighbour in closest[item]:
            for other in closest[neighbour]:
                met = neighbour < 0 or other < 0
                for cell in membership[item]:
                    for theirs in membership[other]:
                        met |= cell == theirs
                if not met and other not in others[first:count]:
                    places[count], others[count] = place, other
                    count += 1
    return places[:count].copy(), others[:count].copy()


@numba.njit(nogil=True, cache=True, fastmath=True)
def _lengths(
    a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray, manhattan: bool, out: np.ndarray
) -> None:
    for pair in range(len(out)):
        u, v, total = a[i[pair]], b[j[pair]], np.float32(0)
        for c in range(len(u)):
            total += abs(u[c] - v[c]) if manhattan else (u[c] - v[c]) * (u[c] - v[c])
        out[pair] = total if manhattan else np.sqrt(total)


@numba.njit(nogil=True, cache=True)
def _merge(
    items: np.ndarray, others: np.ndarray, found: np.ndarray, indices: np.ndarray, lengths: np.ndarray
) -> None:
    for place, item in enumerate(items):
        for n in range(others.shape[1]):
            if others[place, n] >= 0 and others[place, n] != item:
                _insert(indices[item], lengths[item], others[place, n], found[place, n])


@numba.njit(nogil=True, cache=True)
def _offer(
    items: np.ndarray, others: np.ndarray, found: np.ndarray, indices: np.ndarray, lengths: np.ndarray
) -> None:
    for pair in range(len(items)):
        _insert(indices[items[pair]], lengths[items[pair]], others[pair], found[pair])
        _insert(indices[others[pair]], lengths[others[pair]], items[pair], found[pair])


@numba.njit(nogil=True, cache=True, inline="always")
def _insert(indices: np.ndarray, lengths: np.ndarray, other: int, length: float) -> None:
    """Into one item's sorted list, unless it is there or too far."""
    present = 0
    if length < lengths[-1]:
        for n in range(len(indices)):
            present += indices[n] == other
        if not present:
            at = np.searchsorted(lengths, length, side="right")
            for n in range(len(indices) - 1, at, -1):
                indices[n], lengths[n] = indices[n - 1], lengths[n - 1]
            indices[at], lengths[at] = other, length
