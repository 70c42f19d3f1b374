"""Parameters as JSON, for records and keys. A user's method may take any object as one."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from nearfar.dr_tasks.methods.user_code import identify


def shown(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they are spelt out. An object that JSON lacks shows as its key."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Mapping):
        return {str(name): shown(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [shown(member) for member in value]
    found = to_jsonable_python(value, fallback=lambda other: identify(other).key, bytes_mode="hex")
    return shown(found) if isinstance(found, dict | list) else found


def is_plain(value: Any) -> bool:
    """Whether it comes back from JSON as it is."""
    if type(value) is dict:
        return all(type(name) is str and is_plain(member) for name, member in value.items())
    if type(value) is list:
        return all(map(is_plain, value))
    return type(value) in (str, int, bool, type(None)) or (type(value) is float and math.isfinite(value))
