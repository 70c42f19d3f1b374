"""The thyroid, glass and fish tables as CSV with a header, from the layouts in which they circulate."""

import re
from collections.abc import Iterable

SPECIES = ("Bream", "Whitefish", "Roach", "Parkki", "Smelt", "Pike", "Perch")


def thyroid(text: str) -> str:
    classes = {"1": "normal", "2": "hyper", "3": "hypo"}
    header = "T3 uptake,thyroxin,triiodothyronine,TSH,TSH response"
    return _table(header, ((row[1:], classes[row[0]]) for row in _rows(text)))


def glass(text: str) -> str:
    """With the file's own Id, which counts from 1."""
    rows = _rows(text)
    lines = _table("RI,Na,Mg,Al,Si,K,Ca,Ba,Fe", ((row[1:-1], row[-1]) for row in rows)).splitlines()
    return "".join(
        f"{name},{line}\n" for name, line in zip(["Id", *(row[0] for row in rows)], lines, strict=True)
    )


def fish(text: str) -> str:
    """The archive's own file has a row number, a species code and the sex. A weight of 0 is no weight."""
    rows = _rows(text)
    if len(rows[0]) == 9:
        items = [(row[2:8], SPECIES[int(row[1]) - 1]) for row in rows]
    else:
        items = [(row[:6], row[6]) for row in rows[1:]]
    for values, _ in items:
        values[0] = values[0] if values[0] not in ("", "NA") and float(values[0]) else ""
    return _table("weight,length 1,length 2,length 3,height,width", items)


def _rows(text: str) -> list[list[str]]:
    return [re.split(r",|\s+", line.strip()) for line in text.splitlines() if line.strip()]


def _table(header: str, items: Iterable[tuple[list[str], str]]) -> str:
    lines = (
        ",".join([*(value and repr(float(value)) for value in values), label]) for values, label in items
    )
    return "\n".join([f"{header},class", *lines, ""])
