"""A bank: the items of a source in order, with their ids, labels and columns."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfar.notes import UNCODED, as_note, notes_json
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.segments import TEXT_BLOCK, Index, SegmentRows, digest
from nearfar.storage.core.store import Store, make_ref

if TYPE_CHECKING:
    from nearfar.storage.readers.items import Items

THUMBNAIL_SIDE = 64
VERSION = 1  # of the readers


@dataclass(frozen=True)
class Listed:
    """What banks and spaces have in common: an index over segments."""

    artifact: Artifact

    @property
    def ref(self) -> str:
        return self.artifact.ref

    @property
    def items(self) -> int:
        return self.artifact.attribute("items")

    @property
    def rows(self) -> SegmentRows:
        return SegmentRows(self.artifact)

    @property
    def index(self) -> Index:
        return Index.read(self.artifact)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """(height, width, channels), where a row is a picture."""
        shape = self.artifact.attribute("image_shape")
        return (shape[0], shape[1], shape[2]) if shape else None

    @cached_property
    def feature_names(self) -> list[str] | None:
        found = self.optional("feature_names")
        return None if found is None else found.tolist()

    @property
    def warnings(self) -> list[str]:
        return [as_note(note) for note in self.artifact.attribute("warnings")]

    @property
    def notes(self) -> list[str]:
        return [as_note(note) for note in self.artifact.attribute("notes")]

    def optional(self, name: str) -> Any:
        """An array, or None. Text comes as an array of Python strings."""
        found = self.artifact.optional(name)
        return None if found is None else _plain(found)

    def values_at(self, name: str, items: slice | np.ndarray) -> np.ndarray:
        """Some items' values in an array. Only the chunks that hold them are read, one at a time."""
        return _plain(self.artifact.array(name)[self.positions(items)])

    def positions(self, items: slice | np.ndarray) -> np.ndarray:
        """Of a slice, a mask or a list of positions."""
        if isinstance(items, slice):
            return np.arange(*items.indices(self.items))
        chosen = np.asarray(items)
        return np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64, copy=False)

    def blocks(self) -> Iterator[slice]:
        """All items, so many at a time as one chunk of ids holds."""
        return (slice(at, min(at + TEXT_BLOCK, self.items)) for at in range(0, self.items, TEXT_BLOCK))


def _plain(values: Any) -> Any:
    return values.astype(object) if values.dtype.kind == "T" else values


@dataclass(frozen=True)
class Bank(Listed):
    @classmethod
    def open(cls, store: Store, ref: str) -> "Bank":
        return cls(store.get(ref))

    def __reduce__(self) -> tuple:
        return Bank, (self.artifact,)

    @property
    def kind(self) -> str:
        """images, features, dissimilarity, similarity, graph, text or counts."""
        return self.artifact.attribute("kind")

    @property
    def content(self) -> str:
        """A hash of the ids and rows, which labels and other columns do not change."""
        return self.artifact.attribute("content")

    @property
    def levels(self) -> tuple[float, float] | None:
        """The values of black and white. None: each picture's own range."""
        levels = self.artifact.attribute("levels")
        return (levels[0], levels[1]) if levels else None

    @cached_property
    def ids(self) -> np.ndarray:
        """All at once, like `labels` and `columns`: about 70 bytes an item. Prefer `ids_at`."""
        return self.optional("ids")

    @cached_property
    def labels(self) -> np.ndarray | None:
        return self.optional("labels")

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Values for each item, to colour a map by."""
        return {name: self.column_at(name, slice(None)) for name in self.column_names}

    @property
    def column_names(self) -> list[str]:
        return list(self.artifact.attribute("columns"))

    @property
    def has_labels(self) -> bool:
        return "labels" in self.artifact

    def ids_at(self, items: slice | np.ndarray) -> np.ndarray:
        return self.values_at("ids", items)

    def labels_at(self, items: slice | np.ndarray) -> np.ndarray | None:
        return self.values_at("labels", items) if self.has_labels else None

    def column_at(self, name: str, items: slice | np.ndarray) -> np.ndarray:
        return self.values_at(f"columns/{self.column_names.index(name)}", items)

    def label_codes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The distinct labels in order, and each item's place among them. No label is the label ""."""
        if not self.has_labels:
            return None
        seen: dict[str, int] = {}
        codes = np.empty(self.items, np.int32)
        for block in self.blocks():
            codes[block] = [seen.setdefault(label, len(seen)) for label in self.values_at("labels", block)]
        names, ranks = np.unique(np.array(list(seen), object), return_inverse=True)
        return names, ranks.astype(np.int32)[codes]

    def positions_of(self, ids: Iterable[str]) -> np.ndarray:
        """Where these ids stand in the bank, or -1. It reads all ids, and holds one block of them."""
        wanted = list(ids)
        found = dict.fromkeys(wanted, -1)
        for block in self.blocks():
            own = enumerate(self.ids_at(block), block.start)
            found.update((name, at) for at, name in own if name in found)
        return np.array([found[name] for name in wanted], np.int64)

    @property
    def has_thumbnails(self) -> bool:
        return self._stores_thumbnails or self.image_shape is not None

    @property
    def _stores_thumbnails(self) -> bool:
        return bool((self.artifact.attribute("frame") or {}).get("thumbnail"))

    def thumbnails(self, items: slice | np.ndarray) -> np.ndarray | None:
        """uint8, (items, height, width, channels), at most 64 pixels a side."""
        if self._stores_thumbnails:
            return SegmentRows(self.artifact, "thumbnails")[items]
        if self.image_shape is None:
            return None
        wanted = self.positions(items)
        blocks = np.array_split(wanted, 1 + len(wanted) * math.prod(self.image_shape) // 2**22)
        pictures = (eight_bit(self.rows[b].reshape(-1, *self.image_shape), self.levels) for b in blocks)
        return np.concatenate([_reduced(block) for block in pictures])


@dataclass(frozen=True)
class LazyIds(Sequence):
    """The ids of a bank, or of some of its items, each read only when a message names it."""

    bank: Bank
    items: np.ndarray | None = None

    def __len__(self) -> int:
        return self.bank.items if self.items is None else len(self.items)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, int | np.integer):
            return self[np.array([at])][0]
        return self.bank.ids_at(at if self.items is None else self.items[at])


