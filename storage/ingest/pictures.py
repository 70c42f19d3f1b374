"""Image files into segments. An image that an earlier bank of the source holds is not decoded again."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np
import xxhash

from nearfar.errors import BadInput
from nearfar.storage.core.bank import Bank, obtain_bank
from nearfar.storage.core.segments import Map, compacted
from nearfar.storage.core.store import Store
from nearfar.storage.ingest.decoding import decode_images, segment_rows
from nearfar.storage.ingest.framing import Need, are_photos, choose_frame, frame_remarks, pixel_counts
from nearfar.storage.ingest.survey import Decoded, Survey, in_waves
from nearfar.storage.readers.images import pictures
from nearfar.storage.readers.images.entries import Entries
from nearfar.storage.readers.images.headers import WHITE
from nearfar.storage.readers.images.pictures import TIFF, Frame
from nearfar.storage.readers.items import TEXT, Items, each, naming
from nearfar.storage.readers.locations import suffix_of

# Of the originals that one task decodes, which is about two seconds' work.
BLOCK_PIXELS = 2**30
# The frame of remote files is foreseen from one file in so many, up to a number.
PROBED_ONE_IN, MOST_PROBED = 25, 200
UNREADABLE = "images-unreadable"
HEADER = ["width", "height", "channels", "bits", "transparent", "photo"]


class Gallery:
    """The image files of one source, and what is asked of their frame."""

    def __init__(
        self,
        store: Store,
        url: str,
        items: Items,
        map_blocks: Map,
        size: tuple[int, int] | None,
        need: Need | None,
        like: Bank | None,
    ) -> None:
        self.store, self.url, self.map, self.need = store, url, map_blocks, need
        self.frame_for: Callable[[np.ndarray], Frame] = lambda headers: choose_frame(
            headers, size, need, like
        )
        self.survey = Survey(store, url, items.rows, map_blocks)
        self.entries: Entries = items.rows
        self.numbers = np.zeros(len(self.entries), np.int32)  # each entry's page

    def paged(self, items: Items, all_taken: bool) -> Items:
        """With an item for each page of a TIFF."""
        entries = self.entries
        if entries.are_loose:
            tiffs = np.flatnonzero(entries.files.having(TIFF)[entries.file])
        else:
            tiffs = np.flatnonzero(np.fromiter((suffix_of(name) in TIFF for name in each(items.ids)), bool))
        self._read(entries.take(tiffs), items.ids[tiffs], all_taken)
        counts = np.ones(len(entries), np.int32)
        counts[tiffs] = np.maximum(self.survey.find(entries.take(tiffs))[1], 1)
        if (counts == 1).all():
            return items
        owners = np.repeat(np.arange(len(counts)), counts)
        self.entries = entries.take(owners)
        self.numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        found = items.take(owners)
        ids = np.where(counts[owners] > 1, found.ids + "#" + (self.numbers + 1).astype(TEXT), found.ids)
        return replace(found, rows=self.entries, ids=ids, taken=None)

    def bank(self, items: Items, strict: bool) -> tuple[Bank, bool]:
        faults: dict[str, str] = {}
        items, places = self._surveyed(items, faults, strict)
        headers, contents = self.survey.pages[HEADER], self.survey.pages["content"][places]
        headers = headers.astype([(name, headers.dtype[name]) for name in HEADER])[places]
        frame = self.frame_for(headers)
        warnings, notes = frame_remarks(headers, frame, self.need)
        rows = Decoded(self.store, self.url, frame)
        self._decode(items.places, contents, headers, rows)
        photos = are_photos(headers)
        del headers, places  # tens of bytes for each of perhaps ten million images
        if undecoded := rows.faults(contents):
            items, good = _readable(items, undecoded, faults, strict)
            contents = contents[good]
        if faults:
            named = [f"{name} ({fault})" for name, fault in faults.items()]
            warnings.append(naming(UNREADABLE, f"Unreadable images were skipped ({len(faults)})", named, 50))
        shape = (frame.height, frame.width, frame.channels)
        bank, reused = obtain_bank(
            self.store,
            replace(items, image_shape=shape).warning(*warnings).noting(*notes),
            [xxhash.xxh3_128_hexdigest(contents.view(np.uint8).data), pictures.VERSION],
            lambda: compacted(rows.index(contents), self.store, self.map),
            frame=asdict(frame),
            levels=None if frame.bits == 32 else (0, WHITE[frame.bits]),
            photos=photos,
        )
        rows.follow(contents, bank.index)
        rows.save(self.survey.pages["content"])
        return bank, reused

    def _surveyed(self, items: Items, faults: dict[str, str], strict: bool) -> tuple[Items, np.ndarray]:
        """Those whose headers can be read, and each one's place among the survey's pages."""
        entries = self.entries if items.taken is None else self.entries.take(items.taken)
        self._read(entries, items.ids, True)
        firsts, counts = self.survey.find(entries)
        places, broken = firsts + self.numbers[items.places], np.flatnonzero(counts == 0)
        if not len(broken):
            return items, places
        reasons = [self.survey.faults[address] for address in entries.take(broken).addresses().tolist()]
        items, good = _readable(items, dict(zip(broken.tolist(), reasons, strict=True)), faults, strict)
        return items, places[good]

    def _read(self, entries: Entries, names: np.ndarray, wanted: bool) -> None:
        """Survey the new files. Remote ones that are wanted are decoded at once, in the likely frame."""
        unread = self.survey.unread(entries)
        if not (len(unread) and wanted and entries.are_remote):
            self.survey.read(entries, names, unread)
            return
        if not len(self.survey.pages):
            self.survey.read(entries, names, unread[:: max(PROBED_ONE_IN, len(unread) // MOST_PROBED)])
            unread = self.survey.unread(entries)
        known = self.survey.pages
        self.survey.read(
            entries,
            names,
            unread,
            Decoded(self.store, self.url, self.frame_for(known)) if len(known) else None,
        )

    def _decode(self, places: np.ndarray, contents: np.ndarray, headers: np.ndarray, rows: Decoded) -> None:
        """Those that `rows` lacks. `places` are among the entries."""
        missing = rows.missing(contents)
        if self.entries.need_order:
            missing = missing[self.entries.take(places[missing]).reading_order()]
        blocks = (
            (self.entries.block(places[part]), self.numbers[places[part]], contents[part])
            for part in _blocks(missing, pixel_counts(headers), segment_rows(rows.frame))
        )
        rows.add(list(in_waves(self.map, decode_images, blocks, rows.frame, self.store)))


def _blocks(chosen: np.ndarray, pixels: np.ndarray, most: int) -> Iterator[np.ndarray]:
    at = 0
    while at < len(chosen):
        part = chosen[at : at + most]
        part = part[: np.searchsorted(np.cumsum(pixels[part]), BLOCK_PIXELS) + 1]
        yield part
        at += len(part)


def _readable(
    items: Items, found: dict[int, str], faults: dict[str, str], strict: bool
) -> tuple[Items, np.ndarray]:
    """The items without a fault, and their places. The others' faults are added to `faults`."""
    faults |= {items.ids[at]: fault for at, fault in found.items()}
    good = np.delete(np.arange(len(items.ids)), list(found))
    if strict or not len(good):
        name, fault = next(iter(faults.items()))
        more = f" {len(faults) - 1} more images are unreadable." if len(faults) > 1 else ""
        raise BadInput(f"Cannot read {name}: {fault}.{more}")
    return items.take(good), good
