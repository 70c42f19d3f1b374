"""Columns of dates and times."""

import re
from contextlib import suppress

import numpy as np

from nearfar.storage.readers.tables.numbers import MISSING

# How a column's first date starts, and the layouts that it may then have.
LAYOUTS = {
    r"\d{4}[-/]\d\d[-/]\d\d": ["ISO8601"],
    r"\d\d?\.\d\d?\.\d{4}$": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}$": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d? [A-Z][a-z]{2} \d{4}$": ["%d %b %Y"],
}
UNITS = ("D", "s", "ms", "us", "ns")


def read_dates(cells: np.ndarray) -> np.ndarray | None:
    """datetime64 in the coarsest unit that loses nothing, with zoned times in UTC.

    None unless all cells are dates or gaps, and where day and month could be either way round.
    """
    first = next((cell for cell in cells[:1000].tolist() if cell.lower() not in MISSING), "")
    layouts = next((found for start, found in LAYOUTS.items() if re.match(start, first)), None)
    if layouts is None:
        return None
    import pandas as pd

    texts, readings = [None if cell.lower() in MISSING else cell for cell in cells.tolist()], []
    for layout in layouts:
        with suppress(ValueError):
            readings.append(pd.to_datetime(texts, format=layout, utc=True).tz_localize(None).to_numpy())
    if len(readings) != 1:
        return None
    rounded = (readings[0].astype(f"M8[{unit}]") for unit in UNITS)
    return next(dates for dates in rounded if np.array_equal(dates, readings[0], equal_nan=True))
