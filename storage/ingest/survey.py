"""What is known of a source's image files, and where their decoded rows lie. Both are remembered."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np

from nearfar.storage.core.segments import Index, Map
from nearfar.storage.core.store import Store
from nearfar.storage.ingest.decoding import PAGE, Segment, segment_rows, survey_files
from nearfar.storage.readers.images import pictures
from nearfar.storage.readers.images.entries import Entries
from nearfar.storage.readers.images.pictures import Frame
from nearfar.storage.readers.items import TEXT, joined
from nearfar.storage.readers.listings import DIGEST
from nearfar.storage.readers.memory import recall, remember

BLOCK_FILES = 512
FEWEST_DECODED = 64  # files in a block that makes a segment, since each segment costs requests
WAVE = 2048  # the blocks that are made and sent at one time
ROW = np.dtype([("content", DIGEST), ("segment", "i4"), ("offset", "i4")])


class Survey:
    """An unchanged file is known by its size and times, or its ETag, and is not read again."""

    def __init__(self, store: Store, url: str, everything: Entries, map_blocks: Map) -> None:
        self._store, self._about, self._map = store, [url, pictures.VERSION], map_blocks
        # Sorted by address, and within a file by page.
        self.pages = recall(store, "files", self._about).get("pages", np.empty(0, PAGE))
        if len(self.pages):
            self.pages = self.pages[_among(self.pages["address"], np.sort(everything.addresses()))]
        self.faults: dict[bytes, str] = {}  # by address

    def find(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """For each entry its first place in `pages`, and how many it has there."""
        known, addresses = np.ascontiguousarray(self.pages["address"]), entries.addresses()
        firsts = np.searchsorted(known, addresses)
        return firsts, (np.searchsorted(known, addresses, "right") - firsts).astype(np.int32)

    def unread(self, entries: Entries) -> np.ndarray:
        """The places of the entries that are not known yet, each once, in the order to read them."""
        new = np.flatnonzero(self.find(entries)[1] == 0)
        addresses, once = np.unique(entries.take(new).addresses(), return_index=True)
        new = new[np.sort(once[~_among(addresses, np.sort(np.array(list(self.faults), DIGEST)))])]
        return new[entries.take(new).reading_order()]

    def read(
        self, entries: Entries, names: np.ndarray, chosen: np.ndarray, rows: "Decoded | None" = None
    ) -> None:
        """Survey the entries at these places. With `rows`, they are decoded into it as well."""
        if not len(chosen):
            return
        size = min(BLOCK_FILES, -(-len(chosen) // 16))
        if rows:
            size = min(max(size, FEWEST_DECODED), segment_rows(rows.frame))
        parts = (chosen[at : at + size] for at in range(0, len(chosen), size))
        blocks = ((entries.block(part), names[part].tolist()) for part in parts)
        pages, segments = [self.pages], []
        try:
            for found in in_waves(self._map, survey_files, blocks, rows and rows.frame, self._store):
                pages.append(found.pages)
                self.faults |= found.faults
                if found.segment:
                    segments.append(found.segment)
        finally:  # what was read before an error is not read again
            self.pages = joined(pages)
            self.pages = self.pages[np.argsort(self.pages["address"], kind="stable")]
            remember(self._store, "files", self._about, pages=self.pages)
            if rows:
                rows.add(segments)
                rows.save(self.pages["content"])


class Decoded:
    """The segment and offset of each picture that was decoded in one frame, by its content."""

    def __init__(self, store: Store, url: str, frame: Frame) -> None:
        self.frame, self._store, self._about = frame, store, [url, asdict(frame), pictures.VERSION]
        noted = recall(store, "rows", self._about)
        self._table, self._refs = (
            noted.get("table", np.empty(0, ROW)),
            noted.get("refs", np.empty(0)).tolist(),
        )
        self._faults: dict[str, str] = dict(noted.get("faults", np.empty(0)).reshape(-1, 2).tolist())
        self._changed = False

    def missing(self, contents: np.ndarray) -> np.ndarray:
        """The places of the contents that no intact segment holds, each once."""
        places = self._places(contents)
        used = np.unique(self._table["segment"][places[places >= 0]]).tolist()
        if lost := [number for number in used if not self._store.find(self._refs[number])]:
            self._table = self._table[~np.isin(self._table["segment"], lost)]
            places = self._places(contents)
        absent = np.flatnonzero(places < 0)
        return absent[np.sort(np.unique(contents[absent], return_index=True)[1])]

    def faults(self, contents: np.ndarray) -> dict[int, str]:
        """By place, why a picture could not be decoded."""
        faulty = np.sort(np.array([bytes.fromhex(content) for content in self._faults], DIGEST))
        return {
            at: self._faults[contents[at].tobytes().hex()]
            for at in np.flatnonzero(_among(contents, faulty)).tolist()
        }

    def index(self, contents: np.ndarray) -> Index:
        places = self._places(contents)
        whole = Index(tuple(self._refs), self._table["segment"], self._table["offset"])
        return whole.take(places)

    def add(self, segments: list[Segment]) -> None:
        """A picture that is known already keeps its row, which earlier banks share."""
        parts = [self._table]
        for segment in segments:
            parts.append(part := np.empty(len(segment.contents), ROW))
            part["content"], part["offset"] = segment.contents, np.arange(len(part))
            part["segment"] = len(self._refs)
            self._refs.append(segment.ref)
            self._faults |= segment.faults
        if segments:
            table = np.concatenate(parts)
            self._table, self._changed = table[np.unique(table["content"], return_index=True)[1]], True

    def follow(self, contents: np.ndarray, index: Index) -> None:
        """Note where a bank has these pictures, which it may have copied out of hardly used segments."""
        numbers = {ref: number for number, ref in enumerate(self._refs)}
        self._refs += [ref for ref in index.segments if ref not in numbers]
        numbers = {ref: number for number, ref in enumerate(self._refs)}
        places, segment = (
            self._places(contents),
            np.array([numbers[ref] for ref in index.segments])[index.segment],
        )
        self._changed |= not np.array_equal(self._table["segment"][places], segment)
        self._table["segment"][places], self._table["offset"][places] = segment, index.offset

    def save(self, current: np.ndarray) -> None:
        """Without the pictures that are not among the current contents."""
        if not self._changed:
            return
        table = self._table[_among(self._table["content"], np.sort(current))]
        used, table["segment"] = np.unique(table["segment"], return_inverse=True)
        faults = np.array([text for pair in self._faults.items() for text in pair], TEXT)
        remember(
            self._store,
            "rows",
            self._about,
            table=table,
            refs=np.array(self._refs, TEXT)[used],
            faults=faults,
        )
        self._changed = False

    def _places(self, contents: np.ndarray) -> np.ndarray:
        return _places(contents, np.ascontiguousarray(self._table["content"]))


def in_waves(
    map_blocks: Map, function: Callable[..., Any], blocks: Iterable[Any], *shared: Any
) -> Iterator[Any]:
    """`map_blocks`, without all the blocks existing at once."""
    rest = iter(blocks)
    while wave := list(islice(rest, WAVE)):
        yield from map_blocks(function, wave, *shared)


def _places(wanted: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Each digest's place among sorted ones, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    places = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    places[ordered[places] != wanted] = -1
    return places


def _among(wanted: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return _places(wanted, ordered) >= 0
