"""Scores and distances beside their peers."""

import sys
from collections.abc import Iterator

import numpy as np
import peers
from measuring import Row, faster, program, timed, within

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space


def measure() -> Iterator[Row]:
    from sklearn.neighbors import NearestNeighbors
    from zadu.measures import spearman_rho

    x = peers.mnist(6000)
    y = nearfar.embed(x, "pca")
    mine, theirs = timed(nearfar.assess, x, y, repeats=2), timed(spearman_rho.measure, x / 255, y)
    yield faster("All scores of one map, MNIST 6000", "ZADU's Spearman alone", mine, theirs, 5)

    x = peers.mnist(70_000)
    search = timed(
        NearestNeighbors(n_neighbors=91, algorithm="brute", n_jobs=-1).fit(x.astype(np.float32)).kneighbors
    )
    one, two = (program(__file__, maps) for maps in (1, 2))
    first, peer = float(one.result), "scikit-learn's brute-force search"
    memory = f"{one.peak / 1e9:.1f} GB"
    yield within(
        "Exact scores, MNIST 70,000, the first map", peer, first, search.seconds, 0.7, memory, one.peak < 6e9
    )
    yield within("Each further map", "that search", float(two.result) - first, search.seconds, 0.2)
    yield _distance_rate(x[:30_000])


def _distance_rate(x: np.ndarray) -> Row:
    import tempfile

    from nearfar.flows.runtime.cluster import Workers
    from nearfar.storage.core.store import Store

    a = x.astype(np.float32)
    out = np.empty((5000, len(a)), np.float32)
    bare = timed(np.matmul, a[:5000], a.T, out=out, repeats=3).seconds * len(a) / 5000
    with tempfile.TemporaryDirectory() as folder, Workers() as workers:
        stored, _ = Store.open(folder, create=True).obtain(
            "segments/rows", lambda draft: draft.write("rows", x) or {}
        )
        space, executor = Space(stored.array("rows")), workers.executor()
        ours = timed(
            lambda: list(executor.map(lambda b, s: s.distances(b).shape, space.blocks(), space)), repeats=2
        )
    share = bare / ours.seconds
    text = f"{share:.0%} of the bare float32 GEMM rate ({ours.seconds:.1f} s, {bare:.1f} s)"
    return Row("Pair distances on Dask, not stored, MNIST 30,000", text, "70%", share >= 0.7)


if __name__ == "__main__":  # in a process of its own, so that its memory can be weighed
    rows = peers.mnist(70_000)
    maps = np.split(nearfar.embed(rows, "pca", 4), 2, axis=1)[: int(sys.argv[1])]
    assess_maps(Space(rows[:99]), [maps[0][:99]], Threads(), Sampling.of(99))
    print(timed(assess_maps, Space(rows), maps, Threads(), Sampling.of(len(rows))).seconds)
