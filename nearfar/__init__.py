"""Compare maps of high-dimensional data, and measure what each keeps and loses."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearfar import tasks
    from nearfar.arrays import assess, embed
    from nearfar.comparing import compare
    from nearfar.errors import BadInput
    from nearfar.estimator import Reducer
    from nearfar.flows.session import session
    from nearfar.stored import open_store

__version__ = "0.1.0"
__all__ = ["BadInput", "Reducer", "assess", "compare", "embed", "open_store", "session", "tasks"]

# Loaded on first use, so that `nearfar --help` starts at once and `embed` never imports Prefect.
_HOMES = {
    "assess": "arrays",
    "embed": "arrays",
    "BadInput": "errors",
    "Reducer": "estimator",
    "compare": "comparing",
    "open_store": "stored",
    "session": "flows.session",
}


def __getattr__(name: str) -> Any:
    if name == "tasks":
        return import_module("nearfar.tasks")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearfar' has no attribute {name!r}")
    return getattr(import_module(f"nearfar.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
