"""A stored space: a bank after encoding and preprocessing, with its metric and fitted state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfar.storage.core.bank import Listed
from nearfar.storage.core.store import Store


@dataclass(frozen=True)
class StoredSpace(Listed):
    @classmethod
    def open(cls, store: Store, ref: str) -> "StoredSpace":
        return cls(store.get(ref))

    def __reduce__(self) -> tuple:
        return StoredSpace, (self.artifact,)

    @property
    def metric(self) -> str:
        return self.artifact.attribute("metric")

    @property
    def features(self) -> int | None:
        """None without coordinates."""
        return self.artifact.attribute("features")

    @cached_property
    def kept(self) -> np.ndarray:
        """The items of the bank that are the rows of this space."""
        return self.kept_at(slice(None))

    def kept_at(self, items: slice | np.ndarray) -> np.ndarray:
        """`kept[items]`, without the whole of it."""
        return self.values_at("kept", items) if "kept" in self.artifact else self.positions(items)

    def state(self, group: str) -> dict[str, np.ndarray]:
        """The arrays that a step fitted."""
        return {name: self.artifact.read(f"{group}/{name}") for name in self.artifact.names(group)}
