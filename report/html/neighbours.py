"""An item's nearest neighbours in the data beside those in a map, with ties taken into account."""

from dataclasses import dataclass

import numpy as np

from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.store import Store

NEIGHBOURS = 10
LOOKED_AT = 15  # true neighbours, among which ties with the last one are sought
ROUNDING = 1e-7  # of a distance


@dataclass(frozen=True)
class Neighbours:
    """Each array has a row for each of some items."""

    real: np.ndarray  # in the data; the item itself stands in for one that no path reaches
    given: np.ndarray  # in the map
    tied: np.ndarray  # for each given one: it is not among the real, but is as near as the last of them
    unsure: np.ndarray  # the tie runs past all stored distances, so other given ones may be in it

    @property
    def kept(self) -> np.ndarray:
        """For each given one, whether it is a true neighbour."""
        return self.tied | (self.given[:, :, None] == self.real[:, None, :]).any(axis=2)


def scored(assessment: Artifact, name: str, rows: np.ndarray) -> np.ndarray:
    """An assessment's array, for rows that are among its queries."""
    return assessment.array(name)[np.searchsorted(assessment.read("queries"), rows)]


def neighbours_of(
    store: Store,
    source: SourceRecord,
    assessment: Artifact,
    rows: np.ndarray,
    given: np.ndarray | None = None,
) -> Neighbours:
    """From the assessment, for rows that it scored. For others, give the map's neighbours: the true ones
    then come from the graph."""
    if given is None and "neighbour_distances" in assessment:
        names = ("data_neighbours", "data_neighbour_distances", "neighbours", "neighbour_distances")
        real, gaps, given, given_gaps = (scored(assessment, name, rows) for name in names)
    else:
        graph = store.get(str(source.graph))
        gaps = graph.array("distances")[rows][:, :LOOKED_AT]
        if given is None:
            real, given = (scored(assessment, name, rows) for name in ("data_neighbours", "neighbours"))
        else:
            real = graph.array("indices")[rows]
        real, gaps = real[:, : gaps.shape[1]], gaps[:, : real.shape[1]]
        given_gaps = None
    return _compared(rows, real, gaps, given, given_gaps, store.get(source.space).attrs.get("unreachable"))


def _compared(
    rows: np.ndarray,
    real: np.ndarray,
    gaps: np.ndarray,
    given: np.ndarray,
    given_gaps: np.ndarray | None,
    unreachable: float | None,
) -> Neighbours:
    """`gaps` are the data's distances to the real ones, and `given_gaps` to the given ones, if known."""
    k = min(NEIGHBOURS, real.shape[1], given.shape[1])
    given, reached = given[:, :k], gaps[:, :k] < (unreachable or np.inf) * (1 - ROUNDING)
    last = np.where(reached, gaps[:, :k], -1).max(axis=1, keepdims=True) * (1 + ROUNDING)
    same = given[:, :, None] == real[:, None, :]
    if given_gaps is None:
        as_near, unsure = (same & (gaps <= last)[:, None, :]).any(axis=2), gaps[:, -1] <= last[:, 0]
    else:
        as_near, unsure = given_gaps[:, :k] <= last, np.zeros(len(rows), bool)
    tied = as_near & ~same[:, :, :k].any(axis=2)
    return Neighbours(np.where(reached, real[:, :k], rows[:, None]), given, tied, unsure)
