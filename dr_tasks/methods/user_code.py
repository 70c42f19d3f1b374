"""A user's function: loading it by name, and a fingerprint that changes whenever its code does."""

import hashlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from importlib import import_module, reload
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from nearfar.errors import BadInput


def load_function(path: str) -> Callable[..., Any]:
    """`module:function`, from the current folder or the import path, as the file reads now."""
    name, _, attribute = path.partition(":")
    if os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        loaded = name in sys.modules
        module = import_module(name)
        if loaded and _is_users(module) and name != "__main__":
            module = reload(module)
        function = reduce(getattr, attribute.split("."), module)
    except Exception as error:  # the user's module may raise anything
        raise BadInput(f"Cannot load {path}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise BadInput(f"{path} is not a function.")
    return function


def fingerprint(function: Callable[..., Any]) -> str:
    """Of the code that would run: the function's, that of the user's functions that it reaches, the
    values that they read, and the versions of the installed packages that they use.

    The user's modules that it reaches are also marked to travel to workers by value.
    """
    return hashlib.sha256(repr(list(_parts(function, set()))).encode()).hexdigest()[:24]


def _parts(value: Any, seen: set[int], names: tuple[str, ...] = ()) -> Iterator[Any]:
    if isinstance(value, ModuleType):
        yield from _module_parts(value, seen, names)
    elif isinstance(value, partial):
        yield from _parts((value.func, value.args, value.keywords), seen)
    elif isinstance(value, MethodType):
        yield from _parts((value.__func__, value.__self__), seen)
    elif isinstance(value, str | bytes | int | float | complex | None):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple | list | dict):
        if isinstance(value, tuple) or id(value) not in seen:
            seen |= set() if isinstance(value, tuple) else {id(value)}
            for member in value.items() if isinstance(value, dict) else value:
                yield from _parts(member, seen, names)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _parts(value.co_consts, seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield from _object_parts(value, seen)


def _object_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    inner = getattr(value, "__wrapped__", None) or getattr(value, "py_func", None)
    if inner is not None:  # behind a decorator, such as numba's
        yield from _parts(inner, seen)
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    mine = home is None or _is_users(home)
    if home is not None:
        yield from _module_parts(home, seen, ())
    if isinstance(value, FunctionType) and mine:
        names = tuple(_names(value.__code__))
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        read = [(name, value.__globals__[name]) for name in names if name in value.__globals__]
        # A module imported inside the function is not among its globals.
        imported = [module for name in names if (module := _users_module(name, value))]
        yield from _parts((value.__code__, value.__defaults__, value.__kwdefaults__), seen)
        yield from _parts((*cells, *read, *imported), seen, names)
    elif inspect.isclass(value) and mine:
        members = [
            (name, member)
            for name, member in vars(value).items()
            if not name.startswith("__") or callable(member)
        ]
        yield from _parts((*members, *value.__bases__), seen)
    elif inspect.isclass(value) or inspect.isroutine(value) or inner is not None:
        yield getattr(value, "__qualname__", type(value).__name__)
    elif home is not None and mine and hasattr(value, "__dict__"):
        yield from _parts((type(value), *vars(value).items()), seen)
    else:
        import joblib

        try:
            yield joblib.hash(value)
        except Exception:  # locks, files and the like have no value to compare
            yield type(value).__name__


def _module_parts(module: ModuleType, seen: set[int], names: tuple[str, ...]) -> Iterator[Any]:
    if not _is_users(module):
        yield (
            module.__name__,
            [version(name) for name in _distributions().get(module.__name__.partition(".")[0], [])],
        )
        return
    if sys.modules.get(module.__name__) is module:
        cloudpickle.register_pickle_by_value(module)
    for name in names:
        if name in vars(module) and vars(module)[name] is not module:
            member = vars(module)[name]
            yield from _parts(member, seen, tuple(other for other in names if other != name))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _users_module(name: str, function: FunctionType) -> ModuleType | None:
    beside = Path(function.__code__.co_filename).with_name(f"{name}.py")
    if name in function.__globals__ or not beside.is_file():
        return None
    try:
        return import_module(name)
    except ImportError:
        return None


def _is_users(module: ModuleType) -> bool:
    """As opposed to installed, where the version stands for the code."""
    file = getattr(module, "__file__", None)
    if module.__name__.partition(".")[0] == "nearfar" or file is None:
        return module.__name__ == "__main__"
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


_distributions = cache(packages_distributions)
