"""Arrays as the page's script reads them from JSON."""

import base64
from typing import Any

import numpy as np

from nearfar.report.html.columns import texts

EXACT_INTEGERS = 2**53  # in JavaScript


def packed(values: np.ndarray, dtype: str = "float32") -> dict[str, str]:
    with np.errstate(over="ignore"):
        data = np.ascontiguousarray(values, np.dtype(dtype).newbyteorder("<"))
    return {"dtype": dtype, "base64": base64.b64encode(data.tobytes()).decode()}


def indices(values: np.ndarray) -> dict[str, str]:
    return packed(values, "uint16" if values.max(initial=0) < 2**16 else "int32")


def exact(values: np.ndarray) -> dict[str, Any]:
    """A column's values, unchanged: as `numbers` where the script can hold them, and else as texts."""
    if values.dtype.kind == "f":
        return {"numbers": packed(values, "float32" if values.dtype.itemsize <= 4 else "float64")}
    if values.dtype.kind in "iu":
        reach = max(-int(values.min(initial=0)), int(values.max(initial=0)))
        if reach <= EXACT_INTEGERS:
            return {"numbers": packed(values, "int32" if reach < 2**31 else "float64")}
    codes: dict[str, int] = {}
    found = np.array([codes.setdefault(text, len(codes)) for text in texts(values)], int)
    return {"texts": list(codes), "codes": indices(found), "plain": values.dtype.kind not in "OUT"}
