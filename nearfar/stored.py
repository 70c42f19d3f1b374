"""Stored runs, as Python objects."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from nearfar.notes import as_note
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import REPORT, all_runs, embedding_of, find_run
from nearfar.storage.core.store import Store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Run:
    """A stored comparison. A map's `name` may be left out where the run has only one."""

    store: Store
    record: RunRecord

    @property
    def id(self) -> str:
        return self.record.run

    @property
    def status(self) -> str:
        """`done`; or `failed` if a method failed or was refused, `running`, `interrupted`."""
        return self.record.status

    @property
    def report(self) -> str | None:
        """The path or URL of the HTML report."""
        written = REPORT in self.store.files.names(f"runs/{self.id}")
        return self.store.files.url_of(f"runs/{self.id}/{REPORT}") if written else None

    @property
    def warnings(self) -> list[str]:
        return self.record.warnings

    @property
    def results(self) -> list[dict[str, Any]]:
        """One for each map, as `--json` prints them."""
        return [result.model_dump(mode="json", exclude={"asked"}) for result in self.record.results]

    @property
    def scores(self) -> "pd.DataFrame":
        """A row for each map, by its name."""
        return _table([self.record]).drop(columns=["run", "started"]).set_index("name")

    @property
    def summary(self) -> "pd.DataFrame":
        """Of a study: a row for each score of each method on each variant, taken over the seeds."""
        import pandas as pd

        rows = [
            group.model_dump(include={"case", "dataset", "method", "maps", "stability", "movement"})
            | {"group": group.name, "score": score, "mean": one.mean, "rank": one.rank}
            | dict(zip(("low", "high"), one.interval or (np.nan, np.nan), strict=True))
            | _factors(group.variant, group.swept)
            for group in self.record.groups
            for score, one in group.scores.items()
        ]
        first = ["case", "dataset", "group", "method", "score", "mean", "low", "high", "rank", "maps"]
        return pd.DataFrame(
            rows, columns=list(dict.fromkeys([*first, *(key for row in rows for key in row)]))
        )

    def coordinates(self, name: str | None = None) -> np.ndarray:
        return embedding_of(self.store, self.record.result(name)).read("coordinates")

    def curves(self, name: str | None = None) -> "pd.DataFrame":
        """Q_NX, R_NX and B_NX, by K."""
        import pandas as pd

        stored = self.store.get(str(self.record.result(name).assessment))
        curves = {curve: stored.read(curve) for curve in ("q_nx", "r_nx", "b_nx")}
        return pd.DataFrame(curves, index=pd.RangeIndex(1, len(curves["q_nx"]) + 1, name="k"))

    def items(self, name: str | None = None, details: bool = False) -> "pd.DataFrame":
        """By id: the label, the coordinates, and the item's own R_NX area where it was scored.

        With `details`, also the source's own columns, the item's `group` on this map, whether it is `new`
        since the study's previous run, and its findings.
        """
        from nearfar.flows.stored import tables

        result = self.record.result(name)
        frame = _by_id(tables.map_blocks(self.store, self.record, result, details))
        return frame if details else frame.assign(rnx_auc=tables.own_areas(self.store, result, len(frame)))

    def findings(self, source: str | None = None) -> "pd.DataFrame":
        """By id, for all items: `label_doubt`, `suggested_label`, `copy_of`, `strangeness` and `flags`.

        A run with several sources gives them one after another, with a column `source`, unless one is named.
        """
        from nearfar.flows.stored import findings, tables

        return _by_id(tables.findings_blocks(self.store, findings.sources_named(self.record, source)))

    def borders(self, name: str | None = None) -> "pd.DataFrame":
        """The groups `a` and `b` that face each other on a map, the evidence `z` for a gap between them in
        the data, and whether that gap seems `real`. `items(details=True)` gives each item's group."""
        import pandas as pd

        from nearfar.flows.stored import findings

        found = findings.borders(self.store, self.record.result(name))
        return pd.DataFrame(
            {"a": found.pairs[:, 0], "b": found.pairs[:, 1], "z": found.z, "real": found.real}
        )

    def overlaps(self, name: str | None = None) -> "pd.DataFrame":
        """Groups that seem apart in the data, and that a map draws on top of each other: the id of an item
        of each, their sizes, and the `share` of the group `a` that lies among `b`."""
        import pandas as pd

        from nearfar.flows.stored import findings, tables

        result = self.record.result(name)
        found, items = (
            findings.borders(self.store, result),
            tables.SourceItems(self.store, self.record.source_of(result)),
        )
        (a, b), (a_items, b_items) = map(items.ids, found.overlaps.T), found.overlap_sizes.T
        return pd.DataFrame(
            {"a": a, "b": b, "a_items": a_items, "b_items": b_items, "share": found.overlap_shares}
        )

    @overload
    def place(
        self, source: Any, name: str | None = None, *, details: Literal[False] = False, **options: Any
    ) -> np.ndarray: ...

    @overload
    def place(
        self, source: Any, name: str | None = None, *, details: Literal[True], **options: Any
    ) -> "pd.DataFrame": ...

    def place(self, source: Any, name: str | None = None, *, details: bool = False, **options: Any) -> Any:
        """Coordinates of new items on a map, which does not move. `source` is as in `compare`.

        With `details`, a frame by id that also has each item's `strangeness`. It warns if many of the items
        lie outside the data that the map was fitted to.
        """
        from nearfar.flows.stored.place import place_source
        from nearfar.flows.study.arguments import source_from

        path, data = source_from(source)
        placed = place_source(self.store, self.record, name, {"path": path, **options}, data)
        for warning in placed.warnings:
            if as_note(warning).code == "placed-outside":
                warnings.warn(warning, stacklevel=2)
        return _by_id([placed.table()]) if details else placed.coordinates

    def to_json(self) -> dict[str, Any]:
        """What `nearfar show --json` prints."""
        lone = self.record.sources[0] if len(self.record.sources) == 1 else None
        sizes = {"items": lone and lone.items, "features": lone and lone.features}
        head = {"run": self.id, **sizes, "report": self.report}
        return head | self.record.model_dump(mode="json") | {"results": self.results}

    def __repr__(self) -> str:
        return f"Run({self.id!r}, {self.status}: {', '.join(result.name for result in self.record.results)})"

    def _repr_html_(self) -> str:
        from nearfar.report.html.pages import notebook_html

        return notebook_html(self.store, self.record)


