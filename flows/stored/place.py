"""New items on a stored map."""

import tempfile
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import bdtrc

from nearfar.dr_tasks.executor import Executor, Threads
from nearfar.dr_tasks.findings.sample import K
from nearfar.dr_tasks.findings.strangeness import OUTSIDE, strangeness_of_new
from nearfar.dr_tasks.methods.fitting import place_items
from nearfar.dr_tasks.methods.stored_recipe import stored_recipe
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.flows.stages.embedding import read_fit
from nearfar.flows.stages.graph import open_graph
from nearfar.flows.stages.space import make_bank, open_space
from nearfar.flows.stored.replay import replay
from nearfar.flows.stored.tables import beside, dimensions
from nearfar.flows.study.model import Source, validated
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.notes import Note
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import all_runs, embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

MANY_OUTSIDE = 0.1  # of the placed items


@dataclass(frozen=True)
class Origin:
    """The fit that a map comes from, and the rigid motion that has been applied to it since."""

    embedding: str
    content: str
    space: str
    bank: str
    rotation: list[list[float]] | None = None
    shift: list[float] | None = None

    @classmethod
    def of(cls, stored: Artifact, space: str, bank: str) -> "Origin":
        return (
            cls(**stored.attrs["origin"])
            if "origin" in stored.attrs
            else cls(stored.ref, stored.content, space, bank)
        )

    def moved(self, coordinates: np.ndarray) -> np.ndarray:
        return (
            coordinates
            if self.rotation is None
            else coordinates @ np.array(self.rotation) + np.array(self.shift)
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Chosen:
    """Some of a bank's rows, still unread."""

    rows: Rows
    items: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.items), *self.rows.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    def __getitem__(self, items: Any) -> Any:
        return self.rows[self.items[items]]


@dataclass(frozen=True)
class Placed:
    coordinates: np.ndarray
    ids: np.ndarray
    labels: np.ndarray | None
    warnings: list[str]
    strangeness: np.ndarray
    columns: dict[str, np.ndarray]  # the source's own

    def table(self) -> dict[str, np.ndarray]:
        """With the details."""
        named = {"id": self.ids} | ({} if self.labels is None else {"label": self.labels})
        return beside(named | dimensions(self.coordinates), self.columns, {"strangeness": self.strangeness})


def place_source(
    store: Store, record: RunRecord, name: str | None, reading: dict[str, Any], data: Any = None
) -> Placed:
    """In this process, through a temporary store, so that the run's own may be read-only."""
    result = record.result(name)
    source = record.source_of(result)
    origin = Origin.of(embedding_of(store, result), source.space, source.bank)
    asked = record.study["sources"][record.sources.index(source)]
    inherited = {
        key: value for key, value in asked.items() if key in (*SpaceOptions.model_fields, "input", "missing")
    }
    new = validated(Source, inherited | reading)
    with tempfile.TemporaryDirectory(prefix="nearfar-") as folder:
        scratch = Store.open(folder, create=True)
        if new.path.startswith("banks/"):
            bank = Bank.open(store, new.path)
        else:
            bank, _ = make_bank(new, new, scratch, Threads(), data=data, like=Bank.open(store, origin.bank))
        fitted = StoredSpace.open(store, origin.space)
        rows = replay(fitted, bank, scratch, Threads())
        coordinates = _place_rows(store, origin, rows, Threads())
        graph = _graph_of(store, record, fitted)
        strangeness, limit = strangeness_of_new(open_space(fitted), graph, rows, Threads())
        warnings = [*bank.warnings, *_outside_warnings(strangeness > limit, fitted.items)]
        return Placed(coordinates, bank.ids, bank.labels, warnings, strangeness, bank.columns)


def _graph_of(store: Store, record: RunRecord, fitted: StoredSpace) -> Graph:
    """A map that a study kept was fitted in an earlier run, whose graph may be gone."""
    runs = [record] if any(source.space == fitted.ref for source in record.sources) else all_runs(store)
    for source in (source for run in runs for source in run.sources if source.space == fitted.ref):
        if source.graph and (stored := store.find(source.graph)):
            return open_graph(stored, K)
    return neighbour_graph(open_space(fitted), min(K, fitted.items - 1), Threads())


def _outside_warnings(outside: np.ndarray, fitted: int) -> list[str]:
    count, items = int(outside.sum()), len(outside)
    if count < MANY_OUTSIDE * items or bdtrc(count - 1, items, OUTSIDE + 2 / fitted) > 0.001:
        return []
    text = (
        f"{count} of the {items} items seem to lie outside the data that the map was fitted to: they are "
        f"stranger than {1 - OUTSIDE:.0%} of it. Their places may mean little. "
        "--details gives each one's strangeness."
    )
    return [Note("placed-outside", text, outside=count, items=items)]


def place_bank(
    store: Store,
    origin: Origin,
    bank: Bank,
    executor: Executor,
    items: np.ndarray | None = None,
) -> np.ndarray:
    """Coordinates of a bank's items, or of some, after the map's own encoder and preprocessing."""
    rows = replay(StoredSpace.open(store, origin.space), bank, store, executor)
    return _place_rows(store, origin, rows if items is None else Chosen(rows, items), executor)


def _place_rows(store: Store, origin: Origin, rows: Rows, executor: Executor) -> np.ndarray:
    stored, space = store.get(origin.embedding), open_space(StoredSpace.open(store, origin.space))
    recipe = stored_recipe(stored.attrs["recipe"])
    return origin.moved(place_items(recipe, space, read_fit(stored), rows, executor))
