"""Numbers as people and spreadsheets write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

MISSING = {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "?", "-", "--", ".", "\u2013", "\u2014"}
MISSING |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!"}

_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
)
_SIGNS |= {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}  # full-width forms
_CURRENCY = re.compile(r"\s*(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF)\b)\s*")
_VECTOR = re.compile(r"(array\()?\[\s*(np\.\w+\()?(-?\.?\d|nan)[-+.\w)]*[\s,]+(np\.\w+\()?(-?\.?\d|nan)")
_FORMS = [
    re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:{group}\d\d)*[{group} ']\d{{3}})+)(?:{mark}\d*)?|{mark}\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in ((r"\.", ","), (",", r"\."))
]


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # float64; NaN where a cell is missing or is text
    text: np.ndarray  # the cells that are neither a number nor missing
    # The cells, such as 1,234, that either decimal mark could explain, where nothing tells which.
    ambiguous: np.ndarray

    @property
    def is_numeric(self) -> bool:
        return bool((~np.isnan(self.values)).sum() > self.text.sum())


@lru_cache(maxsize=2**16)
def readings(cell: str) -> tuple[float, float]:
    """The cell's value with a decimal point, and with a decimal comma; NaN where it has none."""
    if len(cell) > 64:
        return np.nan, np.nan
    text = _CURRENCY.sub("", cell.translate(_SIGNS)).removeprefix("'").strip()
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return float(text), float(text)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    digits = text.replace(" ", "").replace("'", "")
    point = float(digits.replace(",", "")) if _FORMS[0].fullmatch(text) else np.nan
    comma = float(digits.replace(".", "").replace(",", ".")) if _FORMS[1].fullmatch(text) else np.nan
    return point / scale, comma / scale


def is_number(cell: str) -> bool:
    return not all(value != value for value in readings(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def is_vector(cell: str) -> bool:
    return bool(_VECTOR.match(cell)) and cell.endswith(("]", ")"))


def has_fractions(values: np.ndarray) -> bool:
    return bool((values > np.floor(values)).any())


def decimal_mark(cells: np.ndarray, separator: str) -> str | None:
    """point or comma, by the cells that only one of them explains. None where nothing tells."""
    commas = cells[np.strings.find(cells, ",") >= 0][:20_000].tolist()
    if separator != ";" and not any(map(is_number, commas)):
        return "point"
    points = cells[np.strings.find(cells, ".") >= 0][:20_000].tolist()
    return _evidence(*_both([*commas, *points]))


def read_numbers(cells: np.ndarray, mark: str | None) -> Numbers:
    none = np.zeros(len(cells), bool)
    # Python reads 1_2 as twelve.
    if mark == "point" and not (np.strings.find(cells, "_") >= 0).any():
        for gaps in ((), ("", "NA", "?")):
            with suppress(ValueError):
                for gap in gaps:
                    cells = np.where(cells == gap, "nan", cells)
                return Numbers(cells.astype(np.float64), none, none)
    words = cells.tolist()
    point, comma = _both(words)
    mark = _evidence(point, comma) or mark
    first, second = (comma, point) if mark == "comma" else (point, comma)
    values = np.where(np.isnan(first), second, first)
    text = np.isnan(values)
    text[text] = [not is_missing(words[at]) for at in np.flatnonzero(text)]
    return Numbers(values, text, none if mark else (point < comma) | (point > comma))


def _both(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    found = np.array([readings(word) for word in words]).reshape(-1, 2)
    return found[:, 0], found[:, 1]


def _evidence(point: np.ndarray, comma: np.ndarray) -> str | None:
    lead = int(np.isnan(comma).sum() - np.isnan(point).sum())
    return "point" if lead > 0 else "comma" if lead < 0 else None
