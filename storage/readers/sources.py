"""From a source's name to its files, and from those to its items."""

from dataclasses import dataclass, replace
from typing import Any

from nearfar.errors import BadInput, unknown
from nearfar.storage.datasets import named
from nearfar.storage.datasets.generated import GENERATORS, generate
from nearfar.storage.readers.formats import file_items, folder_items
from nearfar.storage.readers.items import Items
from nearfar.storage.readers.listings import Listing, files_under
from nearfar.storage.readers.locations import File, absolute, explained, find_file, require_file
from nearfar.storage.readers.memory import Memory
from nearfar.storage.readers.objects import object_items
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.reading import Reading


@dataclass(frozen=True)
class Located:
    """A source, before any of it is read. If its files are unchanged, so are its items."""

    reading: Reading  # with a named set's defaults, and without `label` where that is a file
    url: str | None = None  # None for what is in memory, bundled or generated
    file: File | None = None  # where the source is one file
    files: Listing | None = None  # of a folder or a glob
    labels: File | None = None


def locate(reading: Reading, in_memory: bool) -> Located:
    """A path that exists comes before a name."""
    options = tuple(reading.storage_options)
    labels = find_file(absolute(reading.label), options) if reading.label else None
    reading = reading.model_copy(update={"label": None}) if labels else reading
    if in_memory:
        return Located(reading, labels=labels)
    url, name = absolute(reading.path), reading.path.lower()
    if file := find_file(url, options):
        return Located(reading, url, file, labels=labels or _idx_labels(file))
    if files := files_under(url, options):
        return Located(reading, url, files=files, labels=labels)
    if name == "digits" or name.partition(":")[0] in GENERATORS:
        return Located(reading, labels=labels)
    if name not in named.NAMED:
        hint = "" if "/" in name or "." in name else f" {unknown('name', name.partition(':')[0], _names())}"
        raise BadInput(f"There is nothing to read at {reading.path}.{hint}")
    defaults = {k: v for k, v in named.NAMED[name].reading.items() if k not in reading.model_fields_set}
    reading, paths = reading.model_copy(update=defaults), named.fetch(named.NAMED[name])
    if len(paths) == 1:
        return replace(locate(reading.model_copy(update={"path": str(paths[0])}), False), labels=labels)
    files = Listing.of((require_file(str(path)) for path in paths), f"{paths[0].parent}/")
    return Located(reading, str(paths[0].parent), files=files, labels=labels)


def read_source(
    source: Located, known: Known | None, data: Any = None, memory: Memory | None = None
) -> Items:
    """`known`: the features, or the ids, of the map on which these items will be placed."""
    reading, files = source.reading, source.files
    if data is not None:
        with explained("the data"):
            return object_items(data, reading, known)
    if source.url is None:
        reading.only(reading.path)
        return named.digits() if reading.path.lower() == "digits" else generate(reading.path)
    with explained(source.file.name if source.file else reading.path):
        if source.file:
            return file_items(source.file, reading, known, memory)
        assert files is not None
        if all(name in files for name in named.NAMED["mnist"].files):
            reading.only(f"{reading.path}, which holds images")
            by_name = files.by_name()
            return named.idx_set([by_name[name] for name in named.NAMED["mnist"].files])
        return folder_items(source.url, files, reading, known, memory)


def _idx_labels(file: File) -> File | None:
    beside = file.name.replace("images-idx3", "labels-idx1").replace("images.idx3", "labels.idx1")
    return find_file(file.url.removesuffix(file.name) + beside, file.options) if beside != file.name else None


def _names() -> list[str]:
    return ["digits", *named.NAMED, *GENERATORS]
