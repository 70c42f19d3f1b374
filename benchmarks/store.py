"""The memory that a bank of ten million ids takes to write, to search and to export."""

import resource
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measuring import Row, program

from nearfar.storage.core.bank import Bank, obtain_bank
from nearfar.storage.core.segments import TEXT, Index, obtain_segment
from nearfar.storage.core.store import Store
from nearfar.storage.exports import export_table
from nearfar.storage.readers.items import Items

ITEMS, SEGMENT = 10_000_000, 10_000
MOST_BYTES = 600e6  # the ids alone take over 900 MB as Python strings
WORK = {
    "write": "Storing a bank's ids and labels",
    "search": "Its label codes, 50,000 scattered ids, and their positions",
    "csv": "Exporting its ids, labels and two coordinates as CSV",
    "parquet": "The same as Parquet",
}


@dataclass(frozen=True)
class Texts:
    """Made when they are sliced."""

    pattern: str
    shape: tuple[int]
    dtype = TEXT

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        return np.array([self.pattern.format(at, at % 1000) for at in range(len(self))[span]], TEXT)


def work(step: str, folder: Path, items: int) -> None:
    store = Store.open(folder / "store", create=True)
    if step == "write":
        ref = obtain_segment(store, 0, lambda: {"rows": np.ones((SEGMENT, 2))}).ref
        ids, labels = Texts("photos/class-{1}/image-{0:09}.jpg", (items,)), Texts("class-{1}", (items,))
        index = Index((ref,), np.zeros(items, np.int32), np.arange(items, dtype=np.int32) % SEGMENT)
        obtain_bank(store, Items("features", None, ids, labels), 0, lambda: index)
        return
    bank, rng = Bank.open(store, store.refs("banks")[0]), np.random.default_rng(0)
    if step == "search":
        chosen = rng.integers(items, size=50_000)
        assert len(bank.label_codes()[0]) == 1000
        assert (bank.positions_of(bank.ids_at(chosen)) == chosen).all()
        return
    blocks = (
        {"id": bank.ids_at(block), "label": bank.labels_at(block)}
        | dict(zip(("dim1", "dim2"), rng.random((2, block.stop - block.start)), strict=True))
        for block in bank.blocks()
    )
    export_table(folder / f"map.{step}", blocks)


def measure(items: int = ITEMS) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for step, title in WORK.items():
            done = program(__file__, step, folder, items)
            peak = int(done.result)
            measured = f"{peak / 1e6:.0f} MB, {done.seconds:.0f} s"
            yield Row(
                f"{title}, {items:,} items", measured, f"under {MOST_BYTES / 1e6:.0f} MB", peak < MOST_BYTES
            )


if __name__ == "__main__":
    work(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
