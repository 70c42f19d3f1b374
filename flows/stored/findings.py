"""A run's findings: as it stored them, or else computed now.

A large study leaves them out, and so did the first releases. They are then computed in this process and
not kept, so the store may be read-only.
"""

from nearfar.errors import BadInput
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store
from nearfar.storage.findings import Borders, Suspects, borders_of, change_of, suspects_of


def sources_named(record: RunRecord, name: str | None) -> list[SourceRecord]:
    """Without a name, all of them."""
    if found := [source for source in record.sources if name in (None, source.name)]:
        return found
    names = ", ".join(source.name for source in record.sources[:40]) or "none"
    raise BadInput(
        f"Run {record.run} has no source {name!r}. Choose one of: {names}."
        if name
        else f"Run {record.run} has no data."
    )


def suspects(store: Store, source: SourceRecord) -> Suspects:
    if found := suspects_of(store, source):
        return found
    from nearfar.dr_tasks.executor import Threads
    from nearfar.dr_tasks.findings.sample import K
    from nearfar.dr_tasks.neighbours.search import neighbour_graph
    from nearfar.flows.stages.graph import open_graph
    from nearfar.flows.stages.space import open_space
    from nearfar.flows.stages.suspects import examine

    stored = StoredSpace.open(store, source.space)
    space = open_space(stored)
    if source.graph:
        graph = open_graph(store.get(source.graph), K)
    else:
        graph = neighbour_graph(space, min(K, space.items - 1), Threads())
    found, _ = examine(Bank.open(store, source.bank), stored, space, graph, Threads())
    return found.with_change(change_of(store, source))


def borders(store: Store, result: Result) -> Borders:
    if found := borders_of(store, result):
        return found
    from nearfar.dr_tasks.executor import Threads
    from nearfar.dr_tasks.findings.borders import find_borders
    from nearfar.flows.stages.space import open_space

    space, points = (
        open_space(StoredSpace.open(store, result.space)),
        embedding_of(store, result).read("coordinates"),
    )
    return Borders(**find_borders(space, [points], Threads())[0])
