"""A user's method or encoder: loading it by name, its key, and its way to the workers.

The key covers the bytes of the user's own source files, the versions of the installed packages that
those import, and the values that the object holds. Where the source cannot be known the key is new
every time, so nothing stale is reused.
"""

import hashlib
import json
import os
import sys
import threading
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module, invalidate_caches, reload
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import psutil

from nearfar.dr_tasks.methods.held_values import HeldValues
from nearfar.dr_tasks.methods.source_files import SourceFile, Sources
from nearfar.errors import BadInput

_STARTED = uuid.uuid4().hex
# The digest of the text from which this process last ran each module, where that is known.
_loaded: dict[str, str] = {}
_importing = threading.RLock()  # so that no task reads a module's values while another runs it again


@dataclass(frozen=True)
class UserCode:
    """Unpickling it lets a worker import the user's modules as they were when the key was made."""

    key: str
    unknown: str | None  # why the source cannot be known
    files: Mapping[str, SourceFile] = field(repr=False)
    process: str  # that made the key

    def __reduce__(self) -> tuple:
        return _arrived, (self.key, self.unknown, self.files, self.process)


def load(path: str) -> Any:
    """`module:name`, from the current folder or the import path, as its files read now."""
    name, _, attribute = path.partition(":")
    if os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.append(os.getcwd())  # noqa: PTH109
    invalidate_caches()
    try:
        (sources := Sources()).add(name)
        with _importing:
            _refresh(sources.files, always=name)
            module = import_module(name)
            _loaded.update({own: file.digest for own, file in sources.files.items() if own in sys.modules})
            return reduce(getattr, attribute.split("."), module)
    except Exception as error:  # the user's module may raise anything
        raise BadInput(f"Cannot load {path}: {type(error).__name__}: {error}") from None


def identify(value: Any, path: str | None = None) -> UserCode:
    """The key of a function, a record or a parameter's value. `path` is its `module:name`, if it has one.

    The user's modules that it uses are also marked to travel to workers by value.
    """
    sources = Sources()
    if path:
        sources.add(path.partition(":")[0])
    try:
        with _importing:
            held = HeldValues(sources).digest(value)
    except RecursionError:
        held = ""
        sources.unknown.append("the values that it holds are nested too deeply")
    # A function imports these when it runs, and must then get the text that the key stands for.
    late = Sources()
    for name in sorted(sources.late & sources.files.keys()):
        late.add(name)
    try:
        with _importing:
            _refresh(late.files)
    except Exception as error:
        sources.unknown.append(f"a module that it imports fails with {type(error).__name__}")
    for name in sources.files.keys() & sys.modules.keys():
        if sources.files[name].is_python:
            cloudpickle.register_pickle_by_value(sys.modules[name])
    files = {name: file.digest for name, file in sources.files.items()}
    packages = {name: version for name, version in sources.packages.items() if version}
    parts = [uuid.uuid4().hex] if sources.unknown else [held, files, packages]
    key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
    return UserCode(key, next(iter(sources.unknown), None), sources.files, _this_process())


def _this_process() -> str:
    return f"{_STARTED} {os.getpid()}"


def _refresh(files: Mapping[str, SourceFile], always: str | None = None) -> None:
    """Run again each imported module that was edited, and those after it, which may have imported from it."""
    edited = False
    for name, file in files.items():
        if name == "__main__" or not file.is_python:
            continue
        if _loaded.get(name) != file.digest:
            # Python trusts cached bytecode after an edit that keeps the size and the second.
            with suppress(OSError):
                Path(cache_from_source(file.path)).unlink()
        if name in sys.modules:
            edited = edited or _may_differ(name, file)
            if edited or name == always:
                reload(sys.modules[name])
                _loaded[name] = file.digest


def _may_differ(name: str, file: SourceFile) -> bool:
    if name in _loaded:
        return _loaded[name] != file.digest
    stat = Path(file.path).stat()
    return max(stat.st_mtime, stat.st_ctime) > psutil.Process().create_time()


class _SentModules:
    """An import hook on a worker, for the modules that a user's function imports when it runs."""

    def __init__(self) -> None:
        self.files: dict[str, SourceFile] = {}

    def receive(self, files: Mapping[str, SourceFile]) -> None:
        sent = {name: file for name, file in files.items() if name != "__main__" and file.is_python}
        if any(name not in self.files or self.files[name].data != file.data for name, file in sent.items()):
            self.files |= sent
            for name in sent:  # a worker outlives an edit
                sys.modules.pop(name, None)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if file := self.files.get(name):
            spec = ModuleSpec(name, self, origin=file.path)  # type: ignore[arg-type]
            spec.has_location = True
            spec.submodule_search_locations = [str(Path(file.path).parent)] if file.is_package else None
            return spec
        inside = [file for own, file in self.files.items() if own.startswith(f"{name}.")]
        if inside and not Path(inside[0].path).exists():  # a folder without __init__.py, on another host
            return ModuleSpec(name, None, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = self.files[module.__name__]
        exec(compile(file.data, file.path, "exec", dont_inherit=True), vars(module))


_sent = _SentModules()


def _arrived(key: str, unknown: str | None, files: Mapping[str, SourceFile], process: str) -> UserCode:
    if process != _this_process():
        _sent.receive(files)
    return UserCode(key, unknown, files, process)
