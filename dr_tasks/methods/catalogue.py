"""The methods' descriptions for `nearfar methods`, without the seconds that importing every method takes.

Those of the built-in methods are kept in the user's cache folder, under a hash of the source files.
"""

import hashlib
import json
import os
import uuid
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from nearfar.dr_tasks.methods import ENTRY_POINTS


def descriptions(name: str | None = None) -> list[dict[str, Any]]:
    """Of one method, or of all."""
    known = _built_in()
    added = sorted(entry_points(group=ENTRY_POINTS).names - known.keys())
    return [known.get(one.lower()) or _described(one) for one in ([name] if name else [*known, *added])]


def _described(name: str) -> dict[str, Any]:
    from nearfar.dr_tasks.methods.registry import describe, find_method

    return describe(find_method(name))


def _built_in() -> dict[str, dict[str, Any]]:
    sources = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        sources.update(path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nearfar")  # noqa: PTH111
    file = cache / f"methods-{sources.hexdigest()[:16]}.json"
    with suppress(OSError, ValueError):
        return json.loads(file.read_bytes())
    from nearfar.dr_tasks.methods.registry import BUILT_IN

    found = {name: _described(name) for name in BUILT_IN}
    with suppress(OSError):  # a read-only home only costs time
        cache.mkdir(parents=True, exist_ok=True)
        partial = cache / f"{uuid.uuid4().hex}.partial"
        partial.write_text(json.dumps(found))
        partial.replace(file)
    return found
