"""Tiled fits of a million images against the whole ones, as in tiled.py.

It takes 80 minutes, 45 of them for the whole rankfit.
"""

from collections.abc import Iterator

import numpy as np
from banks import jittered_labels, kept_bank, workplace
from measuring import Row
from million import ITEMS
from tiled import WHOLE, against_whole

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.spaces.space import Space


def measure() -> Iterator[Row]:
    with workplace() as folder:
        rows, labels = np.load(kept_bank(folder, ITEMS)).reshape(ITEMS, -1), jittered_labels(ITEMS)
    graphs = {}
    for method, k, most_time in (("tsne", 15, 1.5), ("umap", 15, None), ("rankfit", 96, None)):
        graphs[k] = graphs.get(k) or neighbour_graph(Space(rows), k, Threads())
        yield from against_whole(method, WHOLE[method], "a million", rows, labels, graphs[k], most_time)
