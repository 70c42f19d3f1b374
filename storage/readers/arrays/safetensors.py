"""safetensors: a JSON header, and after it each tensor's bytes, whose rows the workers read."""

import json
import math
from functools import partial
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.storage.readers.arrays.arrays import stored_rows
from nearfar.storage.readers.arrays.variables import Variable
from nearfar.storage.readers.items import LazyRows, transformed
from nearfar.storage.readers.locations import File

TYPES = {"BOOL": "?", "BF16": "<u2"}
TYPES |= {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IUF" for size in (1, 2, 4, 8)}
LONGEST_HEADER = 10**8  # bytes, as the format states


def tensor_variables(file: File) -> dict[str, Variable]:
    with file.unpacked() as stream:
        if not 0 < (length := int.from_bytes(stream.read(8), "little")) <= LONGEST_HEADER:
            raise BadInput(f"{file.name} is not a safetensors file.")
        tensors = json.loads(stream.read(length))
    return {
        name: Variable(tuple(tensor["shape"]), _dtype(tensor), partial(_rows, file, name, tensor, 8 + length))
        for name, tensor in tensors.items()
        if name != "__metadata__" and tensor["shape"]
    }


def _dtype(tensor: dict[str, Any]) -> np.dtype:
    return np.dtype(np.float32 if tensor["dtype"] == "BF16" else TYPES.get(tensor["dtype"], np.float32))


def _rows(file: File, name: str, tensor: dict[str, Any], base: int) -> Any:
    if tensor["dtype"] not in TYPES:
        raise BadInput(
            f"{name!r} in {file.name} has the type {tensor['dtype']}. Save it as float16 or wider."
        )
    shape, dtype, (start, stop) = (
        tuple(tensor["shape"]),
        np.dtype(TYPES[tensor["dtype"]]),
        tensor["data_offsets"],
    )
    if stop - start != math.prod(shape) * dtype.itemsize or (
        not file.gzipped and base + stop > (file.size or stop + base)
    ):
        raise BadInput(f"{file.name} is cut short or damaged: its header gives {name!r} the shape {shape}.")
    file.check_expansion(stop - start)
    rows = stored_rows(file.unpacked, base + start, (shape, False, dtype), not file.gzipped)
    assert isinstance(rows, LazyRows)
    return transformed(rows, _from_bfloat16, shape, np.float32) if tensor["dtype"] == "BF16" else rows


def _from_bfloat16(words: np.ndarray) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    return (words.astype(np.uint32) << 16).view(np.float32)
