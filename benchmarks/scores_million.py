"""Sampled scores of a million images, beside the bare matrix product of the queries with the bank."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from banks import jittered
from measuring import Row, timed, within

from nearfar.dr_tasks.quality.assessment import QUERIES, Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.runtime.cluster import Workers
from nearfar.storage.core.draft import Parts
from nearfar.storage.core.store import Store


def measure(items: int = 1_000_000, queries: int = QUERIES) -> Iterator[Row]:
    """On Dask from the store. The product is timed on 50,000 rows that are float32 already."""
    with tempfile.TemporaryDirectory() as folder, Workers() as workers:
        rows = np.load(jittered(Path(folder) / "rows.npy", items)).reshape(-1, 784)
        part = rows[:50_000].astype(np.float32)
        out = np.empty((queries, len(part)), np.float32)
        bare = timed(np.matmul, part[:queries], part.T, out=out, repeats=2).seconds * items / len(part)
        axes = np.linalg.eigh(np.cov(part.T))[1][:, :-7:-1].astype(np.float32)
        places = np.concatenate([block @ axes for block in np.array_split(rows, 100)]).astype(np.float64)
        maps = [np.ascontiguousarray(y) for y in np.split(places, 3, axis=1)]
        store, seconds = Store.open(Path(folder) / "store", create=True), []
        for size, count in ((queries + 1000, 1), (items, 1), (items, 3)):  # the first warms the workers
            stored, _ = store.obtain(f"segments/{size}", lambda to, n=size: to.write("rows", rows[:n]) or {})
            executor = workers.executor().keeping(Parts(store.files, f"assessments/{size}-{count}"))
            scored = Space(stored.array("rows")), [y[:size] for y in maps[:count]]
            seconds.append(timed(assess_maps, *scored, executor, Sampling(10, queries, False)).seconds)
    work, peer = f"Sampled scores of {items:,} images", "the bare float32 product"
    yield within(f"{work}, the first map", peer, seconds[1], bare, 1.5)
    yield within("Each further map", "that product", (seconds[2] - seconds[1]) / 2, bare, 0.15)


if __name__ == "__main__":  # ITEMS [QUERIES]
    print(*measure(*map(int, sys.argv[1:])), sep="\n")
