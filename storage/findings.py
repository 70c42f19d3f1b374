"""Reading what a run found in its data: suspect items, a map's borders, and the items that are new."""

from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result, SourceRecord
from nearfar.storage.core.store import Store

R = TypeVar("R")


class Flag(IntFlag):
    """Why an item is suspect. Files and frames give the names in lower case."""

    LABEL = 1  # its label is doubtful
    COPY = 2  # it is in a set of near-copies
    COPY_ACROSS_LABELS = 4  # and that set has several labels
    COPY_ACROSS_SPLITS = 8  # and that set is in several splits
    STRANGE = 16  # it is like no other item
    NOVEL = 32  # it is new, and like nothing in the study's previous run


def flag_names(flags: np.ndarray) -> np.ndarray:
    """For each item, the names of its flags with spaces between them; empty text for none."""
    names = [" ".join(str(flag.name).lower() for flag in Flag(bits)) for bits in range(2 ** len(Flag))]
    return np.array(names, dtype=object)[flags]


@dataclass(frozen=True)
class Suspects:
    """Each array has one value for each item of the space."""

    label_doubt: np.ndarray  # 0 to 1; NaN where the label was not judged
    suggested: np.ndarray  # the likelier label of a doubtful item, as a place in `label_names`; else -1
    label_names: np.ndarray
    copy_of: np.ndarray  # the first item of its set of near-copies; -1 for that one, and outside any set
    strangeness: np.ndarray  # 1 for a typical item
    flags: np.ndarray  # bits of `Flag`

    def flagged(self, flag: Flag) -> np.ndarray:
        """The items with this flag, the most suspect first."""
        items = np.flatnonzero(self.flags & flag)
        weight = self.label_doubt if flag == Flag.LABEL else self.strangeness
        return items[np.argsort(-weight[items], kind="stable")]

    @cached_property
    def copy_sets(self) -> list[np.ndarray]:
        """Every member of each set. Sets across splits come first, then those across labels."""
        members = np.flatnonzero(self.flags & Flag.COPY)
        firsts = np.where(self.copy_of[members] < 0, members, self.copy_of[members])
        across = self.flags[firsts] & (Flag.COPY_ACROSS_LABELS | Flag.COPY_ACROSS_SPLITS)
        order = np.lexsort((firsts, -np.bincount(firsts)[firsts], -across.astype(int)))
        members, starts = members[order], np.flatnonzero(np.diff(firsts[order], prepend=-1)).tolist()
        return [members[start:stop] for start, stop in pairwise([*starts, len(members)])]

    def with_change(self, change: "Change | None") -> "Suspects":
        flags = self.flags.copy()
        if change:
            flags[change.new[change.novel]] |= np.uint8(Flag.NOVEL)
        return replace(self, flags=flags)

    def counts(self) -> dict[str, int]:
        """As a run's record gives them."""
        firsts = self.flags[(self.flags & Flag.COPY > 0) & (self.copy_of < 0)]
        return {
            "labels": int(np.count_nonzero(self.flags & Flag.LABEL)),
            "copies": int(np.count_nonzero(self.flags & Flag.COPY)),
            "copy_sets": len(firsts),
            "sets_across_labels": int(np.count_nonzero(firsts & Flag.COPY_ACROSS_LABELS)),
            "sets_across_splits": int(np.count_nonzero(firsts & Flag.COPY_ACROSS_SPLITS)),
            "strange": int(np.count_nonzero(self.flags & Flag.STRANGE)),
        }

    def suggested_labels(self, items: slice | np.ndarray) -> np.ndarray:
        """Text, or None."""
        return np.array([*self.label_names.tolist(), None], dtype=object)[self.suggested[items]]


@dataclass(frozen=True)
class Borders:
    """The groups that a map shows, and what the data says of the gaps between them."""

    group: np.ndarray  # (items): the group of each item on the map
    region: np.ndarray  # (groups): groups that the data does not keep apart share a region
    pairs: np.ndarray  # (borders, 2): two groups that face each other
    z: np.ndarray  # (borders): the evidence for a gap in the data
    real: np.ndarray  # (borders)
    ends: np.ndarray  # (borders, 2): the item of each group that is nearest to the other on the map
    overlaps: np.ndarray  # (overlaps, 2): a typical item of each of two groups of the data that the map mixes
    overlap_sizes: np.ndarray  # (overlaps, 2): the items in each of those groups
    overlap_shares: np.ndarray  # (overlaps): the share of the smaller group that lies among the other


@dataclass(frozen=True)
class Change:
    """The items that a source gained since its study's previous run."""

    new: np.ndarray  # their places in the space, in order
    novel: np.ndarray  # for each of them, whether it is like nothing earlier


def read_record(kind: type[R], stored: Artifact) -> R:
    return kind(**{name: stored.read(name) for name in kind.__dataclass_fields__})  # type: ignore[attr-defined]


def suspects_of(store: Store, source: SourceRecord) -> Suspects | None:
    """None if the run did not look for them. The flags include those of the source's change."""
    if source.findings is None:
        return None
    return read_record(Suspects, store.get(source.findings)).with_change(change_of(store, source))


def borders_of(store: Store, result: Result) -> Borders | None:
    return read_record(Borders, store.get(result.borders)) if result.borders else None


def change_of(store: Store, source: SourceRecord) -> Change | None:
    return read_record(Change, store.get(source.change)) if source.change else None
