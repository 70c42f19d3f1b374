"""A digest of the values that a user's object holds while it runs, which its source files do not show.

One file gives many functions through a closure, a partial, an instance or a global that is set from
the command line. Code is only named here: its text counts through the files that define it.
"""

import copyreg
import dis
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash

from nearfar.dr_tasks.methods.source_files import Sources

PLAIN = (str, bytes, int, float, complex, bool, type(None))
GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME")


class HeldValues:
    """Adds to `sources` the module of each function and class that it meets."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._met: dict[int, tuple[int, Any]] = {}  # it holds each object, so that no id is used twice

    def digest(self, value: Any, names: tuple[str, ...] = ()) -> str:
        """`names` are those that the code at hand uses, and so the members that it can read in a module."""
        if type(value) in PLAIN:
            return repr(value)
        if isinstance(value, ModuleType):
            parts = self._module(value, names)
        elif type(value) in (tuple, frozenset):
            parts = self._contents(value, names)
        elif id(value) in self._met:
            return f"object {self._met[id(value)][0]}"
        else:
            self._met[id(value)] = len(self._met), value
            parts = self._contents(value, names)
        return xxhash.xxh3_128_hexdigest(repr([type(value).__name__, *parts]).encode(errors="replace"))

    def _contents(self, value: Any, names: tuple[str, ...]) -> list[str]:
        if type(value) in (set, frozenset):  # their order differs between processes
            return sorted(HeldValues(self.sources).digest(member) for member in value)
        if type(value) in (tuple, list, dict):
            return [
                self.digest(member, names) for member in (value.items() if type(value) is dict else value)
            ]
        if isinstance(value, FunctionType):
            return self._function(value)
        if inspect.isclass(value):
            return self._class(value)
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind not in "OT":
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return [str(value.dtype), str(value.shape), xxhash.xxh3_128_hexdigest(data.data)]
        return [self.digest(type(value)), self.digest(_state(value), names)]

    def _is_users(self, module: str | None) -> bool:
        self.sources.add(module or "builtins")
        return module in self.sources.files or module == "__main__"

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> list[str]:
        name = module.__name__
        if sys.modules.get(name) is not module:
            self.sources.unknown.append(f"the module {name} was not imported by its name")
        is_namespace = getattr(module, "__file__", None) is None and hasattr(module, "__path__")
        if not self._is_users(name) and not is_namespace:
            return [name]
        # A name is followed once, since modules import each other.
        members = {own: vars(module)[own] for own in names if own in vars(module)}
        return [name, *(self.digest(member, _without(names, own)) for own, member in members.items())]

    def _function(self, function: FunctionType) -> list[str]:
        code, module = function.__code__, function.__globals__.get("__name__")
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                cells.append(cell.cell_contents)
        names = _names(code)
        held: list[Any] = [cells, function.__defaults__, function.__kwdefaults__]
        if self._is_users(module) or module not in sys.modules:
            self._check_source(function, module)
            scope = function.__globals__
            read = {name: scope[name] for name in _names(code, GLOBAL_READS) if name in scope}
            # Two lambdas on one line differ only in their columns.
            held += [list(code.co_positions()), vars(function), read]
        elif "<locals>" not in code.co_qualname:
            held = []  # an installed package's version stands for all of it
        elif hasattr(function, "__wrapped__"):  # a package's decorator, whose closure may hold caches
            held = [function.__wrapped__, getattr(function, "version", None)]
        return [str(module), code.co_qualname, self.digest(held, names)]

    def _check_source(self, function: FunctionType, module: str | None) -> None:
        file, name = self.sources.files.get(module or ""), function.__code__.co_qualname
        if file is None or function.__code__.co_filename.startswith("<"):
            self.sources.unknown.append(f"{name} is in no source file, as in a notebook")
        elif not file.defines(function.__code__):
            self.sources.unknown.append(f"{name} is not as {file.path} has it now")

    def _class(self, kind: type) -> list[str]:
        if not self._is_users(kind.__module__):
            return [kind.__module__, kind.__qualname__]
        if kind.__module__ not in self.sources.files:
            self.sources.unknown.append(f"{kind.__qualname__} is in no source file, as in a notebook")
        members = {name: member for name, member in vars(kind).items() if _is_written(name, member)}
        return [kind.__module__, kind.__qualname__, self.digest([kind.__bases__, members])]


def _is_written(name: str, member: Any) -> bool:
    """As opposed to what Python, dataclasses and the like add to a class."""
    if isinstance(member, FunctionType):
        return not member.__code__.co_filename.startswith("<") and not hasattr(member, "__wrapped__")
    return not name.startswith(("__", "_abc_"))


def _state(value: Any) -> Any:
    """What a pickle of the object would hold."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return value.func
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    # Behind staticmethod, lru_cache or numba.
    is_wrapper = callable(value) or isinstance(value, classmethod)
    if inner := is_wrapper and (getattr(value, "py_func", None) or getattr(value, "__wrapped__", None)):
        return inner, getattr(value, "version", None)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):  # it pickles an address
        return str(value.dtype), value.shape, value.detach().cpu().flatten().view(torch.uint8).numpy()
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock, an open file or the like, which could not travel to a worker either
        return None
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _names(code: CodeType, operations: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The globals and attributes that the code names, with its inner functions'; or some operations'."""
    found = list(code.co_names)
    if operations:
        found = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found += _names(constant, operations)
    return tuple(name for name in dict.fromkeys(found) if not name.startswith("__"))


def _without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)
