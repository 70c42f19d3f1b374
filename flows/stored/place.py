"""New items on a stored map."""

import tempfile
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, Threads
from nearfar.dr_tasks.methods.fitting import place_items
from nearfar.dr_tasks.methods.stored_recipe import stored_recipe
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.flows.stages.embedding import read_fit
from nearfar.flows.stages.space import make_bank, open_space
from nearfar.flows.stored.replay import replay
from nearfar.flows.study.model import Source, validated
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store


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
        return Placed(
            place_bank(store, origin, bank, Threads(), scratch=scratch), bank.ids, bank.labels, bank.warnings
        )


def place_bank(
    store: Store,
    origin: Origin,
    bank: Bank,
    executor: Executor,
    items: np.ndarray | None = None,
    scratch: Store | None = None,
) -> np.ndarray:
    """Coordinates of a bank's items, or of some, after the map's own encoder and preprocessing."""
    stored, space = store.get(origin.embedding), StoredSpace.open(store, origin.space)
    rows = replay(space, bank, scratch or store, executor)
    rows = rows if items is None else Chosen(rows, items)
    return origin.moved(
        place_items(
            stored_recipe(stored.attrs["recipe"]), open_space(space), read_fit(stored), rows, executor
        )
    )
