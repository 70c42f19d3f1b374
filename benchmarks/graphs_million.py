"""The neighbour graph of a million images beside its peers, timed as in graphs.py.

Without arguments it is a suite of run.py. `python benchmarks/graphs_million.py ITEMS [PEER...]` gives the
same row for another size, or for some of the peers.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from banks import jittered
from graphs import Contest, beside, pipnn, pynndescent
from measuring import Row

PEERS = ("pynndescent", "ivf", "hnsw", "pipnn")


def measure(items: int = 1_000_000, peers: Sequence[str] = PEERS) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(np.load(jittered(Path(folder) / "rows.npy", items)).reshape(-1, 784), 15)
    ours, others = contest.ours(), []
    searches = {
        "pynndescent": lambda: contest.theirs("pynndescent", pynndescent),
        "ivf": lambda: contest.faiss_ivf(ours.recall),
        "hnsw": lambda: contest.faiss_hnsw(ours.recall),
        "pipnn": lambda: contest.theirs("pipnn", pipnn),
    }
    print(ours, flush=True)
    for peer in peers:
        if peer != "pipnn" or find_spec("pipnn"):
            others.append(searches[peer]())
            print(others[-1], flush=True)
    yield beside(f"Graph of {items:,} images, k=15", ours, others, 1)


if __name__ == "__main__":
    print(*measure(int(sys.argv[1]), sys.argv[2:] or PEERS))
