"""Stored runs, as Python objects."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfar.flows.study.arguments import source_from
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import REPORT, all_runs, embedding_of, find_run
from nearfar.storage.core.spaces import StoredSpace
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

    def items(self, name: str | None = None) -> "pd.DataFrame":
        """By id: the label, the coordinates, and the item's own R_NX area where it was scored."""
        import pandas as pd

        result, coordinates = self.record.result(name), self.coordinates(name)
        source, stored = self.record.source_of(result), self.store.get(str(result.assessment))
        bank, kept = Bank.open(self.store, source.bank), StoredSpace.open(self.store, source.space).kept
        areas = np.full(len(kept), np.nan)
        areas[stored.read("queries")] = stored.read("item_auc")
        columns = {} if bank.labels is None else {"label": bank.labels[kept]}
        columns |= {f"dim{axis + 1}": values for axis, values in enumerate(coordinates.T)}
        return pd.DataFrame(columns | {"rnx_auc": areas}, index=pd.Index(bank.ids[kept], name="id"))

    def place(self, source: Any, name: str | None = None, **options: Any) -> np.ndarray:
        """Coordinates of new items on a map, which does not move. `source` is as in `compare`."""
        from nearfar.flows.stored.place import place_source

        path, data = source_from(source)
        return place_source(self.store, self.record, name, {"path": path, **options}, data).coordinates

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
