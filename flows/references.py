"""What tasks take and give: small frozen records that name artifacts in a store."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from nearfar.flows.study.model import Source
from nearfar.storage.core.records import Result, SourceRecord, StageRecord, Tuned
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.store import Store


@dataclass(frozen=True, kw_only=True)
class Reference:
    """A bank, a space, a graph or a space's distances."""

    store: str
    key: str  # KIND/KEY
    items: int
    # The rest is for later tasks, and for the run's record.
    source: Source = field(repr=False)  # how the items were read and prepared
    seed: int = field(default=0, repr=False)  # of their sample
    record: SourceRecord | None = field(default=None, repr=False)  # once there is a space
    stages: tuple[StageRecord, ...] = field(default=(), repr=False)  # all that was obtained on the way
    tuned: tuple[Tuned, ...] = field(default=(), repr=False)

    def __hash__(self) -> int:
        return hash((self.store, self.key))

    def after(self, other: "Reference") -> Self:
        """This reference, with what another one has obtained for the same space."""
        return replace(self, stages=tuple(dict.fromkeys(self.stages + other.stages)))

    def having_built(self, keys: set[str]) -> Self:
        """This reference, where an earlier attempt of the same run built these keys."""
        stages = (one.model_copy(update={"reused": False}) if one.key in keys else one for one in self.stages)
        return replace(self, stages=tuple(stages))

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(type(self)).dump_python(self, mode="json")

    @staticmethod
    def from_json(values: dict[str, Any]) -> "Reference":
        return TypeAdapter[Any](MapReference if "result" in values else Reference).validate_python(values)


@dataclass(frozen=True, kw_only=True)
class MapReference(Reference):
    """A map, or its assessment."""

    result: Result = field(repr=False)
    width: int | None = field(default=None, repr=False)  # of the graph that it was fitted on
    seeded: bool = field(default=False, repr=False)
    floors: dict[str, float] = field(default_factory=dict, repr=False)
    choice: dict[str, Any] | None = field(default=None, repr=False)  # its method, as a study gives it

    __hash__ = Reference.__hash__

    @property
    def name(self) -> str:
        return self.result.name

    @property
    def scores(self) -> dict[str, float | None]:
        """Empty until the map is assessed."""
        return dict(self.result.scores)

    @property
    def is_assessed(self) -> bool:
        """A map that failed has nothing left to assess."""
        return self.result.assessment is not None or self.result.status != "done"

    def called(self, name: str) -> "MapReference":
        if name == self.name:
            return self
        stages = (one.model_copy(update={"map": name}) if one.map else one for one in self.stages)
        result = self.result.model_copy(update={"name": name, "group": name})
        return replace(self, result=result, stages=tuple(stages))

    def coordinates(self) -> np.ndarray:
        return embedding_of(Store.open(self.store), self.result).read("coordinates")
