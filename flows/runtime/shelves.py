"""Shelves in the store, among the parts of an unfinished artifact."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Shelf
from nearfar.storage.core.draft import PARTS, Parts


@dataclass(frozen=True)
class StoredShelf:
    parts: Parts
    name: str

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        self.parts.save(self._step, key, arrays)

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        return self.parts.load(self._step, key)

    def drop(self, key: str) -> None:
        self.parts.files.remove(f"{self._folder}/{key}")

    def clear(self) -> None:
        self.parts.files.remove_folder(self._folder)

    def is_empty(self) -> bool:
        return not self.parts.finished(self._step)

    @property
    def _step(self) -> str:
        return self.name.replace(" ", "-")

    @property
    def _folder(self) -> str:
        return f"{PARTS}/{self.parts.ref}/{self._step}"


def shelves_in(parts: Parts) -> Callable[[str], Shelf]:
    return partial(StoredShelf, parts)
