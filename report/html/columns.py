"""What a map can be coloured by: the labels, the source's other columns, findings, and a table's features."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.report.drawing.palette import STYLES
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.spaces import StoredSpace

LABEL = "label"
FEATURES_UP_TO = 500
CLASSES_UP_TO = 10_000  # that are counted and put in order
SURVEYED = 10_000  # values, about, from which the ends of a colour scale are taken
# A shade is one byte: a step along the ramp, or a class's style. Classes past the styles repeat them.
BRIGHTEST, NO_VALUE = 254, 255


@dataclass(frozen=True)
class Colouring:
    """A value for each row of a space."""

    name: str
    values: Any  # sliced by an array of rows; with `levels`, places in them, and -1 for none
    levels: Sequence[str] | None = None
    span: tuple[float, float] | None = None  # the ends of the colour scale, where they are fixed
    ends: tuple[str, str] | None = None  # what those ends mean

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = self.values[rows]
        return values if self.levels is None else np.array([*self.levels, ""], object)[values]


@dataclass(frozen=True)
class ColourScale:
    """How a column's values become shades. Classes have `levels`, and quantities a `span`."""

    name: str
    levels: list[str] | None = None  # empty if they are too many to count
    span: tuple[float, float] = (0.0, 1.0)
    ends: tuple[str, str] = ("", "")
    beyond: tuple[bool, bool] = (False, False)  # some values lie below the span; some above it
    gaps: bool = False  # some items have no value
    dated: bool = False

    def shades(self, values: np.ndarray) -> np.ndarray:
        if self.levels is None:
            numbers, (low, high) = _numbers(values), self.span
            shares = np.clip((numbers / 2 - low / 2) / (high / 2 - low / 2 or 1), 0, 1)
            return np.where(np.isnan(numbers), NO_VALUE, np.round(BRIGHTEST * shares)).astype(np.uint8)
        known = {
            level: code if code < STYLES else STYLES + code % STYLES for code, level in enumerate(self.levels)
        }
        known[""] = NO_VALUE
        found = (
            known[text] if text in known else STYLES + zlib.crc32(text.encode()) % STYLES
            for text in texts(values)
        )
        return np.fromiter(found, np.uint8, len(values))

    def legend(self) -> dict[str, Any]:
        """For the page's script."""
        if self.levels is not None:
            about: dict[str, Any] = {"levels": self.levels[:STYLES], "classes": len(self.levels)}
        else:
            signs = (sign if past else "" for sign, past in zip(("≤ ", "≥ "), self.beyond, strict=True))
            about = {"ends": [sign + end for sign, end in zip(signs, self.ends, strict=True)]}
        return {"name": self.name, "gaps": self.gaps, **about}


@dataclass(frozen=True)
class ColumnSurvey:
    """Enough of a column's values to give its scale. The surveys of its blocks add up."""

    gaps: bool
    classes: frozenset[str] | None  # one more than CLASSES_UP_TO at most; None for a quantity
    sample: np.ndarray
    extremes: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, items: int) -> "ColumnSurvey":
        """Of some of a column's values; it has so many `items` in all."""
        if values.dtype.kind not in "fiuM":
            found = set(texts(values))
            return cls("" in found, _capped(found - {""}), values[:0], values[:0])
        known = values[np.isfinite(values)]
        extremes = np.array([known.min(), known.max()]) if len(known) else known
        return cls(bool(np.isnan(values).any()), None, known[:: 1 + items // SURVEYED].copy(), extremes)

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        return ColumnSurvey(
            self.gaps or other.gaps,
            None if self.classes is None else _capped(self.classes | (other.classes or set())),
            np.concatenate([self.sample, other.sample]),
            np.concatenate([self.extremes, other.extremes]),
        )

    def scale(self, name: str) -> ColourScale:
        """A quantity's leaves out the 1% of extremes on each side."""
        if self.classes is not None:
            from natsort import natsorted  # a repeat does not need it

            counted = len(self.classes) <= CLASSES_UP_TO
            return ColourScale(name, natsorted(sorted(self.classes)) if counted else [], gaps=self.gaps)
        if not len(self.sample):
            return ColourScale(name, gaps=self.gaps)
        whole, trimmed = np.sort(self.extremes)[[0, -1]], round(0.01 * (len(self.sample) - 1))
        ends = np.sort(self.sample)[[trimmed, -1 - trimmed]]
        ends = ends if ends[0] < ends[1] else whole
        (low, high), (first, last), (below, above) = _numbers(ends).tolist(), _brief(ends), ends != whole
        beyond = bool(below), bool(above)
        return ColourScale(name, None, (low, high), (first, last), beyond, self.gaps, ends.dtype.kind == "M")


def _brief(ends: np.ndarray) -> list[str]:
    """Fractions are rounded to three digits of the span between them."""
    if ends.dtype.kind != "f" or not (half := float(ends[1] / 2 - ends[0] / 2)):
        return texts(ends)
    places = max(2 - math.floor(math.log10(half) + math.log10(2)), 0)
    return texts(np.array([round(end, places) for end in ends.tolist()], ends.dtype))


def _capped(classes: set[str] | frozenset[str]) -> frozenset[str]:
    return frozenset(classes if len(classes) <= CLASSES_UP_TO else list(classes)[: CLASSES_UP_TO + 1])


def scale_of(colouring: Colouring, survey: ColumnSurvey) -> ColourScale:
    """The surveyed scale, but for what the colouring itself fixes."""
    scale = survey.scale(colouring.name)
    if colouring.levels is not None:
        return replace(scale, levels=[level for level in colouring.levels if level in (survey.classes or ())])
    if colouring.span is None:
        return scale
    low, high = colouring.span
    return ColourScale(
        scale.name, None, (low, high), colouring.ends or (f"{low:g}", f"{high:g}"), gaps=scale.gaps
    )


def shaded(colouring: Colouring, rows: np.ndarray) -> tuple[ColourScale, np.ndarray]:
    """The scale of these rows alone, and their shades."""
    values = colouring.read(rows)
    scale = scale_of(colouring, ColumnSurvey.of(values, len(rows)))
    return scale, scale.shades(values)


def texts(values: np.ndarray) -> list[str]:
    """The shortest text that gives each value back. Empty for none."""
    if values.dtype.kind in "OUT":
        return ["" if value is None else str(value) for value in values.tolist()]
    found = values.astype(str)
    if values.dtype.kind == "M" and (values.astype("M8[D]") == values)[~np.isnat(values)].all():
        found = values.astype("M8[D]").astype(str)
    return np.where(np.isnan(values), "", found).tolist()


def _numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), np.nan, values.astype(np.int64))
    return values.astype(np.float64)