@dataclass(frozen=True)
class Runs:
    """The runs of a store."""

    store: Store

    def run(self, run: str = "last") -> Run:
        """By its id, a unique prefix of it, or `last`."""
        return Run(self.store, find_run(self.store, run))

    def runs(self) -> "pd.DataFrame":
        """A row for each run, oldest first."""
        import pandas as pd

        columns = ["run", "name", "started", "status", "seconds", "sources", "maps"]
        return pd.DataFrame([record.summary() for record in all_runs(self.store)], columns=columns)

    def scores(self) -> "pd.DataFrame":
        """A row for each map of each run."""
        return _table(all_runs(self.store))


def open_store(path: str | os.PathLike[str] | None = None) -> Runs:
    """By default NEARFAR_STORE, else ./nearfar-store."""
    return Runs(Store.open(path))


def _by_id(blocks: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    blocks = list(blocks)
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return pd.DataFrame(columns).set_index("id")


def _factors(variant: Mapping[str, Any], swept: Mapping[str, Any]) -> dict[str, Any]:
    named = (("source", variant), ("param", swept))
    return {f"{kind}_{key}": value for kind, values in named for key, value in values.items()}


def _table(records: Iterable[RunRecord]) -> "pd.DataFrame":
    import pandas as pd

    fields = ["name", "method", "source", "params", "seed", "dims", "form", "status", "seconds", "loss"]
    rows: list[Mapping[str, Any]] = [
        {"run": record.run, "started": record.started}
        | {field: getattr(result, field) for field in fields}
        | {name: np.nan if value is None else value for name, value in result.scores.items()}
        | {"dataset": sources[result.source].dataset, "group": result.group}
        | _factors(sources[result.source].variant, result.swept)
        for record in records
        for sources in [{source.name: source for source in record.sources}]
        for result in record.results
    ]
    return pd.DataFrame(rows, columns=None if rows else ["run", "started", *fields])
