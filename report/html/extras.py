"""What other parts of a report add to its maps: colourings, marks, and the items that their cards show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearfar.report.html.columns import Colouring
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result

QUALITY = "Quality (own R_NX area)"


@dataclass(frozen=True)
class Mark:
    """A ring round one item, or a dashed line between two. Items are rows of the space."""

    layer: str  # the name of the switch that shows it
    items: tuple[int, ...]
    text: str = ""
    result: str | None = None  # the embedding on which alone it is drawn


@dataclass(frozen=True)
class Extras:
    colourings: Sequence[Colouring] = ()
    of_maps: Mapping[str, Sequence[Colouring]] = field(default_factory=dict)  # by embedding
    marks: Sequence[Mark] = ()
    pinned: Sequence[int] = ()  # rows that a page must hold, even if it shows a sample
    key: Any = None  # JSON that changes whenever the rest does

    def marks_on(self, result: Result) -> list[Mark]:
        return [mark for mark in self.marks if mark.result in (None, result.embedding)]

    def colourings_of(self, result: Result, assessment: Artifact, items: int) -> list[Colouring]:
        """Those that differ from map to map."""
        return [quality(assessment, items), *self.of_maps.get(str(result.embedding), ())]


def quality(assessment: Artifact, items: int) -> Colouring:
    """Each item's own R_NX area; NaN for one that was not scored."""
    values = np.full(items, np.nan, np.float32)
    values[assessment.read("queries")] = assessment.read("item_auc")
    return Colouring(QUALITY, values, span=(0, 1), ends=("0: random neighbours", "1: all kept"))
