"""t-SNE and UMAP of MNIST, from pixels to map. Each side is timed once, after a smaller fit to warm it."""

from collections.abc import Iterator

import numpy as np
import peers
from measuring import Row, faster
from methods import ours

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space

SAME_AREA = 0.003
PEERS = {"tsne": ("openTSNE", peers.open_tsne), "umap": ("umap-learn", peers.umap_learn)}


def scores(x: np.ndarray, *maps: np.ndarray) -> list[dict]:
    return [one.scores for one in assess_maps(Space(x), maps, Threads(), Sampling.of(len(x)))]


def warm(method: str, **params: object) -> None:
    x = peers.mnist(4000)
    neighbour_graph(Space(x), 96, Threads(), "cells")
    ours(x, method, 1, **params)


def contest(method: str, bank: str, x: np.ndarray, target: float) -> Row:
    name, peer = PEERS[method]
    mine, theirs = ours(x, method, 1), peer(x)
    a, b = (one["rnx_auc"] for one in scores(x, mine.result.coordinates, theirs.result))
    areas = f"R_NX area {a:.4f}, {b:.4f}"
    return faster(f"`{method}`, {bank}", name, mine, theirs, target, areas, a >= b - SAME_AREA)


def measure() -> Iterator[Row]:
    warm("tsne")
    warm("umap", form="tiled")
    for method, items, target in (("tsne", 6000, 6), ("tsne", 70_000, 10), ("umap", 70_000, 2)):
        yield contest(method, f"MNIST {items:,}", peers.mnist(items), target)
