"""From a source to a bank."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfar import __version__
from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.core import bank as banks
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.segments import Map
from nearfar.storage.core.store import Store
from nearfar.storage.ingest.framing import Need
from nearfar.storage.ingest.pictures import Gallery
from nearfar.storage.ingest.rows import Thumbnails, rows_bank
from nearfar.storage.readers.images.entries import Entries
from nearfar.storage.readers.items import SQUARE_KINDS, Items, as_text, distinct, each, naming
from nearfar.storage.readers.labels import with_label_file, with_labels
from nearfar.storage.readers.locations import File, explained, local_file
from nearfar.storage.readers.remote import is_remote
from nearfar.storage.readers.sources import Located, locate, read_source
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.reading import Reading

VERSION = 2  # of what the readers make of a file


@dataclass(frozen=True)
class Request:
    reading: Reading
    seed: int = 0  # of the sample
    data: Any = None  # in memory, instead of the path
    labels: Any = None
    like: Bank | None = None  # of the map on which these items will be placed
    need: Need | None = None  # of the encoder
    ids: Any = None  # of the items of `data`
    local_workers: bool = False  # they are on this machine, so they see its files


def ingest(request: Request, store: Store, here: Map, on_workers: Map) -> tuple[Bank, bool]:
    """The bank, and whether it was reused."""
    reading = request.reading
    if reading.path.startswith("banks/") and (stored := _stored(store, reading)):
        return stored, True
    source = locate(reading, request.data is not None)
    about = _unchanged(source, request)
    if about and (ref := store.recall("sources", about)) and (found := store.find(ref.decode())):
        return Bank(found), True
    items = read_source(source, _known(request.like), request.data, store)
    _check_options(items, source, request)
    if not request.local_workers and not _seen_by(on_workers, _some_file(items, source, request.data)):
        on_workers = here
    size = _size(reading)
    if isinstance(items.rows, Entries):
        gallery = Gallery(store, str(source.url), items, on_workers, size, request.need, request.like)
        items = gallery.paged(items, all_taken=not reading.limit and not reading.sample)
        return gallery.bank(_chosen(items, source, request), reading.strict)
    if items.image_shape and request.like and (shape := request.like.image_shape):
        size = shape[1], shape[0]
    items, thumbnails = _chosen(items, source, request), None
    if items.thumbnails is not None:
        items, thumbnails = _with_thumbnails(items, source, store, on_workers)
    bank, reused = rows_bank(store, items, reading.path, size, here, on_workers, thumbnails)
    if about and items.self_contained:
        store.remember("sources", about, bank.ref.encode())
    return bank, reused


def _check_options(items: Items, source: Located, request: Request) -> None:
    """Those that no reader looks at are refused here, where they would be ignored."""
    reading, pictures = source.reading, _pictures(items)
    urls = [source.url or "", source.labels.url if source.labels else ""]
    if reading.storage_options and not any(map(is_remote, urls)) and not (pictures and pictures.are_remote):
        raise BadInput(f"--storage-options applies to s3://, gs:// and az://, and not to {reading.path}.")
    if request.labels is not None and request.reading.label:
        raise BadInput(f"The labels are given twice: as values, and as {request.reading.label}.")
    shape = request.like and request.like.image_shape
    if shape and _size(reading) not in (None, (shape[1], shape[0])):
        raise BadInput(f"--size does not apply: new images are brought to the map's {shape[1]}x{shape[0]}.")


def _pictures(items: Items) -> Entries | None:
    return items.rows if isinstance(items.rows, Entries) else items.thumbnails


def _with_thumbnails(
    items: Items, source: Located, store: Store, on_workers: Map
) -> tuple[Items, Thumbnails]:
    """They come from a bank of the images, of one pixel each, so that none is decoded twice."""
    pictures = Items("images", items.thumbnails, items.ids, taken=items.places)
    gallery = Gallery(store, str(source.url), pictures, on_workers, (1, 1), None, None)
    bank = gallery.bank(pictures, source.reading.strict)[0]
    shown = set(bank.ids.tolist())
    readable = np.fromiter((name in shown for name in each(items.ids)), bool)
    places = np.full(len(items.thumbnails), -1, np.int32)
    places[items.places[readable]] = np.arange(bank.items)
    if not readable.all():
        items = items.warning(
            naming("thumbnails-unreadable", "Unreadable images are black", items.ids[~readable])
        )
    return items, Thumbnails(bank, places)


def _stored(store: Store, reading: Reading) -> Bank | None:
    """By its key, or a unique prefix of it. None leaves the path to be tried as a folder."""
    refs = [ref for ref in store.refs("banks") if ref.startswith(reading.path)]
    if len(refs) != 1:
        return None
    if (found := store.find(refs[0])) is None:
        raise BadInput(f"{refs[0]} is incomplete or damaged. Ingest its source again.")
    bank, defaults = Bank(found), Reading(path=reading.path)
    for name in Reading.model_fields:
        value = getattr(reading, name)
        if value != getattr(defaults, name) and (name, value) != ("input", bank.kind):
            flag = name.replace("_", "-")
            raise BadInput(f"A stored bank is taken as it is, so --{flag} goes with its source instead.")
    return bank


def _unchanged(source: Located, request: Request) -> Any:
    """All that decides the bank of a source in files, known without reading them."""
    if source.url is None or request.labels is not None or request.ids is not None:
        return None
    stamps = [file and file.stamp for file in (source.file, source.labels)]
    listing = source.files.digest if source.files else None
    options = {name: getattr(source.reading, name) for name in Reading.model_fields}
    seed = request.seed if source.reading.sample else None
    like = request.like and request.like.ref
    return [__version__, VERSION, banks.VERSION, options, seed, like, stamps, listing]


def _known(like: Bank | None) -> Known | None:
    if like is None:
        return None
    names = like.ids.tolist() if like.kind in SQUARE_KINDS else like.feature_names
    return Known(names, like.optional("medians")) if names else None


def _some_file(items: Items, source: Located, data: Any) -> File | None:
    """One that the workers would read."""
    if pictures := _pictures(items):
        return pictures.files.file(int(pictures.files.sizes.argmax()))
    if hasattr(data, "store_path") and hasattr(data.store, "root"):  # a zarr array in a folder
        folder = f"{data.store.root}/{data.path}"
        return local_file(f"{folder}/zarr.json") or local_file(f"{folder}/.zarray")
    return source.files.file(0) if source.files else source.file


def _seen_by(on_workers: Map, file: File | None) -> bool:
    """A cluster's workers may not share this machine's folders. The driver then reads for them."""
    return file is None or not file.is_local or all(on_workers(look_for_source, range(8), file))


def look_for_source(_: int, file: File) -> bool:
    found = local_file(file.url)
    return found is not None and found.size == file.size


def _size(reading: Reading) -> tuple[int, int] | None:
    width, _, height = (reading.size or "").partition("x")
    return (int(width), int(height)) if width else None


def _chosen(items: Items, source: Located, request: Request) -> Items:
    """Labels are matched to all items first, so that they stay aligned whatever is left out."""
    if request.ids is not None:
        items = _with_ids(items, request.ids)
    if request.labels is not None:
        items = with_labels(items, request.labels, "the labels")
    elif source.labels:
        with explained(source.labels.name):
            items = with_label_file(items, source.labels)
    if items.skipped is not None:
        items = items.take(np.flatnonzero(~items.skipped))
    count, limit, sample = len(items.ids), source.reading.limit, source.reading.sample
    if not count:
        raise BadInput(f"No item of {request.reading.path} is left to map.")
    if limit and limit < count:
        note = Note("limited", f"Only the first {limit} items were taken.", count=limit)
        return items.take(np.arange(limit)).noting(note)
    if sample and sample < count:
        chosen = np.sort(np.random.default_rng(request.seed).choice(count, sample, replace=False))
        sentence = f"The items are a sample of {sample} from {count}, with seed {request.seed}."
        return items.take(chosen).noting(Note("sampled", sentence, count=sample, of=count, seed=request.seed))
    return items


def _with_ids(items: Items, given: Any) -> Items:
    values = np.asarray(given)
    if values.ndim != 1 or len(values) != len(items.ids):
        raise BadInput(f"There are {len(items.ids)} items, but the ids have the shape {values.shape}.")
    ids = as_text(values)
    if (ids == "").any():
        raise BadInput(f"The id of item {int((ids == '').argmax())} is empty.")
    names, counts = np.unique(ids, return_counts=True)
    if (counts > 1).any():
        raise BadInput(f"The ids must differ, and {names[counts.argmax()]!r} stands {counts.max()} times.")
    return replace(items, ids=distinct(ids), notes=tuple(n for n in items.notes if n.code != "ids-chosen"))
