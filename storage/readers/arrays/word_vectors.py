"""Word vectors as word2vec and fastText write them: a line "COUNT LENGTH", then a line for each word."""

import io
import re

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT, Items, distinct
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.tables.numbers import is_number

_SIZES = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d+)[ \t]+(\d+)\s*[\r\n]")
_BLANKS = re.compile(r"[ \t]+")  # a word may hold any other kind of space


def is_word2vec(file: File, head: bytes) -> bool:
    if not (sizes := _SIZES.match(head)) or (length := int(sizes[2])) < 2:
        return False
    line = re.split(rb"[\r\n]", file.head(2**12 + 32 * min(length, 2**18))[sizes.end() :], maxsplit=1)[0]
    cells = _BLANKS.split(line.decode(errors="replace").strip(" \t\r"))
    return len(cells) == length + 1 and all(map(is_number, cells[1:]))


def word_items(file: File) -> Items:
    words, rows = [], []
    lines = io.TextIOWrapper(io.BytesIO(file.read()), "utf-8-sig", "backslashreplace")
    filled = ((number, line.strip(" \t\r\n")) for number, line in enumerate(lines, 1) if line.strip())
    count, length = map(int, next(filled)[1].split())
    for number, line in filled:
        cells = _BLANKS.split(line)
        try:
            if len(cells) <= length or (len(cells) > length + 1 and is_number(cells[-length - 1])):
                raise ValueError(f"it has {len(cells) - 1}")
            rows.append(np.array(cells[-length:], np.float64))
        except ValueError as error:
            raise BadInput(
                f"{file.name}, line {number}, must hold a word and {length} numbers: {error}."
            ) from None
        words.append(" ".join(cells[:-length]))
    note = Note(
        "word-vectors", f"The first line gives the sizes, and each other a word and its {length} numbers."
    )
    items = Items("features", np.stack(rows), distinct(np.array(words, TEXT)), notes=(note,))
    if count == len(words):
        return items
    sentence = f"The first line announces {count} words, and {len(words)} follow."
    return items.warning(Note("count-differs", sentence, announced=count))
