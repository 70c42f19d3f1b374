"""An atlas's tiles, as artifacts: a catalogue of a source's items, and the tiles of each map.

They are built when `nearfar atlas` first asks for them, so a run that nobody opens does not pay for them.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from nearfar.dr_tasks.executor import Executor
from nearfar.errors import BadInput, unknown
from nearfar.report.atlas.catalogue import build_catalogue
from nearfar.report.atlas.site import Site
from nearfar.report.atlas.tiles import TileInputs, build_tiles
from nearfar.report.drawing.picture import reference
from nearfar.report.findings.section import Findings
from nearfar.report.html import room
from nearfar.report.html.columns import ItemTable
from nearfar.report.text.scores import finished, short_name
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store, make_ref

VERSION = 1

# From the label of an artifact to the executor that builds it. It is not called if all are stored.
Builder = Callable[[str], AbstractContextManager[Executor]]


def chosen_maps(
    record: RunRecord, source_name: str | None, names: Sequence[str]
) -> tuple[SourceRecord, list[Result]]:
    """By default the first source that has maps, and as many of them as a report draws."""
    sources = {source.name: source for source in record.sources if finished(record, source)}
    if not sources:
        raise BadInput(f"Run {record.run} has no maps.")
    if source_name is not None and source_name not in sources:
        raise unknown("source with maps", source_name, sources)
    source = sources[source_name or next(iter(sources))]
    ranked = {short_name(result): result for result in finished(record, source)}
    if strange := [name for name in names if name not in ranked]:
        raise unknown("map", strange[0], ranked)
    return source, [ranked[name] for name in dict.fromkeys(names)] or room.Room().maps(list(ranked.values()))


def obtain_site(
    store: Store, record: RunRecord, source: SourceRecord, maps: list[Result], builder: Builder
) -> Site:
    extras = Findings(store, source, finished(record, source)).extras()
    table = ItemTable(Bank.open(store, source.bank), StoredSpace.open(store, source.space), extras.colourings)

    def obtain(label: str, ref: str, build: Callable[..., Mapping[str, Any]], what: Any) -> Artifact:
        def built(draft: Draft) -> Mapping[str, Any]:
            with builder(label) as executor:
                return build(draft, what, executor.map)

        return store.obtain(ref, built)[0]

    ref = make_ref("catalogues", [VERSION, source.bank, source.space, extras.key])
    catalogue, onto, tiled = (
        obtain("catalogue", ref, build_catalogue, table),
        reference(finished(record, source)),
        [],
    )
    for result in maps:
        colourings = extras.colourings_of(result, store.get(str(result.assessment)), source.items)
        tiling = TileInputs(store, source, result, onto, table, catalogue, colourings)
        drawn = [result.method, result.content, result.assessment, onto.content]
        ref = make_ref("tiles", [VERSION, catalogue.ref, catalogue.content, source.graph, drawn])
        tiled.append((result, obtain(f"{short_name(result)} tiles", ref, build_tiles, tiling)))
    return Site(record, source, catalogue, tiled, extras)
