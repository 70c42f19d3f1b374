"""The image files in a folder or in archives, as items."""

from collections import Counter
from dataclasses import replace

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.images.archives import ARCHIVES, Members, list_members
from nearfar.storage.readers.images.entries import Entries
from nearfar.storage.readers.images.folders import METADATA, labelled_by, with_folders, with_metadata
from nearfar.storage.readers.images.pictures import SUFFIXES
from nearfar.storage.readers.items import BATCH, TEXT, Items, batches, distinct, each, joined, listed
from nearfar.storage.readers.listings import Listing, common_folder
from nearfar.storage.readers.locations import suffix_of
from nearfar.storage.readers.memory import Memory
from nearfar.storage.reading import Reading

SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def holds_pictures(files: Listing) -> bool:
    return bool(files.having((*SUFFIXES, *ARCHIVES)).any())


def picture_items(files: Listing, reading: Reading, memory: Memory | None) -> Items:
    """Loose image files if there are any; else those in the archives."""
    if reading.input == "text":
        raise BadInput(
            f"Documents are read from a folder or a table. If {reading.path} holds some, unpack it."
        )
    if not holds_pictures(files):
        raise _no_pictures(reading, _suffixes(files.names))
    reading.only(f"{reading.path}, which holds images", "label")
    loose = files.having(SUFFIXES)
    items, others = _loose(files, loose, reading) if loose.any() else _archived(files, reading, memory)
    if reading.label:
        items = labelled_by(items, reading.label)
    if not (ignored := sorted(others.keys() - {".cls", ""})):
        return items
    sentence = f"Ignored for not being images: files ending in {listed(ignored)}."
    return items.noting(Note("files-ignored", sentence, suffixes=ignored[:12]))


def _loose(files: Listing, pictures: np.ndarray, reading: Reading) -> tuple[Items, Counter[str]]:
    """The items, and the suffixes of the other files."""
    chosen = np.flatnonzero(pictures).astype(np.int32)
    entries = Entries(files, chosen, np.empty((len(chosen), 0), np.int64))
    items = with_folders(Items("images", entries, distinct(_among(files.names, pictures))))
    rest = files.take(~pictures)
    describing = np.array([name.rpartition("/")[2] in METADATA for name in each(rest.names)], bool)
    if describing.any():
        items = with_metadata(items, rest.take(describing).by_name(), reading)
    return items, _suffixes(rest.names[~describing])


def _archived(files: Listing, reading: Reading, memory: Memory | None) -> tuple[Items, Counter[str]]:
    archives = files.take(files.having(ARCHIVES))
    names, places, classes, others = (
        list[np.ndarray](),
        list[np.ndarray](),
        list[np.ndarray](),
        Counter[str](),
    )
    for at in range(len(archives)):
        others += _add_pictures(list_members(archives.file(at), memory), names, places, classes)
    owners = np.repeat(np.arange(len(places), dtype=np.int32), list(map(len, places)))
    if not len(owners):
        raise _no_pictures(reading, others)
    entries = Entries(archives, owners, joined(places))
    items = with_folders(Items("images", entries, joined(names)))
    if others[".cls"]:
        note = Note("labels-from-files", "The labels are those of the .cls files.")
        items = replace(items, labels=joined(classes), notes=(note,))
    return replace(items, ids=distinct(items.ids)), others


def _add_pictures(
    members: Members, names: list[np.ndarray], places: list[np.ndarray], classes: list[np.ndarray]
) -> Counter[str]:
    """Gives the suffixes of the other members. The members' names are used up."""
    pictures = np.fromiter((suffix_of(name) in SUFFIXES for name in each(members.names)), bool)
    own, others = _among(members.names, pictures), _suffixes(members.names[~pictures])
    # WebDataset keeps the class of KEY.jpg in KEY.cls.
    if known := dict(zip(each(members.classes[::2]), each(members.classes[1::2]), strict=True)):
        for batch in batches(own):
            found = [known.get(f"{name.rpartition('.')[0]}.cls", "") for name in batch]
            classes.append(np.array(found, TEXT))
    else:
        classes.append(np.broadcast_to(np.array("", TEXT), len(own)))
    # Without a folder that holds them all, an archive has the ids of the folder that it was made from.
    if start := len(common_folder([*own[:1], *own[-1:]])):
        for at in range(0, len(own), BATCH):
            own[at : at + BATCH] = [name[start:] for name in own[at : at + BATCH].tolist()]
    names.append(own)
    places.append(_among(members.places, pictures))
    return others


def _among(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Without a copy if all are wanted."""
    return values if wanted.all() else values[wanted]


def _suffixes(names: np.ndarray) -> Counter[str]:
    return Counter(suffix_of(name) for name in each(names) if not name.lower().endswith(SYSTEM_FILES))


def _no_pictures(reading: Reading, suffixes: Counter[str]) -> BadInput:
    kinds = [f"{count} {suffix or 'without extension'}" for suffix, count in suffixes.most_common()]
    return BadInput(
        f"{reading.path} holds no images; its files are: {listed(kinds, 6) or 'none'}. "
        "Name one file, or for a folder of documents give --input text."
    )
