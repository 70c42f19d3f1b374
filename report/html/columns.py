"""What a map can be coloured by: the labels, the source's other columns, and a table's features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearfar.storage.core.bank import Bank

LABEL = "label"
FEATURES_UP_TO = 500


@dataclass(frozen=True)
class Column:
    name: str
    values: np.ndarray  # floats with NaN for none; or, with levels, their indices with -1 for none
    levels: list[str] | None = None

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return self.values.nbytes + sum(map(len, self.levels or []))

    @property
    def span(self) -> tuple[float, float]:
        """The ends of the colour scale, which leave out the 1% of extremes on each side."""
        known = self.values[np.isfinite(self.values)]
        if not len(known):
            return 0.0, 1.0
        low, high = np.quantile(known, [0.01, 0.99], method="nearest").tolist()
        return (low, high) if low < high else (float(known.min()), float(known.max()))


def column(name: str, values: np.ndarray) -> Column:
    if values.dtype.kind in "fiub":
        return Column(name, values.astype(np.float64))
    from natsort import natsorted  # a repeat does not need it

    texts = values.tolist()
    levels = natsorted(sorted(set(texts) - {""}))
    codes = {level: code for code, level in enumerate(levels)}
    return Column(name, np.array([codes.get(text, -1) for text in texts], np.int32), levels)


def described(bank: Bank, items: np.ndarray) -> list[Column]:
    """The labels, if any, and then the columns that are not features."""
    labels = [] if bank.labels is None else [column(LABEL, bank.labels[items])]
    return labels + [column(name, values[items]) for name, values in bank.columns.items()]


def fitting(offered: list[Column], most_bytes: int) -> tuple[list[Column], list[str]]:
    """Those that fit, in order, and the names of the others."""
    kept, left_out = [], []
    for one in offered:
        if one.size <= most_bytes or one.name == LABEL:
            kept.append(one)
            most_bytes -= one.size
        else:
            left_out.append(one.name)
    return kept, left_out


def feature_names(bank: Bank) -> list[str]:
    """Of a table that is narrow enough to offer each feature in a list."""
    if bank.kind != "features" or bank.image_shape or bank.rows.shape[1] > FEATURES_UP_TO:
        return []
    return bank.feature_names or [f"feature {at + 1}" for at in range(bank.rows.shape[1])]


def features(bank: Bank, items: np.ndarray, most: int = FEATURES_UP_TO) -> list[Column]:
    """The first so many, as they were read, before any preprocessing."""
    if not (names := feature_names(bank)[:most]) or not len(items):
        return []
    rows = bank.rows[items][:, : len(names)]
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return [column(name, values) for name, values in zip(names, rows.T, strict=True)]


def excerpts(bank: Bank, items: np.ndarray) -> list[str] | None:
    """How each text begins, which names it better than its id does."""
    if bank.kind != "text" or "text" not in bank.columns:
        return None
    return [text[:80] for text in bank.columns["text"][items]]
