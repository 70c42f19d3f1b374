"""Which items two versions of a source share, and whether those that are new have drifted."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.findings.drift import FEWEST_EARLIER, find_drift
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.errors import BadInput
from nearfar.flows.stages.space import open_space
from nearfar.flows.stored.replay import replay
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.changes import unchanged
from nearfar.storage.core.records import SourceRecord
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.findings import Change

BESIDE = 3  # labels that are named as the novel items' nearest


@dataclass(frozen=True)
class Version:
    """A source as one run read it."""

    bank: Bank
    stored: StoredSpace

    @classmethod
    def of(cls, store: Store, source: SourceRecord) -> "Version":
        return cls(Bank.open(store, source.bank), StoredSpace.open(store, source.space))


@dataclass(frozen=True)
class Matching:
    before: np.ndarray  # for each item of the new bank, its place in the old one, or -1
    moved: np.ndarray  # items of the new bank that were matched by their rows, under another id

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The shared items' places in the old bank and in the new."""
        there = np.flatnonzero(self.before >= 0)
        return self.before[there], there

    def in_spaces(self, old: StoredSpace, new: StoredSpace) -> tuple[np.ndarray, np.ndarray]:
        """Their rows in two spaces, where both kept them."""
        wanted = self.before[new.kept]
        there = np.flatnonzero(np.isin(wanted, old.kept))
        return np.searchsorted(old.kept, wanted[there]), there


def match(old: Bank, new: Bank, executor: Executor) -> Matching:
    """By id; and among the rest by row, since a file that moved to another folder has another id."""
    if old.content == new.content:
        return Matching(np.arange(new.items), np.arange(0))
    before = np.full(new.items, -1)
    _, here, there = np.intersect1d(_id_hashes(old), _id_hashes(new), return_indices=True)
    before[there] = here
    gone, come = np.setdiff1d(np.arange(old.items), here), np.flatnonzero(before < 0)
    before[come] = _same_rows(old, gone, new, come, executor)
    return Matching(before, come[before[come] >= 0])


def _id_hashes(bank: Bank) -> np.ndarray:
    ids = (name for block in bank.blocks() for name in bank.ids_at(block))
    return np.fromiter((xxhash.xxh3_64_intdigest(name.encode()) for name in ids), np.uint64, bank.items)


def _same_rows(old: Bank, here: np.ndarray, new: Bank, there: np.ndarray, executor: Executor) -> np.ndarray:
    """For each item `there`, an equal one `here` that no other has taken, or -1."""
    if not (len(here) and len(there) and _rows_compare(old, new)):
        return np.full(len(there), -1)
    waiting = defaultdict(list)
    for item, value in zip(here[::-1].tolist(), _row_hashes(old, here, executor)[::-1], strict=True):
        waiting[value].append(item)
    return np.array([own.pop() if (own := waiting.get(v)) else -1 for v in _row_hashes(new, there, executor)])


def _rows_compare(old: Bank, new: Bank) -> bool:
    """A row of distances or of word counts changes with the other items, so it says nothing of its own."""
    return (
        old.kind == new.kind
        and new.kind in ("images", "features")
        and old.rows.shape[1:] == new.rows.shape[1:]
    )


def _row_hashes(bank: Bank, items: np.ndarray, executor: Executor) -> list[int]:
    blocks = [items[block] for block in row_blocks(len(items), 2**22 // math.prod(bank.rows.shape[1:]))]
    return [value for part in executor.map(_hashes, blocks, bank.rows) for value in part]


def _hashes(items: np.ndarray, rows: Rows) -> list[int]:
    found = rows[items]
    values = found.toarray() if sparse.issparse(found) else found
    return [xxhash.xxh3_64_intdigest(row.astype(np.float64)) for row in values]


def find_change(
    old: Version, new: Version, store: Store, executor: Executor
) -> tuple[Change, dict[str, Any] | None]:
    """The new items, and their drift: None if there are none, or no way to compare them with earlier ones.

    `store` takes what an encoder makes, if the new items must be taken into the old space.
    """
    matching = match(old.bank, new.bank, executor)
    before, (here, there) = matching.before.copy(), matching.pairs()
    # Where ids are row numbers, other data comes under the same ids. Then only the rows tell what is new.
    if (
        _rows_compare(old.bank, new.bank)
        and len(here)
        and unchanged(old.bank, here, new.bank, there).mean() < 0.5
    ):
        before = _same_rows(
            old.bank, np.arange(old.bank.items), new.bank, np.arange(new.bank.items), executor
        )
    is_new = before[new.stored.kept] < 0
    added, earlier = np.flatnonzero(is_new), np.flatnonzero(~is_new)
    untested = Change(added, np.zeros(len(added), bool)), None
    space, tested, neighbours = open_space(new.stored), added, new
    if not len(added) or space.graph_only:
        return untested
    if len(earlier) < old.stored.items / 2 and (joined := _joined(old, new, store, executor)):
        space, earlier, neighbours = (
            replace(open_space(old.stored), rows=joined),
            np.arange(old.stored.items),
            old,
        )
        tested = old.stored.items + new.stored.kept[added]
    if len(earlier) < FEWEST_EARLIER:
        return untested
    found = find_drift(
        space, earlier, tested, executor, _unseen_labels(old.bank, new.bank, new.stored.kept[added])
    )
    labels = neighbours.bank.labels_at(neighbours.stored.kept_at(found.beside[found.novel][:10_000]))
    names, counts = np.unique([] if labels is None else labels[labels != ""], return_counts=True)
    return Change(added, found.novel), {
        "p": found.p,
        "drifted": found.drifted,
        "novel": float(found.novel.mean()),
        "added": len(added),
        "compared": list(found.pool),
        "examples": new.bank.ids_at(new.stored.kept_at(added[found.novel][:10])).tolist(),
        "beside": {names[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable")[:BESIDE]},
    }


def _unseen_labels(old: Bank, new: Bank, items: np.ndarray) -> np.ndarray | None:
    if not ((before := old.label_codes()) and (after := new.label_codes())):
        return None
    return ~np.isin(after[0].astype(str), before[0].astype(str))[after[1][items]]


def _joined(old: Version, new: Version, store: Store, executor: Executor) -> Rows | None:
    """The old space's rows and then the new bank's, for when most earlier items have left the source."""
    if old.stored.features is None or old.bank.feature_names != new.bank.feature_names:
        return None
    try:
        return _Stacked(old.stored.rows, replay(old.stored, new.bank, store, executor))
    except BadInput:  # the new items are of another kind or size
        return None


@dataclass(frozen=True)
class _Stacked:
    first: Rows
    second: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape[0] + self.second.shape[0], self.first.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.first.dtype, self.second.dtype)

    def __getitem__(self, items: slice | np.ndarray) -> Any:
        """The items must be in order."""
        wanted, split = np.arange(self.shape[0])[items], self.first.shape[0]
        sides = (self.first, wanted[wanted < split]), (self.second, wanted[wanted >= split] - split)
        parts = [rows[own].astype(self.dtype) for rows, own in sides if len(own)]
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def scores_of_new(assessment: Artifact, new: np.ndarray) -> dict[str, float | None]:
    """The mean R_NX area of the new items and of the others, among those that a map's assessment scored."""
    areas, is_new = assessment.read("item_auc"), np.isin(assessment.read("queries"), new)
    sides = {"rnx_auc": areas[is_new], "earlier_rnx_auc": areas[~is_new]}
    return {name: float(own.mean()) if len(own) else None for name, own in sides.items()}
