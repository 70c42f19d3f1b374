"""The natural order of names, for more of them than memory holds."""

import marshal
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypeVar

Row = TypeVar("Row", bound=tuple)

_DIGITS = re.compile(r"\d+")


def in_natural_order(rows: Iterable[Row]) -> Iterator[Row]:
    """By the name that starts each row: img2 before img10, folder by folder, in any letter case.

    Rows hold texts and numbers. Those of one name keep their order.
    """
    # A database without a name sorts in a few megabytes, and keeps the rest in temporary files.
    with closing(sqlite3.connect("")) as table:
        table.execute("CREATE TABLE rows (key BLOB, row BLOB)")
        keyed = ((_natural_key(row[0]), marshal.dumps(row)) for row in rows)
        table.executemany("INSERT INTO rows VALUES (?, ?)", keyed)
        for (row,) in table.execute("SELECT row FROM rows ORDER BY key, rowid"):
            yield marshal.loads(row)


def _natural_key(name: str) -> bytes:
    """A number is its length, then its digits."""

    def number(match: re.Match[str]) -> str:
        digits = str(int(match[0]))
        return f"\x02{chr(len(digits))}{digits}"

    plain = unicodedata.normalize("NFD", name).casefold().replace("/", "\x01")
    return f"{_DIGITS.sub(number, plain)}\x00{name}".encode()
