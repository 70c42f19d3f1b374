"""A fit's edges, shuffled once from the graph's order into patches of the map, from which tiles are made.

Items are numbered patch by patch, so a patch is a run of numbers, and neighbours lie near in memory.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, Shelf, row_blocks
from nearfar.dr_tasks.neighbours.shuffle import required
from nearfar.dr_tasks.numerics.vector_math import f32

SHUFFLED_EDGES = 2**22  # in one task

# For some rows of the bank: the other ends of their edges, (rows, width), and the edges' weights.
Outgoing = Callable[[slice], tuple[np.ndarray, np.ndarray]]
# From the weights of the edges that leave some items, and of those that reach them, to symmetric ones.
Join = Callable[[sparse.csr_array, sparse.csr_array], sparse.csr_array]


@dataclass(frozen=True)
class TileEdges:
    """Of some items, as CSR."""

    starts: np.ndarray
    others: np.ndarray  # uint32
    weights: np.ndarray  # float32


@dataclass(frozen=True)
class EdgeRule:
    outgoing: Outgoing
    width: int
    join: Join | None  # without it, each item keeps its own edges in their order, and no weights


def shuffle_edges(
    rule: EdgeRule, order: np.ndarray, bounds: np.ndarray, shelf: Shelf, executor: Executor
) -> None:
    """Item `order[i]` gets the number i. Patch p holds the numbers from `bounds[p]` to the next bound."""
    numbers, size = np.empty(len(order), np.int32), max(SHUFFLED_EDGES // rule.width, 1)
    numbers[order] = np.arange(len(order), dtype=np.int32)
    shards, patches = row_blocks(len(order), size), len(bounds) - 1
    buckets = row_blocks(patches, -(-patches // len(shards)))
    cuts = bounds[[*(bucket.start for bucket in buckets), patches]]
    list(executor.map(_send, shards, rule, numbers, cuts, shelf))
    list(executor.map(_collect, list(enumerate(buckets)), shards, rule.join, bounds, shelf))
    list(executor.map(_drop_sent, range(len(buckets)), shards, shelf))


def _send(rows: slice, rule: EdgeRule, numbers: np.ndarray, cuts: np.ndarray, shelf: Shelf) -> None:
    others, weights = rule.outgoing(rows)
    own, others = numbers[rows], numbers[others]
    incoming = _by_bucket(others.ravel(), cuts) if rule.join else []
    for bucket, chosen in enumerate(_by_bucket(own, cuts)):
        piece = {"own": own[chosen], "others": others[chosen]}
        if rule.join:
            edges = incoming[bucket]
            piece |= {
                "weights": weights[chosen],
                "reached": others.ravel()[edges],
                "from": own[edges // others.shape[1]],
                "incoming": weights.ravel()[edges],
            }
        shelf.put(f"sent-{bucket}-{rows.start}", piece)


def _by_bucket(numbers: np.ndarray, cuts: np.ndarray) -> list[np.ndarray]:
    buckets = (np.searchsorted(cuts, numbers, "right") - 1).astype(np.uint16)
    sizes = np.bincount(buckets, minlength=len(cuts) - 1)
    return np.split(np.argsort(buckets, kind="stable"), sizes.cumsum()[:-1])


def _collect(
    task: tuple[int, slice], shards: list[slice], join: Join | None, bounds: np.ndarray, shelf: Shelf
) -> None:
    bucket, patches = task
    pieces = [required(shelf, f"sent-{bucket}-{rows.start}") for rows in shards]
    sent = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    first, by_number = bounds[patches.start], np.argsort(sent["own"])
    (count, width), others = sent["others"].shape, sent["others"][by_number].ravel()
    starts, weights = np.arange(count + 1) * width, np.empty(0, f32)
    if join:
        shape = (count, bounds[-1])
        outgoing = sparse.csr_array((sent["weights"][by_number].ravel(), others, starts), shape)
        outgoing.sort_indices()
        both = join(
            outgoing, sparse.csr_array((sent["incoming"], (sent["reached"] - first, sent["from"])), shape)
        )
        starts, others, weights = both.indptr, both.indices, both.data
    for patch in range(patches.start, patches.stop):
        own = starts[bounds[patch] - first : bounds[patch + 1] - first + 1]
        run = slice(own[0], own[-1])
        kept = {"counts": np.diff(own), "others": others[run].astype(np.uint32), "weights": weights[run]}
        shelf.put(f"patch-{patch}", kept)


def _drop_sent(bucket: int, shards: list[slice], shelf: Shelf) -> None:
    """Apart from `_collect`, which may run twice."""
    for rows in shards:
        shelf.drop(f"sent-{bucket}-{rows.start}")


def read_edges(patches: np.ndarray, shelf: Shelf) -> TileEdges:
    found = [required(shelf, f"patch-{patch}") for patch in patches]
    counts, others, weights = (
        np.concatenate([patch[name] for patch in found]) for name in ("counts", "others", "weights")
    )
    return TileEdges(np.r_[0, counts.cumsum()], others, weights)