@dataclass(frozen=True)
class _OfBank:
    """One of a bank's arrays, sliced by the rows of a space. Only the chunks of those rows are read."""

    bank: Bank
    name: str
    space: StoredSpace

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.bank.values_at(self.name, self.space.kept_at(rows))


@dataclass(frozen=True)
class ItemTable:
    """A space's items: their ids and every column. It reads only the rows that are asked for."""

    bank: Bank
    space: StoredSpace
    extra: Sequence[Colouring] = ()

    @property
    def labelled(self) -> bool:
        return self.bank.has_labels

    @property
    def pictured(self) -> bool:
        return self.bank.has_thumbnails

    @cached_property
    def colourings(self) -> list[Colouring]:
        """The labels, the source's columns, the extras and last the features, which `read` alone gives."""
        arrays = [(LABEL, "labels")] if self.labelled else []
        arrays += [(name, f"columns/{at}") for at, name in enumerate(self.bank.column_names)]
        found = [Colouring(name, _OfBank(self.bank, array, self.space)) for name, array in arrays]
        found += [*self.extra, *(Colouring(name, None) for name in self._feature_names)]
        names = distinct(["id", *(one.name for one in found)])[1:]
        return [replace(one, name=name) for one, name in zip(found, names, strict=True)]

    @cached_property
    def _feature_names(self) -> list[str]:
        bank = self.bank
        if bank.kind != "features" or bank.image_shape or bank.rows.shape[1] > FEATURES_UP_TO:
            return []
        return bank.feature_names or [f"feature {at + 1}" for at in range(bank.rows.shape[1])]

    def read(self, rows: np.ndarray, columns: Iterable[int] | None = None) -> list[np.ndarray]:
        """Those columns' values, or every column's. Features are as read, before any preprocessing."""
        wanted = list(range(len(self.colourings)) if columns is None else columns)
        first = len(self.colourings) - len(self._feature_names)
        features = iter(self._features(rows, [at - first for at in wanted if at >= first]))
        return [self.colourings[at].read(rows) if at < first else next(features) for at in wanted]

    def _features(self, rows: np.ndarray, features: list[int]) -> np.ndarray:
        """(features, rows)"""
        if not features:
            return np.empty((0, len(rows)))
        blocks = np.array_split(self.space.kept_at(rows), 1 + len(rows) // 8192)
        parts = (self.bank.rows[block][:, features] for block in blocks)
        return np.concatenate([part.toarray() if sparse.issparse(part) else part for part in parts]).T

    def ids(self, rows: np.ndarray) -> list[str]:
        return self.bank.ids_at(self.space.kept_at(rows)).tolist()

    def labels(self, rows: np.ndarray) -> list[str] | None:
        return texts(self.colourings[0].read(rows)) if self.labelled else None

    def excerpts(self, rows: np.ndarray) -> list[str] | None:
        """How each text begins, which names it better than its id does."""
        if self.bank.kind != "text" or "text" not in self.bank.column_names:
            return None
        return [text[:80] for text in self.bank.column_at("text", self.space.kept_at(rows))]


def distinct(names: Iterable[str]) -> list[str]:
    """A name that is taken gets a number."""
    found: dict[str, None] = {}
    for name in names:
        own, number = name, 1
        while own in found:
            number += 1
            own = f"{name} ({number})"
        found[own] = None
    return list(found)


def worth_naming(ids: list[str], excerpts: list[str] | None) -> bool:
    """Whether the items' names say more than their rows' numbers."""
    return bool(excerpts) or len(ids) <= 100 or not all(name.isdecimal() for name in ids)
