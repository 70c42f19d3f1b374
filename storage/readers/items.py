"""What a reader gives."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nearfar.notes import Note

TEXT: np.dtype = np.dtypes.StringDType()
SQUARE_KINDS = ("dissimilarity", "similarity", "graph", "neighbours")
BATCH = 2**14  # the values of an array that are Python objects at one time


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
    rows: Any  # an array, a sparse matrix, LazyRows, or the Entries that hold pictures
    ids: np.ndarray
    labels: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    feature_names: list[str] | None = None
    medians: np.ndarray | None = None  # of a table's features, for imputing in items placed later
    image_shape: tuple[int, ...] | None = None
    warnings: tuple[Note, ...] = ()
    notes: tuple[Note, ...] = ()
    # The places in `rows` of the items. None: all.
    taken: np.ndarray | None = None
    # Items to leave out, once a file of labels has been matched to them all.
    skipped: np.ndarray | None = None
    thumbnails: Any = None  # the Entries of the pictures that stand beside rows of features
    # False where files other than the source's own were read, so that its stamps do not tell of a change.
    self_contained: bool = True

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
        if not alike:
            return items
        sentence = f"Labels that look alike count as different: {listed(alike, 3)}."
        return items.warning(Note("labels-alike", sentence, labels=alike[:3]))

    def noting(self, *notes: Note) -> "Items":
        return replace(self, notes=(*self.notes, *notes))

    def warning(self, *warnings: Note) -> "Items":
        return replace(self, warnings=(*self.warnings, *warnings))


def transformed(
    rows: LazyRows, change: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...], dtype: Any
) -> LazyRows:
    """The rows, with `change` applied to each block that is read."""
    return LazyRows(shape, np.dtype(dtype), partial(_open_changed, rows, change), rows.seekable)


@dataclass(frozen=True)
class _Changed:
    array: Any
    change: Callable[[np.ndarray], np.ndarray]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.change(self.array[rows])


@contextmanager
def _open_changed(rows: LazyRows, change: Callable[[np.ndarray], np.ndarray]) -> Iterator[_Changed]:
    with rows.open() as array:
        yield _Changed(array, change)


def batches(values: np.ndarray) -> Iterator[list[Any]]:
    return (values[at : at + BATCH].tolist() for at in range(0, len(values), BATCH))


def each(values: np.ndarray) -> Iterator[Any]:
    """The values as Python objects, without a list of them all."""
    return chain.from_iterable(batches(values))


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, emptying the list as it goes, so that the values never exist twice."""
    if len(parts) == 1:
        return parts.pop()
    stop = sum(map(len, parts))
    whole = np.empty((stop, *parts[0].shape[1:]), parts[0].dtype)
    while parts:
        part = parts.pop()
        whole[stop - len(part) : stop], stop = part, stop - len(part)
    return whole


def coded(values: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values, and the place of each value among them."""
    found: dict[str, int] = {}
    codes = np.fromiter((found.setdefault(value, len(found)) for value in values), np.int32)
    return list(found), codes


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


def as_column(values: np.ndarray) -> np.ndarray:
    """Numbers and dates in their own type, as far as the store has it. Anything else as text."""
    if values.dtype.kind not in "biufM":
        return as_text(values)
    return values.astype(np.float64 if values.dtype.itemsize > 8 else values.dtype.newbyteorder("="))


def _word(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or (isinstance(value, float) and np.isnan(value)) else str(value)


def composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)


def distinct(ids: np.ndarray) -> np.ndarray:
    """A repeated id gets its count: a, a (2)."""
    hashes = np.sort(np.fromiter(map(hash, each(ids)), np.int64))
    if (hashes[1:] != hashes[:-1]).all() and all(name == composed(name) for name in each(ids)):
        return ids.astype(TEXT, copy=False)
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


def as_typed(name: str) -> str:
    """As an option's value on a command line."""
    return f'"{name}"' if " " in name else name


def naming(code: str, start: str, names: Sequence[Any] | np.ndarray, most: int = 12, end: str = "") -> Note:
    """A note that ends in a list: "START: a, b and 3 more.END" """
    shown = [str(name) for name in names[:most]]
    return Note(code, f"{start}: {listed(names, most)}.{end}", names=shown, count=len(names))


def in_file(notes: Iterable[Note], name: str) -> list[Note]:
    """The notes of one file among several, each with the file's name."""
    return [Note(note.code, f"{name}: {note}", **note.fields, file=name) for note in notes]
