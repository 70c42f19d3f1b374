"""One source's findings in a report: its section, and what it adds to the maps."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from nearfar.report.findings import pictures, sentences
from nearfar.report.html.columns import Colouring
from nearfar.report.html.extras import Extras, Mark
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.findings import (
    Borders,
    Change,
    Flag,
    Suspects,
    borders_of,
    change_of,
    flag_names,
    suspects_of,
)

CARDS, SETS, MEMBERS_PICTURED = 48, 40, 8
NAMED = 5000  # members of sets of copies
PICTURES, MARKS = 6, 200
PICTURES_VERSION = 1


@dataclass(frozen=True)
class ShownItem:
    row: int
    name: str
    remark: str


@dataclass(frozen=True)
class CopySet:
    members: list[ShownItem]
    size: int
    spans: str


@dataclass(frozen=True)
class Findings:
    """The template reads its properties. Items are rows of the space."""

    store: Store
    source: SourceRecord
    maps: list[Result]  # best first

    @cached_property
    def suspects(self) -> Suspects | None:
        return suspects_of(self.store, self.source)

    @cached_property
    def change(self) -> Change | None:
        found = change_of(self.store, self.source)
        return found if found and len(found.new) else None

    @cached_property
    def borders(self) -> list[tuple[Result, Borders]]:
        """Of the maps that show several groups, or mix some."""
        shown = (one for one in self.maps if one.groups.get("visible", 0) > 1 or one.groups.get("overlaps"))
        return [(one, found) for one in shown if (found := borders_of(self.store, one))]

    @property
    def anything(self) -> bool:
        return bool(self.suspects or self.change or self.borders)

    @cached_property
    def labels(self) -> list[ShownItem]:
        if not (found := self.suspects):
            return []
        rows = found.flagged(Flag.LABEL)[:CARDS]
        values = zip(self._labels(rows), found.suggested_labels(rows), found.label_doubt[rows], strict=True)
        return self._entries(
            rows, [f"{given} \u2192 {likelier}? {doubt:.2f}" for given, likelier, doubt in values]
        )

    @cached_property
    def strange(self) -> list[ShownItem]:
        return self._by_strangeness(Flag.STRANGE)

    @cached_property
    def novel(self) -> list[ShownItem]:
        return self._by_strangeness(Flag.NOVEL)

    @cached_property
    def copy_sets(self) -> list[CopySet]:
        if not (found := self.suspects):
            return []
        sets, room = [], NAMED
        for rows in found.copy_sets:
            sets.append((rows[:room], len(rows)))
            if (room := room - len(rows)) < 2:
                break
        named = np.concatenate([np.arange(0), *(rows for rows, _ in sets)])
        entries, spans = iter(self._entries(named, self._labels(named))), flag_names(found.flags)
        return [
            CopySet([next(entries) for _ in rows], size, sentences.spans(spans[rows[0]].split()))
            for rows, size in sets
        ]

    @property
    def pictured_sets(self) -> list[CopySet]:
        return [CopySet(one.members[:MEMBERS_PICTURED], one.size, one.spans) for one in self.copy_sets[:SETS]]

    @cached_property
    def gap_pictures(self) -> list[tuple[Result, pictures.Marked]]:
        faulty = [(one, found) for one, found in self.borders if not found.real.all() or len(found.overlaps)]
        return [
            (one, self._marked(one, one.borders, pictures.with_gaps, found))
            for one, found in faulty[:PICTURES]
        ]

    @cached_property
    def change_pictures(self) -> list[tuple[Result, pictures.Marked]]:
        if not (change := self.change):
            return []
        return [
            (one, self._marked(one, self.source.change, pictures.with_change, change))
            for one in self.maps[:PICTURES]
        ]

    def extras(self) -> Extras:
        entries = [*self.labels, *self.strange, *self.novel]
        entries += [member for one in self.pictured_sets for member in one.members]
        return Extras(
            colourings=self._colourings(),
            of_maps={str(one.embedding): _groups(found) for one, found in self.borders},
            marks=[mark for one, found in self.borders for mark in _marks(one, found)] + self._novel_marks(),
            pinned=[entry.row for entry in entries],
            key=[
                self.source.findings,
                self.source.change,
                sorted(str(one.borders) for one, _ in self.borders),
            ],
        )

    def _colourings(self) -> list[Colouring]:
        found = []
        if suspects := self.suspects:
            if len(suspects.label_names):
                found.append(Colouring("Label doubt", suspects.label_doubt, span=(0, 1)))
            found.append(Colouring("Strangeness", suspects.strangeness))
            if suspects.flags.any():
                flags, codes = np.unique(suspects.flags, return_inverse=True)
                found.append(Colouring("Flags", codes, [name or "none" for name in flag_names(flags)]))
        if change := self.change:
            ages = np.zeros(self.source.items, np.int8)
            ages[change.new] = 1 + change.novel
            found.append(Colouring("New", ages, ["earlier", "new", "new, like nothing earlier"]))
        return found

    def _novel_marks(self) -> list[Mark]:
        return [Mark("Like nothing earlier", (entry.row,)) for entry in self.novel]

    def _by_strangeness(self, flag: Flag) -> list[ShownItem]:
        if not (found := self.suspects):
            return []
        rows = found.flagged(flag)[:CARDS]
        values = zip(self._labels(rows), found.strangeness[rows], strict=True)
        return self._entries(
            rows, [f"{label}, {value:.1f}" if label else f"{value:.1f}" for label, value in values]
        )

    @cached_property
    def _bank(self) -> Bank:
        return Bank.open(self.store, self.source.bank)

    @cached_property
    def _space(self) -> StoredSpace:
        return StoredSpace.open(self.store, self.source.space)

    def _labels(self, rows: np.ndarray) -> list[str]:
        found = self._bank.labels_at(self._space.kept_at(rows))
        return [""] * len(rows) if found is None else found.tolist()

    def _entries(self, rows: np.ndarray, remarks: list[str]) -> list[ShownItem]:
        return list(map(ShownItem, rows.tolist(), self._bank.ids_at(self._space.kept_at(rows)), remarks))

    def _marked(
        self, result: Result, ref: str | None, draw: Callable[..., pictures.Marked], found: object
    ) -> pictures.Marked:
        """Remembered, so that a repeat reads no coordinates. `ref` is the artifact of what was found."""
        about = [PICTURES_VERSION, result.content, ref]
        if (note := self.store.recall("marked-maps", about)) is None:
            marked = draw(embedding_of(self.store, result).read("coordinates"), found)
            self.store.remember("marked-maps", about, note := json.dumps(asdict(marked)).encode())
        return pictures.Marked(**json.loads(note))


def _groups(borders: Borders) -> list[Colouring]:
    def numbered(name: str, codes: np.ndarray) -> Colouring:
        return Colouring(name, codes, [str(number) for number in range(codes.max() + 1)])

    return [
        numbered("Visible group", borders.group),
        numbered("Supported group", borders.region[borders.group]),
    ]


def _marks(result: Result, borders: Borders) -> list[Mark]:
    gaps = [
        Mark("False gaps", (a, b), "", result.embedding)
        for a, b in borders.ends[~borders.real][:MARKS].tolist()
    ]
    return gaps + [
        Mark("Overlaps", (item,), "", result.embedding) for item in borders.overlaps[:, 0].tolist()
    ]
