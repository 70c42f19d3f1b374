"""Tiled fits of MNIST 70,000 against the whole ones, from one graph."""

import time
from collections.abc import Iterator

import numpy as np
from large import scores, warm
from measuring import Row, idx_images
from methods import idx_labels
from rankfit import accuracy

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.spaces.space import Space

WHOLE = {"tsne": "sparse", "umap": "serial", "rankfit": "sampled"}


def measure() -> Iterator[Row]:
    x = idx_images("mnist")
    graph = neighbour_graph(Space(x), 96, Threads())
    for method, form in WHOLE.items():
        yield from against_whole(method, form, "MNIST 70,000", x, idx_labels("mnist"), graph)


def against_whole(
    method: str,
    whole: str,
    name: str,
    x: np.ndarray,
    labels: np.ndarray,
    graph: Graph,
    most_time: float | None = None,
) -> Iterator[Row]:
    fits, seconds, space = [], [], Space(x)
    for form in ("tiled", whole):
        warm(method, form=form, **({"epochs": 11} if method == "umap" else {"iterations": 40}))
        recipe = make_recipe(find_method(method), {"form": form}, shape_of(space, 2), 0)
        began = time.process_time()
        fits.append(fit_map(recipe, space, Threads(), graph))
        seconds.append(time.process_time() - began)
    maps, work = [fit.coordinates for fit in fits], f"`{method}`, {name}, {fits[0].facts['tiles']} tiles"
    (a, b), (c, d) = (one["rnx_auc"] for one in scores(x, *maps)), (accuracy(y, labels) for y in maps)
    text = f"{a / b:.3f} of the whole fit's R_NX area ({a:.4f}, {b:.4f}); accuracy {c:.3f}, {d:.3f}"
    yield Row(work, text, "0.97; within 0.01", a >= 0.97 * b and c >= d - 0.01)
    mine, theirs = seconds
    text = f"{mine / theirs:.2f}x the whole fit's core-seconds ({mine:.0f} s, {theirs:.0f} s)"
    yield (
        Row(work, text, f"at most {most_time}x", mine <= most_time * theirs) if most_time else Row(work, text)
    )
