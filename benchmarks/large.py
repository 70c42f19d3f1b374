"""All 70,000 MNIST images, from pixels to map."""

from collections.abc import Iterator

import peers
from measuring import Row, faster, within
from methods import idx_labels, not_optimised, ours

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space


def measure() -> Iterator[Row]:
    x = peers.mnist(70_000)
    neighbour_graph(Space(x[:2000]), 15, Threads(), "cells")  # compiles
    ours(x[:500], "tsne", 1, form="sparse")
    ours(x[:500], "rankfit", 1, form="sampled", iterations=1)
    tsne, rankfit, theirs = ours(x, "tsne", 1), ours(x, "rankfit", 1), peers.open_tsne(len(x))
    maps = [tsne.result.coordinates, rankfit.result.coordinates, theirs.result]
    scores = [one.scores for one in assess_maps(Space(x), maps, Threads(), Sampling.of(len(x)))]
    a, b, peer = (one["rnx_auc"] for one in scores)
    yield faster(
        "`tsne`, MNIST 70,000",
        "openTSNE",
        tsne,
        theirs,
        2.5,
        f"R_NX area {a:.4f}, {peer:.4f}",
        a >= peer - 0.003,
    )
    areas = f"R_NX area {b:.4f}, {peer:.4f}"
    row = within(
        "`rankfit`, MNIST 70,000", "openTSNE", rankfit.seconds, theirs.seconds, 2, areas, b >= peer + 0.03
    )
    yield Row(row.work, row.measured, f"{row.target}; 0.03 above", row.met)
    yield from not_optimised("MNIST 70,000", maps[1::-1], scores[1::-1], idx_labels("mnist")[: len(x)])
