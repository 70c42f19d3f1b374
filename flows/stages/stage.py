"""The record that describes a stage: one kind of artifact that is made from a space."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

MAP = "map"  # the name of the step that gives a map's final coordinates


def step_id(name: str, map: str | None = None) -> str:
    return name if map is None else f"{name} of {map}"


def map_step(name: str) -> str:
    return step_id(MAP, name)


def graph_step(k: int) -> str:
    return f"graph k={k}"


@dataclass(frozen=True)
class Step:
    """One artifact that a plan calls for."""

    name: str
    options: Any = None
    needs: Mapping[str, str] = field(default_factory=dict)  # the ids of other steps, by their role here
    map: str | None = None  # the map that it belongs to, if not to the whole space

    @property
    def id(self) -> str:
        return step_id(self.name, self.map)

    @property
    def label(self) -> str:
        """What progress lines, the dry run and Prefect call it."""
        if self.map is None:
            return self.name
        return self.map if self.name == MAP else f"{self.map} {self.name}"


@dataclass(frozen=True)
class Outcome:
    """What became of a step. It has no artifact after an error, or in a dry run if none is stored."""

    artifact: Artifact | None = None
    reused: bool = True
    seconds: float = 0
    error: BaseException | None = None


class NotStored(Exception):
    """An artifact would have to be built, where the caller only looks."""


@dataclass(frozen=True)
class Inputs:
    """All that a step's key and its build may depend on."""

    store: Store
    bank: Bank
    stored: StoredSpace
    space: Space
    options: Any
    needs: Mapping[str, Outcome]

    def __getitem__(self, role: str) -> Artifact:
        need = self.needs[role]
        if need.artifact is None:
            raise need.error or NotStored(role)
        return need.artifact

    def get(self, role: str) -> Artifact | None:
        return self[role] if role in self.needs else None


@dataclass(frozen=True)
class Cost:
    """An estimate of one step."""

    detail: str = ""
    memory: int = 0  # bytes of its largest task, beside the working memory of its blocks
    disk: int = 0  # new bytes, before compression
    seconds: float = 0  # on one core
    advice: tuple[str, ...] = ()  # what would lower the memory


@dataclass(frozen=True)
class Stage:
    name: str
    steps: Callable[[Plan], Iterable[Step]]
    key: Callable[[Inputs], str]
    cost: Callable[[Plan, Step], Cost]
    # Writes the arrays and gives the attributes: of one step, or of all missing steps in one pass.
    build: Callable[[Draft, Inputs, DaskExecutor], Mapping[str, Any]] | None = None
    build_together: Callable[[list[Draft], list[Inputs], DaskExecutor], list[dict[str, Any]]] | None = None
    # Enters an artifact in the run's record: in its SourceRecord, or in the Result of the step's map.
    record: Callable[[Artifact, Any], None] = lambda artifact, entry: None
    essential: bool = True  # its failure ends the run

    def label(self, steps: list[Step]) -> str:
        return steps[0].name if self.build_together else steps[0].label