def eight_bit(pictures: np.ndarray, levels: tuple[float, float] | None) -> np.ndarray:
    """From (items, height, width, channels) of any type."""
    if pictures.dtype == np.uint8 and levels == (0, 255):
        return pictures
    values = np.nan_to_num(pictures.astype(np.float64))
    low, high = levels or (values.min((1, 2, 3), keepdims=True), values.max((1, 2, 3), keepdims=True))
    return np.rint(255 * np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1)).astype(np.uint8)


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, THUMBNAIL_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _reduced(pictures: np.ndarray) -> np.ndarray:
    _, height, width, channels = pictures.shape
    if (size := thumbnail_size(width, height)) == (width, height):
        return pictures
    from PIL import Image

    out = np.empty((len(pictures), size[1], size[0], channels), np.uint8)
    for at, picture in enumerate(pictures):
        image = Image.fromarray(picture if channels == 3 else picture[..., 0])
        out[at] = np.atleast_3d(np.asarray(image.resize(size)))
    return out


def obtain_bank(
    store: Store, items: "Items", rows_identity: Any, index: Callable[[], Index], **pictures: Any
) -> tuple[Bank, bool]:
    """`rows_identity` decides the rows, whichever segments hold them. `pictures`: frame, levels, photos."""
    arrays = {
        "ids": items.ids,
        "labels": items.labels,
        "feature_names": None if items.feature_names is None else np.array(items.feature_names),
        "medians": items.medians,
        **{f"columns/{at}": values for at, values in enumerate(items.columns.values())},
    }
    present = {name: values for name, values in arrays.items() if values is not None}
    digests = {name: digest(values) for name, values in present.items()}
    described = {
        "kind": items.kind,
        "items": len(items.ids),
        "image_shape": items.image_shape,
        **{"frame": None, "levels": None, "photos": False, **pictures},
    }
    content = make_ref(
        "rows", [VERSION, rows_identity, described, digests["ids"], digests.get("feature_names")]
    )
    attrs = {
        **described,
        "content": content.removeprefix("rows/"),
        "columns": list(items.columns),
    }
    remarks = {"warnings": items.warnings, "notes": items.notes}

    def build(draft: Draft) -> dict[str, Any]:
        index().write(draft)
        for name, values in present.items():
            draft.write(name, values)
        return attrs | {name: notes_json(notes) for name, notes in remarks.items()}

    said = {name: [_gist(note) for note in notes] for name, notes in remarks.items()}
    artifact, reused = store.obtain(make_ref("banks", [attrs | said, digests]), build)
    return Bank(artifact), reused


def _gist(text: str) -> Any:
    """What a note says, whatever its wording."""
    note = as_note(text)
    return str(note) if note.code == UNCODED else [note.code, note.fields]
