"""From a source to a bank."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nearfar import __version__
from nearfar.errors import BadInput
from nearfar.storage.core import bank as banks
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.segments import Map
from nearfar.storage.core.store import Store
from nearfar.storage.ingest.framing import Need
from nearfar.storage.ingest.pictures import Gallery
from nearfar.storage.ingest.rows import rows_bank
from nearfar.storage.readers.items import SQUARE_KINDS, Items
from nearfar.storage.readers.labels import with_label_file, with_labels
from nearfar.storage.readers.locations import File, explained, find_file
from nearfar.storage.readers.sources import Located, locate, read_source
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.reading import Reading


@dataclass(frozen=True)
class Request:
    reading: Reading
    seed: int = 0  # of the sample
    data: Any = None  # in memory, instead of the path
    labels: Any = None
    like: Bank | None = None  # of the map on which these items will be placed
    need: Need | None = None  # of the encoder


def ingest(request: Request, store: Store, here: Map, on_workers: Map) -> tuple[Bank, bool]:
    """The bank, and whether it was reused."""
    reading = request.reading
    if reading.path.startswith("banks/") and (stored := _stored(store, reading)):
        return stored, True
    source = locate(reading, request.data is not None)
    about = _unchanged(source, request)
    if about and (ref := store.recall("sources", about)) and (found := store.find(ref.decode())):
        return Bank(found), True
    items = read_source(source, _known(request.like), request.data)
    if not _seen_by(on_workers, source.file or next(iter(source.files.values()), None)):
        on_workers = here
    size = _size(reading)
    if isinstance(items.rows, list):
        gallery = Gallery(store, str(source.url), items, on_workers)
        items = _chosen(gallery.paged(items), source, request)
        return gallery.bank(items, size, request.need, request.like, reading.strict)
    if items.image_shape and request.like and (shape := request.like.image_shape):
        size = shape[1], shape[0]
    bank, reused = rows_bank(store, _chosen(items, source, request), reading.path, size, here, on_workers)
    if about:
        store.remember("sources", about, bank.ref.encode())
    return bank, reused


def _stored(store: Store, reading: Reading) -> Bank | None:
    """By its key, or a unique prefix of it. None leaves the path to be tried as a folder."""
    refs = [ref for ref in store.refs("banks") if ref.startswith(reading.path)]
    if len(refs) != 1:
        return None
    if asked := [name for name in ("limit", "sample", "label", "drop", "size") if getattr(reading, name)]:
        raise BadInput(f"A stored bank is taken as it is, so --{asked[0]} goes with its source instead.")
    if (found := store.find(refs[0])) is None:
        raise BadInput(f"{refs[0]} is incomplete or damaged. Ingest its source again.")
    return Bank(found)


def _unchanged(source: Located, request: Request) -> Any:
    """All that decides the bank of a source in files, known without reading them."""
    if source.url is None or request.labels is not None:
        return None
    files = [source.file, source.labels, *(source.files[name] for name in sorted(source.files))]
    options = {name: getattr(source.reading, name) for name in Reading.model_fields}
    seed = request.seed if source.reading.sample else None
    like = request.like and request.like.ref
    return [__version__, banks.VERSION, options, seed, like, [file and asdict(file) for file in files]]


def _known(like: Bank | None) -> Known | None:
    if like is None:
        return None
    names = like.ids.tolist() if like.kind in SQUARE_KINDS else like.feature_names
    return Known(names, like.optional("medians")) if names else None


def _seen_by(on_workers: Map, file: File | None) -> bool:
    """A cluster's workers may not share this machine's folders. The driver then reads for them."""
    return file is None or "://" in file.url or all(on_workers(look_for_source, range(8), file))


def look_for_source(_: int, file: File) -> bool:
    found = find_file(file.url)
    return found is not None and found.size == file.size


def _size(reading: Reading) -> tuple[int, int] | None:
    width, _, height = (reading.size or "").partition("x")
    return (int(width), int(height)) if width else None


def _chosen(items: Items, source: Located, request: Request) -> Items:
    """Labels are matched to all items first, so that they stay aligned whatever is left out."""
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
        return items.take(np.arange(limit)).noting(f"Only the first {limit} items were taken.")
    if sample and sample < count:
        chosen = np.sort(np.random.default_rng(request.seed).choice(count, sample, replace=False))
        return items.take(chosen).noting(
            f"The items are a sample of {sample} from {count}, with seed {request.seed}."
        )
    return items
