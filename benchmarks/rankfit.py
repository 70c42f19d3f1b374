"""rankfit's scores on images, beside t-SNE's and the data's own label accuracy."""

from collections.abc import Iterator

import numpy as np
from large import scores, warm
from measuring import Row, Timed, coil, idx_images, within
from methods import idx_labels, ours
from sklearn.neighbors import KNeighborsClassifier

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.spaces.space import Space


def accuracy(y: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(KNeighborsClassifier(10).fit(y, labels).predict(None) == labels))


def accuracy_in_data(x: np.ndarray, labels: np.ndarray) -> float:
    votes = labels[neighbour_graph(Space(x), 10, Threads()).indices]
    counts = (votes[:, :, None] == np.arange(labels.max() + 1)).sum(axis=1)
    return float(np.mean(counts.argmax(axis=1) == labels))


def measure() -> Iterator[Row]:
    warm("tsne")
    warm("rankfit", iterations=1)
    for name, x, labels, target in (
        ("COIL-20", coil(), np.repeat(np.arange(20), 72), 0.77),
        ("MNIST 6000", idx_images("mnist")[:6000], idx_labels("mnist")[:6000], 0.52),
        ("Fashion-MNIST 6000", idx_images("fashion-mnist")[:6000], idx_labels("fashion-mnist")[:6000], 0.575),
        ("MNIST 70,000", idx_images("mnist"), idx_labels("mnist"), 0.43),
    ):
        mine, tsne = ours(x, "rankfit", 1), ours(x, "tsne", 1)
        yield from _rows(f"`rankfit`, {name}", x, labels, target, mine, tsne)
    yield within("`rankfit`, MNIST 70,000", "`tsne`", mine.seconds, tsne.seconds, 2)


def _rows(work: str, x: np.ndarray, labels: np.ndarray, target: float, *fits: Timed) -> Iterator[Row]:
    maps = [fit.result.coordinates for fit in fits]
    a, b = scores(x, *maps)
    yield Row(
        work, f"R_NX area {a['rnx_auc']:.4f}; `tsne` {b['rnx_auc']:.4f}", f"{target}", a["rnx_auc"] >= target
    )
    yield Row(
        work,
        f"Spearman {a['spearman']:.3f}; `tsne` {b['spearman']:.3f}",
        "no lower",
        a["spearman"] >= b["spearman"],
    )
    c, d, own = *(accuracy(y, labels) for y in maps), accuracy_in_data(x, labels)
    text = f"10-neighbour accuracy {c:.3f}; `tsne` {d:.3f}, the data {own:.3f}"
    yield Row(work, text, "at most 0.01 below the lower", c >= min(d, own) - 0.01)
