"""A map made elsewhere."""

import os
import re

import numpy as np

from nearfar.errors import BadInput
from nearfar.storage.readers.arrays.arrays import read_plain_array
from nearfar.storage.readers.items import TEXT, listed
from nearfar.storage.readers.labels import places_of
from nearfar.storage.readers.locations import explained, require_file
from nearfar.storage.readers.tables.features import id_column
from nearfar.storage.readers.tables.frames import read_table
from nearfar.storage.readers.tables.table import LABEL_NAMES, Table


def read_map(path: str | os.PathLike[str], ids: np.ndarray) -> np.ndarray:
    """float64, (items, dims), in the order of the ids. A table with ids is matched by them."""
    file, ids = require_file(os.fspath(path)), np.asarray(ids, TEXT)
    with explained(file.name):
        found = read_plain_array(file) if file.suffix == ".npy" else _from_table(read_table(file), ids)
    found = found[:, None] if found.ndim == 1 else found
    if found.ndim != 2 or found.dtype.kind not in "iuf" or not found.shape[1]:
        raise BadInput(f"{file.name} must hold a row of coordinates for each item.")
    if len(found) != len(ids):
        raise BadInput(f"The map in {file.name} has {len(found)} rows, but there are {len(ids)} items.")
    if not np.isfinite(found).all():
        row, column = np.argwhere(~np.isfinite(found))[0]
        raise BadInput(f"The map in {file.name} has no finite coordinate {column + 1} for item {ids[row]!r}.")
    return found.astype(np.float64)


def _from_table(table: Table, ids: np.ndarray) -> np.ndarray:
    numbers = [table.numbers(at) for at in range(len(table.names))]
    key = table.named(("id",))
    if key is None:
        key = id_column(table, [at for at, found in enumerate(numbers) if not found.is_numeric])
    axes = [at for at, name in enumerate(table.names) if re.fullmatch(r"dim\d+", name, re.IGNORECASE)] or [
        at
        for at, found in enumerate(numbers)
        if found.is_numeric and at != key and table.names[at].lower() not in LABEL_NAMES
    ]
    coordinates = np.array([table.checked(at, numbers[at]) for at in axes]).reshape(-1, table.length).T
    if key is None:
        return coordinates
    # Exported text that a spreadsheet would run as a formula stands behind an apostrophe.
    own = set(ids.tolist())
    words = [w if w in own else re.sub(r"^'(?=\s*[-=+@]|[\t\r])", "", w) for w in table.text(key).tolist()]
    if len(set(words)) < len(words):
        raise BadInput(f"The map in {table.source} has several rows with the same id.")
    places = places_of(np.strings.strip(ids), np.strings.strip(np.array(words, TEXT)))
    if (places >= 0).all():
        return coordinates[places]
    if table.has_index and words in ([str(n + first) for n in range(len(words))] for first in (0, 1)):
        return coordinates  # pandas or R numbered the rows
    raise BadInput(
        f"The map in {table.source} has {len(words)} rows, and there are {len(ids)} items. "
        f"It lacks the ids {listed(ids[places < 0], 5)}."
    )
