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
from nearfar.storage.readers.items import TEXT, Items, batches, coded, distinct, each, listed
from nearfar.storage.readers.listings import Listing, common_folder, natural_order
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
    order = natural_order(files.names)
    chosen = order[pictures[order]].astype(np.int32)
    entries = Entries(files, chosen, np.empty((len(chosen), 0), np.int64))
    items = with_folders(Items("images", entries, distinct(files.names[chosen])))
    rest = files.take(order[~pictures[order]])
    describing = np.array([name.rpartition("/")[2] in METADATA for name in each(rest.names)], bool)
    if describing.any():
        items = with_metadata(items, rest.take(describing).by_name(), reading)
    return items, _suffixes(rest.names[~describing])


def _archived(files: Listing, reading: Reading, memory: Memory | None) -> tuple[Items, Counter[str]]:
    archives = files.take(files.having(ARCHIVES))
    archives = archives.take(natural_order(archives.names))
    names, places, classes, others = [], [], [], Counter[str]()
    for at in range(len(archives)):
        members = list_members(archives.file(at), memory)
        suffixes, codes = coded(map(suffix_of, each(members.names)))
        pictures = np.array([suffix in SUFFIXES for suffix in suffixes], bool)[codes]
        others += _suffixes(members.names[~pictures])
        names += _without_top_folder(members.names[pictures])
        places.append(members.places[pictures])
        classes.append(_classes(members, pictures))
    owners = np.repeat(np.arange(len(places), dtype=np.int32), list(map(len, places)))
    if not len(owners):
        raise _no_pictures(reading, others)
    entries = Entries(archives, owners, np.concatenate(places))
    items = with_folders(Items("images", entries, np.concatenate(names)))
    if others[".cls"]:
        note = Note("labels-from-files", "The labels are those of the .cls files.")
        items = replace(items, labels=np.concatenate(classes), notes=(note,))
    return replace(items, ids=distinct(items.ids)), others


def _without_top_folder(names: np.ndarray) -> list[np.ndarray]:
    """In parts. An archive then has the ids of the folder that it was made from."""
    ends = [*names[:1].tolist(), *names[-1:].tolist()]
    start = len(common_folder(ends))
    return [np.array([name[start:] for name in batch], TEXT) for batch in batches(names)]


def _classes(members: Members, pictures: np.ndarray) -> np.ndarray:
    """WebDataset keeps the class of KEY.jpg in KEY.cls."""
    given = members.classes != ""
    if not given.any():
        return np.zeros(pictures.sum(), TEXT)
    classes = dict(zip(each(members.names[given]), each(members.classes[given]), strict=True))
    keys = (name.rpartition(".")[0] for name in each(members.names[pictures]))
    return np.array([classes.get(f"{key}.cls", "") for key in keys], TEXT)


def _suffixes(names: np.ndarray) -> Counter[str]:
    return Counter(suffix_of(name) for name in each(names) if not name.lower().endswith(SYSTEM_FILES))


def _no_pictures(reading: Reading, suffixes: Counter[str]) -> BadInput:
    kinds = [f"{count} {suffix or 'without extension'}" for suffix, count in suffixes.most_common()]
    return BadInput(
        f"{reading.path} holds no images; its files are: {listed(kinds, 6) or 'none'}. "
        "Name one file, or for a folder of documents give --input text."
    )
