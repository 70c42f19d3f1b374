"""From the flat options of the command line and of `nearfar.compare` to a study."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from nearfar.errors import BadInput, unknown
from nearfar.flows.study.model import InMemory, Source, Study, validated

ARRAY = "array"  # what data in memory is called


def source_from(source: Any) -> tuple[str, Any]:
    """A path or name, and the data if it is in memory."""
    return (os.fspath(source), None) if isinstance(source, str | os.PathLike) else (ARRAY, source)


def study_from(source: Any, methods: Any, options: Mapping[str, Any]) -> tuple[Study, InMemory]:
    options = {name: value for name, value in options.items() if value is not None}
    valid = [*Study.model_fields, *Source.model_fields, "seed", "labels", "ids"]
    for name in options.keys() - (set(valid) - {"path", "sources", "methods"}):
        raise unknown("option", name, sorted(set(valid) - {"path", "sources", "methods"}))
    path, data = source_from(source)
    ids = options.pop("ids", None)
    if ids is not None and data is None:
        raise BadInput(f"ids= names the items of data in memory, and {path} has ids of its own.")
    client = None if isinstance(options.get("scheduler", ""), str) else options.pop("scheduler")
    labels = options.pop("labels", None) if "labels" in options else options.pop("label", None)
    if isinstance(labels, str | int | os.PathLike):
        options["label"], labels = labels, None
    if "seed" in options:
        seed = options.pop("seed")
        options["seeds"] = list(seed) if isinstance(seed, list | tuple | range) else [seed]
    if isinstance(options.get("recompute"), str):
        options["recompute"] = [options["recompute"]]

    embeddings = options.pop("embeddings", {})
    if not isinstance(embeddings, Mapping):
        raise BadInput("embeddings maps each name to an array or a file.")
    maps = {name: value for name, value in embeddings.items() if not isinstance(value, str | os.PathLike)}
    functions: dict[str, Any] = {}
    listed = (
        methods if isinstance(methods, Iterable) and not isinstance(methods, str | Mapping) else [methods]
    )
    values = {name: value for name, value in options.items() if name in Study.model_fields}
    values |= {
        "sources": [{"path": path} | {name: value for name, value in options.items() if name not in values}],
        "methods": [_choice(method, functions) for method in listed if method],
        "embeddings": {**embeddings, **dict.fromkeys(maps, ARRAY)},
    }
    study = validated(Study, values)
    return study, InMemory({} if data is None else {path: data}, labels, ids, functions, maps, client)


def _choice(method: Any, functions: dict[str, Any]) -> Any:
    """A function or a Method record is replaced by a name, under which it is kept in `functions`."""
    if isinstance(method, str):
        return method
    from nearfar.dr_tasks.methods.own import name_of
    from nearfar.dr_tasks.methods.registry import is_own

    choice = {"method": method} if is_own(method) else method
    if not isinstance(choice, Mapping) or not is_own(function := choice.get("method")):
        return choice
    key = f"function {len(functions) + 1}"
    functions[key] = function
    return {"name": name_of(function).strip("<>"), **choice, "method": key}
