"""A run's study, written as the command and the file that repeat it."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from nearfar.storage.core.records import RunRecord


def command_of(record: RunRecord) -> str:
    """From any folder, and without `--recompute`, which would make other maps."""
    words, kept = iter(shlex.split(record.command or "")), []
    for word in words:
        if word == "--recompute":
            next(words, None)
        elif not word.startswith("--recompute="):
            kept.append(word)
    return f"cd {shlex.quote(record.folder)} && {shlex.join(kept)}" if record.folder else shlex.join(kept)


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
