"""nearfar's Prefect tasks, for use in one's own flow inside `nearfar.session`."""

from nearfar.flows.references import MapReference, Reference
from nearfar.flows.tasks import adopt, assess, distances, encode, ingest, neighbours, reduce, report

__all__ = [
    "MapReference",
    "Reference",
    "adopt",
    "assess",
    "distances",
    "encode",
    "ingest",
    "neighbours",
    "reduce",
    "report",
]
