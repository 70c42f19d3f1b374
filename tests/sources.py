"""Reading a source as the readers' tests do."""

import os

from nearfar.storage.readers.arrays.arrays import in_memory
from nearfar.storage.readers.labels import with_label_file
from nearfar.storage.readers.sources import locate, read_source
from nearfar.storage.reading import Reading


def read(source, known=None, **options):
    given = not isinstance(source, str | os.PathLike)
    located = locate(Reading(path="array" if given else source, **options), given)
    items = read_source(located, known, source if given else None)
    return with_label_file(items, located.labels) if located.labels else items


def saved(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def rows_of(items):
    rows = in_memory(items.rows)
    return rows.toarray() if hasattr(rows, "toarray") else rows


def said(items):
    return " ".join([*items.notes, *items.warnings])
