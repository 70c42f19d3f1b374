"""Tables with a column that names image files."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.images.entries import Entries
from nearfar.storage.readers.images.pictures import SUFFIXES
from nearfar.storage.readers.items import TEXT, Items, distinct, listed
from nearfar.storage.readers.listings import files_at
from nearfar.storage.readers.locations import File, absolute, find_file, suffix_of
from nearfar.storage.readers.tables.features import described, id_column, set_aside
from nearfar.storage.readers.tables.table import Table
from nearfar.storage.reading import Reading

# A table with this many columns of numbers beside its file names holds features of those files.
FEATURES_FROM = 20
TRIED = 50  # the rows that decide whether a column names images


def manifest_items(table: Table, files: Mapping[str, File], reading: Reading) -> Items | None:
    """None unless a column names image files. `files`: the table's own, by the names in `table.files`."""
    asked = table.find(reading.variable) if reading.variable else None
    if reading.variable and asked is None:
        return None
    columns = [at for at in _path_columns(table, reading) if asked in (None, at)]
    if not columns:
        return None
    numeric = sum(table.numbers(at).is_numeric for at in range(min(len(table.names), 4 * FEATURES_FROM)))
    if asked is None and numeric >= FEATURES_FROM:
        return None
    there = [at for at in columns if _are_there(table, at, files, reading)]
    if not there:
        if asked is None and numeric >= 2:
            return None
        first = _urls(table, columns[0], files, 1)[0]
        raise BadInput(f"{table.source} lists images that are not there, such as {first}.")
    if len(there) > 1:
        titles = listed([table.titles[at] for at in there])
        raise BadInput(f"{table.source} has several columns of images. Choose one with --variable: {titles}.")
    (column,), ids = there, id_column(table, [])
    items = described(table, reading, "images", column if ids is None else ids, list(range(len(table.names))))
    if ids is None and table.files is not None:
        items = replace(items, ids=distinct(np.array(_from_root(table, column), TEXT)))
    title = table.titles[column]
    advice = f" To map the table's numbers instead: --drop {title}" if numeric >= 2 else ""
    note = Note("images-listed", f"The items are the images that {title!r} names.{advice}", name=title)
    return replace(items, rows=_entries(table, column, files, reading), self_contained=False).noting(note)


def with_listed_thumbnails(items: Items, table: Table, files: Mapping[str, File], reading: Reading) -> Items:
    """Features with the images that a column of their table names, if one does."""
    for at in _path_columns(table, reading):
        if _are_there(table, at, files, reading):
            items = replace(items, thumbnails=_entries(table, at, files, reading), self_contained=False)
            return items.noting(thumbnails_note(table.titles[at]))
    return items


def thumbnails_note(column: str) -> Note:
    return Note("thumbnails", f"The images of {column!r} are the thumbnails.", name=column)


def _path_columns(table: Table, reading: Reading) -> list[int]:
    def names_pictures(cells: np.ndarray) -> bool:
        names = cells.tolist() if cells.dtype.kind == "T" else []
        return 2 * sum(suffix_of(name) in SUFFIXES for name in names) > len(cells)

    aside = set(set_aside(table, reading))
    return [at for at, cells in enumerate(table.columns) if at not in aside and names_pictures(cells[:TRIED])]


def _are_there(table: Table, column: int, files: Mapping[str, File], reading: Reading) -> bool:
    return any(find_file(url, tuple(reading.storage_options)) for url in _urls(table, column, files, TRIED))


def _entries(table: Table, column: int, files: Mapping[str, File], reading: Reading) -> Entries:
    return Entries.loose(files_at(_urls(table, column, files, table.length), tuple(reading.storage_options)))


def _urls(table: Table, column: int, files: Mapping[str, File], count: int) -> list[str]:
    """Of the first rows. Each path is taken from the folder of the file in which its row stands."""
    paths = [path.replace("\\", "/").removeprefix("./") for path in table.columns[column][:count].tolist()]
    owners = [next(iter(files))] * len(paths) if table.files is None else table.files[:count].tolist()
    pairs = zip(paths, owners, strict=True)
    return [absolute(path if _is_whole(path) else f"{files[owner].folder}/{path}") for path, owner in pairs]


def _from_root(table: Table, column: int) -> list[str]:
    """The paths from the folder that holds all the manifests, so that equal names stay apart."""
    assert table.files is not None
    pairs = zip(table.text(column).tolist(), table.files.tolist(), strict=True)
    return [path if _is_whole(path) else owner[: owner.rfind("/") + 1] + path for path, owner in pairs]


def _is_whole(path: str) -> bool:
    return "://" in path or bool(re.match(r"[/~]|\w:[/\\]", path))
