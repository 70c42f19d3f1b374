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


def scores(x: np.ndarray, *maps: np.ndarray) -> list[dict]:
    return [one.scores for one in assess_maps(Space(x), maps, Threads(), Sampling.of(len(x)))]


def warm(method: str, **params: object) -> None:
    x = peers.mnist(4000)
    neighbour_graph(Space(x), 96, Threads(), "cells")
    ours(x, method, 1, **params)


def measure() -> Iterator[Row]:
    warm("tsne")
    warm("umap", form="tiled")
    for method, items, name, peer, target in (
        ("tsne", 6000, "openTSNE", peers.open_tsne, 6),
        ("tsne", 70_000, "openTSNE", peers.open_tsne, 10),
        ("umap", 70_000, "umap-learn", peers.umap_learn, 2),
    ):
        x = peers.mnist(items)
        mine, theirs = ours(x, method, 1), peer(items)
        a, b = (one["rnx_auc"] for one in scores(x, mine.result.coordinates, theirs.result))
        areas = f"R_NX area {a:.4f}, {b:.4f}"
        yield faster(f"`{method}`, MNIST {items:,}", name, mine, theirs, target, areas, a >= b - SAME_AREA)
