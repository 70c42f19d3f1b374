"""A run's study, written as the file that repeats it."""

import json
import re
from collections.abc import Mapping
from typing import Any


def study_file(study: Mapping[str, Any]) -> str:
    """TOML: the plain keys, then a table for each source and method."""
    tables = {key: study[key] for key in ("sources", "methods") if study.get(key)}
    blocks = ["\n".join(_pairs({key: value for key, value in study.items() if key not in tables}))]
    blocks += ["\n".join([f"[[{key}]]", *_pairs(table)]) for key, own in tables.items() for table in own]
    return "\n\n".join(blocks).strip()


def _pairs(table: Mapping[str, Any]) -> list[str]:
    """TOML has no null; leaving the key out asks for the default."""
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"
        for key, value in table.items()
        if value is not None
    ]


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
