"""Which items a page holds, when it has no room for all."""

from dataclasses import dataclass

import numpy as np

from nearfar.report.html.neighbours import NEIGHBOURS, scored
from nearfar.storage.core.artifact import Artifact

DRAWN_SHARE = 0.6  # of the room, in a sample; the rest is for neighbours


@dataclass(frozen=True)
class HeldItems:
    held: np.ndarray  # rows of the space, in order
    drawn: np.ndarray  # those that are dots, shuffled, the scored first
    scored: np.ndarray  # those whose neighbours are all held, in order


def choose(items: int, most: int, assessments: list[Artifact], notable: np.ndarray) -> HeldItems:
    """All items if they fit. Else a uniform sample, and the neighbours of as many of it as fit.

    The neighbours are held but not drawn, since they would show as clumps.
    """
    if not assessments:
        return HeldItems(np.unique(notable), notable[:0], notable[:0])
    queries = assessments[0].read("queries")
    for assessment in assessments[1:]:
        queries = np.intersect1d(queries, assessment.read("queries"))
    order = np.random.default_rng(1).permutation(items)
    order = order[np.argsort(~np.isin(order, queries), kind="stable")]
    if items <= most:
        return HeldItems(np.arange(items), order, queries)
    drawn = order[: int(most * DRAWN_SHARE)]
    candidates = drawn[: len(queries)]
    lists = [scored(assessments[0], "data_neighbours", candidates)[:, :NEIGHBOURS]]
    lists += [scored(assessment, "neighbours", candidates)[:, :NEIGHBOURS] for assessment in assessments]
    wanted, certain = np.hstack(lists), np.union1d(drawn, notable)
    extras, first_use = np.unique(wanted, return_index=True)
    costs = np.bincount(first_use[~np.isin(extras, certain)] // wanted.shape[1], minlength=len(wanted))
    fitting = np.cumsum(costs) <= most - len(certain)
    return HeldItems(np.union1d(certain, wanted[fitting]), drawn, np.sort(candidates[fitting]))
