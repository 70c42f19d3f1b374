"""What a reader gives."""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from nearfar.errors import BadInput

TEXT = np.dtypes.StringDType()
SQUARE_KINDS = ("dissimilarity", "similarity", "graph")


@dataclass(frozen=True)
class LazyRows:
    """An array in a file. `open` can be pickled, and gives something that is sliced by rows."""

    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], AbstractContextManager[Any]]
    # False for a compressed stream, which one task reads from its start.
    seekable: bool = True


@dataclass(frozen=True)
class Items:
    kind: str
    rows: Any  # an array, a sparse matrix, LazyRows, or a list of the entries that hold pictures
    ids: np.ndarray
    labels: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    feature_names: list[str] | None = None
    medians: np.ndarray | None = None  # of a table's features, for imputing in items placed later
    image_shape: tuple[int, ...] | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # The places in `rows` of the items. None: all.
    taken: np.ndarray | None = None
    # Items to leave out, once a file of labels has been matched to them all.
    skipped: np.ndarray | None = None

    @property
    def places(self) -> np.ndarray:
        return np.arange(len(self.ids)) if self.taken is None else self.taken

    def take(self, chosen: np.ndarray) -> "Items":
        return replace(
            self,
            ids=self.ids[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            columns={name: values[chosen] for name, values in self.columns.items()},
            taken=self.places[chosen],
            skipped=None,
        )

    def labelled(self, values: Any) -> "Items":
        """Labels that differ only invisibly are made equal. Those that look like slips get a warning."""
        names, places = np.unique(as_text(values), return_inverse=True)
        labels = [composed(name).replace("\u00a0", " ") for name in names.tolist()]
        spellings: dict[str, set[str]] = {}
        for label in labels:
            spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), set()).add(
                label
            )
        items = replace(self, labels=np.array(labels, TEXT)[places])
        alike = [
            " and ".join(map(repr, sorted(found)))
            for key, found in spellings.items()
            if len(found) > 1 < len(key)
        ]
        return (
            items.warning(f"Labels that look alike count as different: {listed(alike, 3)}.")
            if alike
            else items
        )

    def noting(self, *notes: str) -> "Items":
        return replace(self, notes=(*self.notes, *notes))

    def warning(self, *warnings: str) -> "Items":
        return replace(self, warnings=(*self.warnings, *warnings))


def row_ids(count: int) -> np.ndarray:
    return np.arange(count).astype(TEXT)


def as_text(values: Any) -> np.ndarray:
    """Whole numbers lose their .0, and a missing value is empty."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        known = np.isfinite(array)
        whole = known & (np.abs(array) < 2**53) & (array == np.round(array))
        text = np.where(whole, np.where(whole, array, 0).astype(np.int64).astype(TEXT), array.astype(TEXT))
        return np.where(np.isnan(array), "", text)
    if array.dtype.kind in "OS":
        return np.array([_word(value) for value in array.tolist()], TEXT)
    return array.astype(TEXT)


def _word(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or (isinstance(value, float) and np.isnan(value)) else str(value)


def composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)


def distinct(ids: np.ndarray) -> np.ndarray:
    """A repeated id gets its count: a, a (2)."""
    names = [composed(name) for name in ids.tolist()]
    taken = set(names)
    counts: dict[str, int] = {}
    for at, name in enumerate(names):
        counts[name] = counts.get(name, 0) + 1
        if counts[name] > 1:
            while f"{name} ({counts[name]})" in taken:
                counts[name] += 1
            names[at] = f"{name} ({counts[name]})"
    return np.array(names, TEXT)


def listed(names: Sequence[Any] | np.ndarray, most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(str(name) for name in names[:most]) + more


def library(module: str, package: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise BadInput(
            f"Reading {purpose} needs {module}. Install it with: pip install '{package}'"
        ) from None
