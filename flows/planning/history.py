"""What the earlier runs of a named study made, which its next run follows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import Source
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.flows.study.variants import Variant
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import all_runs
from nearfar.storage.core.store import Store

# The options of a source that must be unchanged for its map to be kept.
MAKING = (*SpaceOptions.model_fields, "size", "drop", "input")


@dataclass(frozen=True)
class Previous:
    """A map's predecessor."""

    stored: Artifact
    space: str
    bank: str
    kept: bool  # new items are placed on it; otherwise a new fit is aligned to it


class EarlierRuns:
    def __init__(self, store: Store, study: str | None) -> None:
        self._find = cache(store.find)
        self._maps: dict[str, list[tuple[RunRecord, Result]]] = defaultdict(list)
        self.sources: dict[str, SourceRecord] = {}  # by name, from the newest run that has it
        for record in all_runs(store) if study else ():
            if record.name == study:
                self.sources |= {source.name: source for source in record.sources}
                for result in record.results:
                    self._maps[result.name].append((record, result))

    def previous(self, variant: Variant, wanted: Wanted) -> Previous | None:
        """The newest map of this name that is still whole."""
        for record, result in reversed(self._maps.get(variant.prefix + wanted.name, [])):
            if (result.dims, result.status) != (wanted.dims, "done"):
                continue
            source = record.source_of(result)
            stored, *others = (self._find(str(ref)) for ref in (result.embedding, source.space, source.bank))
            if stored and all(others) and stored.content == result.content:
                kept = variant.study.update == "place" and not wanted.again
                if kept:
                    before = Source(**record.study["sources"][record.sources.index(source)])
                    same = all(getattr(before, key) == getattr(variant.source, key) for key in MAKING)
                    kept = same and result.asked == wanted.as_json()
                return Previous(stored, source.space, source.bank, kept)
        return None
