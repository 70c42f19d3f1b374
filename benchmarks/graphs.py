"""The neighbour graph of MNIST 70,000 beside its peers, and what the first graph spends on compiling.

nearfar runs on Dask from the store, and its time includes storing the graph. The peers have float32 rows in
memory. Each side is warmed on a small part and then timed once, on all cores.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers
from measuring import Row, program, timed

import nearfar
from nearfar import tasks
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.spaces.space import Space

RECALL = 0.98
QUERIES = 1000  # drawn apart from the sample by which nearfar sets its effort
WARMING = 5000


@dataclass(frozen=True)
class Searched:
    name: str
    seconds: float
    recall: float

    def __str__(self) -> str:
        return f"{self.name} {self.seconds:.1f} s at recall {self.recall:.3f}"


class Contest:
    """Every side's lists are scored by the same true neighbours."""

    def __init__(self, rows: np.ndarray, k: int) -> None:
        self.rows, self.k = rows, k
        self.queries = np.sort(np.random.default_rng(2024).choice(len(rows), QUERIES, replace=False))
        self.true = exact_graph(Space(rows), k, Threads(), self.queries).indices

    def recall(self, lists: np.ndarray) -> float:
        """`lists` are those of the queries. A peer's may hold the item itself, and are one longer."""
        return float(np.mean([np.isin(true, row).mean() for true, row in zip(self.true, lists, strict=True)]))

    def ours(self) -> Searched:
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in (("warming", self.rows[:WARMING]), ("rows", self.rows)):
                np.save(Path(folder) / f"{name}.npy", rows)
            with nearfar.session(store=Path(folder) / "store"):
                for name in ("warming", "rows"):
                    space = tasks.encode(tasks.ingest(Path(folder) / f"{name}.npy"))
                    graph = timed(tasks.neighbours, space, k=self.k, search="cells")
            stored = nearfar.open_store(Path(folder) / "store").store.get(graph.result.key)
            lists = stored.array("indices")[self.queries][:, : self.k]
        return Searched("nearfar", graph.seconds, self.recall(lists))

    def theirs(self, name: str, search: Callable[[np.ndarray, int], np.ndarray]) -> Searched:
        rows = self.rows.astype(np.float32)
        search(rows[:WARMING], self.k + 1)
        found = timed(search, rows, self.k + 1)
        return Searched(name, found.seconds, self.recall(found.result[self.queries]))

    def faiss_ivf(self, most_recall: float) -> Searched:
        """With the fewest probes that reach the target's recall, but for a recall of at most ours. Its
        search is timed on a twentieth of the items, since all of them take too long."""
        import faiss

        rows, cells = self.rows.astype(np.float32), int(2 * len(self.rows) ** 0.5)
        index = faiss.index_factory(rows.shape[1], f"IVF{cells},Flat")
        index.cp.niter, index.cp.max_points_per_centroid = 6, 40
        building = timed(index.train, rows).seconds + timed(index.add, rows).seconds
        return self._queried("faiss IVF", index, index, "nprobe", building, most_recall)

    def faiss_hnsw(self, most_recall: float) -> Searched:
        import faiss

        index = faiss.index_factory(self.rows.shape[1], "HNSW16,Flat")
        building = timed(index.add, self.rows.astype(np.float32)).seconds
        return self._queried("faiss HNSW", index, index.hnsw, "efSearch", building, most_recall)

    def _queried(
        self, name: str, index: object, settings: object, effort: str, building: float, most_recall: float
    ) -> Searched:
        queries, chosen = self.rows[self.queries].astype(np.float32), (0, 0.0)
        for value in np.unique(np.geomspace(4, 512, 30).astype(int)).tolist():
            setattr(settings, effort, value)
            recall = self.recall(index.search(queries, self.k + 1)[1])
            if recall <= most_recall or not chosen[0]:
                chosen = value, recall
            if recall >= RECALL:
                break
        setattr(settings, effort, chosen[0])
        part = timed(index.search, self.rows[::20].astype(np.float32), self.k + 1).seconds
        return Searched(name, building + 20 * part, chosen[1])


def pynndescent(rows: np.ndarray, k: int) -> np.ndarray:
    from pynndescent import NNDescent

    return NNDescent(rows, n_neighbors=k, n_jobs=-1).neighbor_graph[0]


def lean_pynndescent(rows: np.ndarray, k: int) -> np.ndarray:
    """At k=96 its defaults give a recall near 1. These settings give up some of that for time."""
    from pynndescent import NNDescent

    return NNDescent(rows, n_neighbors=k, n_trees=4, max_candidates=10, delta=0.05, n_jobs=-1).neighbor_graph[
        0
    ]


def pipnn(rows: np.ndarray, k: int) -> np.ndarray:
    from pipnn import PiPNNTransformer

    return PiPNNTransformer(n_neighbors=k - 1).fit_transform(rows).indices.reshape(len(rows), -1)


def beside(work: str, ours: Searched, others: list[Searched], times: float) -> Row:
    fastest = min(others, key=lambda one: one.seconds)
    ratio = fastest.seconds / ours.seconds
    text = f"{ratio:.1f}x the speed of {fastest.name}: {'; '.join(map(str, [ours, *others]))}"
    return Row(work, text, f"{times:g}x, at recall {RECALL}", ratio >= times and ours.recall >= RECALL)


def measure() -> Iterator[Row]:
    contest = Contest(peers.mnist(70_000), 96)
    ours = contest.ours()
    work = "Graph of MNIST 70,000, k=96"
    yield beside(work, ours, [contest.theirs("pynndescent", pynndescent)], 2.5)
    lean = contest.theirs("pynndescent, tuned for speed", lean_pynndescent)
    yield beside(f"{work}, against a tuned peer", ours, [lean], 2.5)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (float(program(__file__, NUMBA_CACHE_DIR=cache).result) for _ in range(2))
    text = f"{cold - warm:.1f} s of compiling ({cold:.1f} s with an empty cache, then {warm:.1f} s)"
    yield Row("The first approximate graph after installing", text, "under 10 s", cold - warm < 10)


if __name__ == "__main__":  # in a process of its own, with a cache of its own
    print(timed(neighbour_graph, Space(peers.mnist(WARMING)), 15, Threads(), "cells").seconds)
