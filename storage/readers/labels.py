"""Labels from a file or from Python, matched to the items by id or by order."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import is_idx, read_plain_array
from nearfar.storage.readers.items import TEXT, Items, in_file, listed, naming
from nearfar.storage.readers.locations import File, printable
from nearfar.storage.readers.tables.cells import read_grid
from nearfar.storage.readers.tables.frames import TYPED_TABLES, read_table
from nearfar.storage.readers.tables.numbers import is_number
from nearfar.storage.readers.tables.table import LABEL_NAMES, Table, grid_table


def with_labels(items: Items, values: Any, source: str) -> Items:
    array = np.asarray(values)
    array = array.ravel() if array.size == max(array.shape, default=1) else array
    if array.ndim != 1:
        raise BadInput(f"{source} must hold one label for each item, and has the shape {array.shape}.")
    if len(array) != len(items.ids):
        raise BadInput(f"There are {len(array)} labels in {source}, but {len(items.ids)} items.")
    return items.labelled(array)


def with_label_file(items: Items, file: File) -> Items:
    if file.suffix == ".npy" or is_idx(file):
        return with_labels(items, read_plain_array(file), file.name)
    table = _table(file, items.ids)
    # What the source says of its own labels no longer holds.
    items = replace(items, notes=tuple(note for note in items.notes if not note.code.startswith("labels-")))
    items = items.noting(*in_file(table.notes, file.name)).warning(*in_file(table.warnings, file.name))
    others = list(range(len(table.names)))
    key, places = _key(table, items.ids)
    if len(others) == 1 and table.length > 3 and np.array_equal(table.text(0), items.ids):
        raise BadInput(f"{file.name} holds the items' ids, and no labels.")
    if key is not None and places is not None:
        others.remove(key)
        if len(unused := np.delete(table.text(key), places[places >= 0])):
            items = items.noting(
                naming("labels-unused", f"{file.name} also labels what is no item", unused, 5)
            )
        if (places < 0).any():
            absent = items.ids[places < 0]
            raise BadInput(
                f"There are {table.length} labels in {file.name}, and {len(items.ids)} items. "
                f"It has none for {listed(absent, 5)}."
            )
    elif table.length != len(items.ids):
        raise BadInput(f"There are {table.length} labels in {file.name}, but {len(items.ids)} items.")
    else:
        places = np.arange(table.length)
        if len(others) > 1:
            sentence = f"No column of {file.name} holds the items' ids, so its rows go by order."
            items = items.warning(Note("labels-by-order", sentence))
    label, titles = _label_column(table, others), table.titles
    columns = {titles[at]: table.colouring(at)[places] for at in others if at != label}
    if columns:
        sentence = f"The labels are {titles[label]!r} of {file.name}; the rest is kept for colouring."
        items = items.noting(Note("labels-column", sentence, name=titles[label]))
    return replace(items, columns={**items.columns, **columns}).labelled(table.text(label)[places])


def _label_column(table: Table, others: list[int]) -> int:
    """The one named as labels are; else the first whose values repeat, without all being equal."""
    kinds = {at: len(set(table.text(at).tolist())) for at in others if (table.text(at) != "").any()}
    if not kinds:
        raise BadInput(f"{table.source} holds no labels.")
    if (named := table.named(LABEL_NAMES)) in kinds:
        return named
    return next((at for at, count in kinds.items() if 1 < count <= table.length / 2), max(kinds))


def places_of(ids: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each id its row among the keys, or -1. Keys that only count the rows from 1 go by order."""
    wanted, words = [printable(name) for name in ids.tolist()], [printable(key) for key in keys.tolist()]
    counted = [str(number) for number in range(len(wanted) + 1)]
    if wanted == counted[:-1] and sorted(words) == sorted(counted[1:]):
        wanted = counted[1:]
    rows = {word: at for at, word in enumerate(words)}
    places = np.array([rows.get(name, -1) for name in wanted])
    # A list of images often has the file's name without its folder, or without its extension.
    for shorten in (
        lambda name: name.rpartition("/")[2],
        lambda name: name.rpartition("/")[2].rsplit(".", 1)[0],
    ):
        if (places >= 0).any():
            break
        short, rows = [shorten(name) for name in wanted], {shorten(word): at for at, word in enumerate(words)}
        if len(set(short)) == len(short) and len(rows) == len(words):
            places = np.array([rows.get(name, -1) for name in short])
    return places


def _key(table: Table, ids: np.ndarray) -> tuple[int | None, np.ndarray | None]:
    """The column that holds ids, and the row of each item."""
    for at in range(len(table.names) if len(table.names) > 1 else 0):
        keys = table.text(at)
        places = places_of(ids, keys)
        if 2 * (places >= 0).sum() > min(len(ids), len(keys)):
            words, counts = np.unique(keys, return_counts=True)
            if (counts > 1).any():
                raise BadInput(f"{table.source} has several rows for the id {words[counts.argmax()]!r}.")
            return at, places
    return None, None


def _table(file: File, ids: np.ndarray) -> Table:
    if file.suffix in TYPED_TABLES:
        return read_table(file)
    grid = read_grid(file)
    if len(grid.cells) == 1 and grid.cells.shape[1] > 2:  # all on one line
        return Table(file.name, [""], [grid.cells[0]])
    table = grid_table(grid, file.name, "auto", "point", usual=False)
    key = _key(table, ids)[0]
    words = not any(table.names) and not any(
        table.numbers(at).is_numeric for at in range(1, len(table.names))
    )
    if grid.separator == " " and (key is None or (key == 0 and words)):  # the blanks are within the labels
        kept = int(key == 0)
        cells = np.array([[*row[:kept], " ".join(row[kept:]).strip()] for row in grid.cells.tolist()], TEXT)
        grid = replace(grid, cells=cells, lengths=np.full(len(cells), kept + 1))
        table = grid_table(grid, file.name, "auto", "point", usual=False)
    if any(table.names):
        return table
    # One row too many, whose label no item has, is a header.
    last = table.text(len(table.names) - 1)
    extra = table.length == len(ids) + 1 if key is None else table.text(key)[0] not in ids.tolist()
    unnamed = last[0] == "0" and not any(map(is_number, last[1:50].tolist()))  # as pandas heads a series
    if extra and last[0] not in last[1:].tolist() and (unnamed or not is_number(last[0])):
        return grid_table(grid, file.name, "yes", "point")
    return table
