"""Image files into segments. An image that an earlier bank of the source holds is not decoded again."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.storage.core.bank import THUMBNAIL_SIDE, Bank, obtain_bank
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.segments import Index, Map, compacted, digest, segment_items, write_segment
from nearfar.storage.core.store import Store, make_ref
from nearfar.storage.ingest.framing import Need, are_photos, choose_frame, frame_remarks
from nearfar.storage.ingest.survey import Finding, Survey, reason, recalled
from nearfar.storage.readers.images import pictures
from nearfar.storage.readers.images.entries import Entry
from nearfar.storage.readers.images.pictures import DTYPES, HEIF, TIFF, WHITE, Frame
from nearfar.storage.readers.items import TEXT, Items, listed

# Of the originals that one task decodes, which is about two seconds' work.
BLOCK_PIXELS = 2**30


class Gallery:
    """The image files of one source."""

    def __init__(self, store: Store, url: str, items: Items, map_blocks: Map) -> None:
        self.store, self.url, self.map = store, url, map_blocks
        self.survey = Survey(store, url, items.rows, map_blocks)
        self.heif = any(name.lower().endswith(HEIF) for name in _file_names(items))

    def paged(self, items: Items) -> Items:
        """With an item for each page of a TIFF."""
        tiffs = np.flatnonzero([name.lower().endswith(TIFF) for name in _file_names(items)])
        counts = np.ones(len(items.ids), int)
        counts[tiffs] = [max(len(finding.pages), 1) for finding in self._findings(items.take(tiffs))]
        if (counts == 1).all():
            return items
        pages = np.concatenate([np.arange(count) for count in counts])
        found = items.take(np.repeat(np.arange(len(counts)), counts))
        ids = np.where(np.repeat(counts, counts) > 1, found.ids + "#" + (pages + 1).astype(TEXT), found.ids)
        entries = [
            replace(entry, page=page) for entry, page in zip(_entries(found), pages.tolist(), strict=True)
        ]
        return replace(found, rows=entries, ids=ids, taken=None)

    def bank(
        self, items: Items, size: tuple[int, int] | None, need: Need | None, like: Bank | None, strict: bool
    ) -> tuple[Bank, bool]:
        findings, faults = self._findings(items), dict[str, str]()
        items, findings = _readable(items, findings, [finding.fault for finding in findings], faults, strict)
        headers = [
            finding.pages[entry.page] for finding, entry in zip(findings, _entries(items), strict=True)
        ]
        frame = choose_frame(headers, size, need, like)
        warnings, notes = frame_remarks(headers, frame, need)
        keys = [
            f"{finding.digest}{entry.page}" for finding, entry in zip(findings, _entries(items), strict=True)
        ]
        about = [self.url, asdict(frame), pictures.VERSION]
        noted = recalled(self.store, "rows", about)
        rows = self._decoded(_entries(items), keys, [h.width * h.height for h in headers], frame, noted)
        items, keys = _readable(items, keys, [rows[key][2] for key in keys], faults, strict)
        if faults:
            named = listed([f"{name} ({fault})" for name, fault in faults.items()], 50)
            warnings.append(f"Unreadable images were skipped ({len(faults)}): {named}.")

        def index() -> Index:
            refs, segment = np.unique(np.array([rows[key][0] for key in keys], TEXT), return_inverse=True)
            found = Index(tuple(refs.tolist()), segment, np.array([rows[key][1] for key in keys]))
            return compacted(found, self.store, self.map)

        bank, reused = obtain_bank(
            self.store,
            replace(items, image_shape=(frame.height, frame.width, frame.channels))
            .warning(*warnings)
            .noting(*notes),
            [digest(np.array(keys, TEXT)), pictures.VERSION],
            index,
            frame=asdict(frame),
            levels=None if frame.bits == 32 else (0, WHITE[frame.bits]),
            photos=are_photos(headers),
        )
        held, current = bank.index, self.survey.digests
        for key, segment, offset in zip(keys, held.segment.tolist(), held.offset.tolist(), strict=True):
            rows[key] = [held.segments[segment], offset, ""]
        note = {key: row for key, row in (noted | rows).items() if key[:32] in current}
        if note != noted:
            self.store.remember("rows", about, json.dumps(note).encode())
        return bank, reused

    def _findings(self, items: Items) -> list[Finding]:
        return self.survey.of(_entries(items), items.ids.tolist(), self.heif)

    def _decoded(
        self, entries: list[Entry], keys: list[str], pixels: list[int], frame: Frame, noted: dict[str, list]
    ) -> dict[str, list]:
        """For each key its segment, its offset there, and why it could not be decoded."""
        intact = {ref for ref in {noted[key][0] for key in keys if key in noted} if self.store.find(ref)}
        rows = {key: noted[key] for key in keys if key in noted and noted[key][0] in intact}
        missing = list({key: at for at, key in enumerate(keys) if key not in rows}.values())
        if any(entries[at].in_stream for at in missing):
            missing.sort(key=lambda at: (entries[at].file.url, entries[at].place))
        most = min(segment_items(frame.width * frame.height * frame.channels * frame.bits / 8), 2048)
        blocks: list[list[tuple[str, Entry]]] = []
        load = BLOCK_PIXELS
        for at in missing:
            if load >= BLOCK_PIXELS or len(blocks[-1]) == most:
                blocks.append([])
                load = 0
            blocks[-1].append((keys[at], entries[at]))
            load += pixels[at]
        made = self.map(decode_images, blocks, frame, self.heif, self.store)
        for block, (ref, faults) in zip(blocks, made, strict=True):
            rows |= {key: [ref, at, faults.get(key, "")] for at, (key, _) in enumerate(block)}
        return rows


def _entries(items: Items) -> list[Entry]:
    return [items.rows[at] for at in items.places.tolist()]


def _file_names(items: Items) -> list[str]:
    pairs = zip(_entries(items), items.ids.tolist(), strict=True)
    return [name if entry.container else entry.file.name for entry, name in pairs]


def _readable(
    items: Items, beside: list[Any], found: Sequence[str], faults: dict[str, str], strict: bool
) -> tuple[Items, list[Any]]:
    """Without the items that have a fault, which is added to `faults`."""
    faults |= {name: fault for name, fault in zip(items.ids.tolist(), found, strict=True) if fault}
    good = np.flatnonzero([not fault for fault in found])
    if faults and (strict or not len(good)):
        name, fault = next(iter(faults.items()))
        more = f" {len(faults) - 1} more images are unreadable." * (len(faults) > 1)
        raise BadInput(f"Cannot read {name}: {fault}.{more}")
    return items.take(good), [beside[at] for at in good]


def decode_images(
    block: list[tuple[str, Entry]], frame: Frame, heif: bool, store: Store
) -> tuple[str, dict[str, str]]:
    """The segment, and the faults by key. An image that cannot be decoded leaves an unused, black row."""

    def build(draft: Draft) -> dict[str, Any]:
        rows = np.zeros((len(block), frame.height, frame.width, frame.channels), DTYPES[frame.bits])
        small = np.zeros((len(block), THUMBNAIL_SIDE, THUMBNAIL_SIDE, frame.channels), np.uint8)
        faults = {}
        for _, group in groupby(range(len(block)), lambda at: block[at][1].address):
            places = list(group)
            # Failing to fetch a file is an error. Only failing to decode it is the file's own fault.
            with block[places[0]][1].open() as stream, pictures.opened(stream, heif) as image:
                for at in places:
                    try:
                        image.seek(block[at][1].page)
                        rows[at], thumbnail = pictures.decode(image, stream, frame)
                        small[at] = 0 if thumbnail is None else thumbnail
                    except MemoryError:
                        raise
                    except Exception as error:
                        faults[block[at][0]] = reason(error)
        arrays = {"rows": rows.reshape(len(block), -1)} | ({"thumbnails": small} if frame.thumbnail else {})
        return write_segment(draft, arrays) | {"faults": faults}

    ref = make_ref("segments", [[key for key, _ in block], asdict(frame), pictures.VERSION])
    return ref, store.obtain(ref, build)[0].attrs["faults"]
