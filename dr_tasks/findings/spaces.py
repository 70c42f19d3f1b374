"""Several spaces of the same items: how well each predicts the labels, and how far their neighbours agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.quality.intervals import Interval, interval
from nearfar.dr_tasks.quality.labels import VOTERS


@dataclass(frozen=True)
class View:
    graph: Graph
    kept: np.ndarray  # the item of the bank that each row of the space is, in order


@dataclass(frozen=True)
class Compared:
    items: int
    agreement: np.ndarray  # (spaces, spaces)
    accuracy: list[float] | None
    intervals: list[Interval] | None
    behind: list[Interval] | None  # the best accuracy less each one


def compare_spaces(views: Sequence[View], codes: np.ndarray | None, executor: Executor) -> Compared:
    """Over the items that all spaces hold. `codes` number the labels of the bank's items, or are -1.

    The intervals treat the items as a sample of those that the source could give.
    """
    shared = views[0].kept
    for view in views[1:]:
        shared = np.intersect1d(shared, view.kept)
    blocks = [shared[block] for block in row_blocks(len(shared), 2**13)]
    common, rights = zip(*executor.map(_compare, blocks, views, codes), strict=True)
    agreement = np.sum(common, axis=0) / len(shared)
    if codes is None or (codes[shared] >= 0).sum() < 2:
        return Compared(len(shared), agreement, None, None, None)
    right = np.concatenate(rights, axis=1)[:, codes[shared] >= 0].astype(np.int8)
    accuracy = right.mean(axis=1)
    gaps = right[accuracy.argmax()] - right
    return Compared(
        len(shared),
        agreement,
        accuracy.tolist(),
        [interval(float(own.mean()), own, limits=(0, 1)) for own in right],
        [interval(float(own.mean()), own, limits=(-1, 1)) for own in gaps],
    )


def _compare(
    items: np.ndarray, views: Sequence[View], codes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each two spaces, the items' summed shares of common neighbours; and which votes are right."""
    k = min(VOTERS, *(view.graph.k for view in views))
    lists = [view.kept[view.graph.read(np.searchsorted(view.kept, items))[0][:, :k]] for view in views]
    common = np.array([[(a[:, :, None] == b[:, None, :]).sum() / k for b in lists] for a in lists])
    if codes is None:
        return common, np.empty(0)
    return common, np.stack([_winner(codes[neighbours]) == codes[items] for neighbours in lists])


def _winner(votes: np.ndarray) -> np.ndarray:
    """A tie goes to the nearer neighbour, as in the maps' label accuracy. Unlabelled ones abstain."""
    support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2) * (votes >= 0)
    return votes[np.arange(len(votes)), support.argmax(axis=1)]
