"""The errors that nearfar raises on purpose. Their messages are written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """The data or the request is wrong, and the message says how."""


class Refused(BadInput):
    """A method cannot run as asked. Other methods still can."""


class StoreError(OSError):
    """The store cannot be read or written."""


class ClusterError(OSError):
    """The Dask cluster can do no more of the run's work."""


def unknown(what: str, name: str, valid: Iterable[str]) -> BadInput:
    """The error for a mistyped name, with the nearest valid one."""
    names = list(valid)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return BadInput(f"Unknown {what} {name!r}.{hint} Valid: {', '.join(names) or 'none'}.")
