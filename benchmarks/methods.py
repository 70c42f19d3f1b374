"""Single methods beside their peers, from the array to the map, with kernels already compiled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import peers
from measuring import Row, Timed, coil, faster, idx_images, timed, within
from scipy.spatial.distance import pdist

import nearfar
from nearfar.dr_tasks.fitting import embed_space
from nearfar.dr_tasks.space import Space


def ours(x: np.ndarray, method: str, repeats: int = 2, **params: Any) -> Timed:
    """The first of two fits compiles."""
    return timed(embed_space, Space(x), method, repeats=repeats, **params)


def score(x: np.ndarray, y: np.ndarray, name: str = "rnx_auc") -> float:
    return nearfar.assess(x, y).scores[name]


def measure() -> Iterator[Row]:
    x = peers.mnist(6000)
    mine, theirs = ours(x, "mds", 3), peers.scikit_learn("mds")
    a, b = score(x, mine.result.coordinates, "stress"), score(x, theirs.result, "stress")
    yield faster("`mds`, MNIST 6000", "scikit-learn", mine, theirs, 80, f"stress {a:.6f}, {b:.6f}", a <= b)

    mine, theirs = ours(x, "tsne", 3), peers.open_tsne(6000)
    a, b = score(x, mine.result.coordinates), score(x, theirs.result)
    yield faster(
        "`tsne`, MNIST 6000", "openTSNE", mine, theirs, 6, f"R_NX area {a:.4f}, {b:.4f}", a >= b - 0.003
    )

    yield _som(x)
    yield _nmds()
    for method in ("isomap", "lle", "eigenmaps"):
        yield faster(
            f"`{method}`, MNIST 6000", "scikit-learn", ours(x, method, 3), peers.scikit_learn(method), 2
        )
    yield _kpca(x)
    yield from _rankfit(x)


def _som(x: np.ndarray) -> Row:
    from minisom import MiniSom

    def train(rows: np.ndarray) -> Any:
        som = MiniSom(10, 10, 784, sigma=3, learning_rate=0.5, random_seed=0)
        som.random_weights_init(rows)
        som.train(rows, 80_000, random_order=True)
        return som

    mine, theirs = ours(x, "som"), timed(train, x / 255)
    a, b = mine.result.facts["quantisation_error"] / 255, theirs.result.quantization_error(x / 255)
    work = "`som`, MNIST 6000, 10x10, 80,000 steps"
    return faster(work, "MiniSom", mine, theirs, 8, f"quantisation error {a:.3f}, {b:.3f}", a <= min(b, 5.78))


def _nmds() -> Row:
    from sklearn.manifold import MDS

    mine = ours(coil(), "nmds")
    theirs = timed(MDS(metric_mds=False, init="classical_mds", random_state=0).fit_transform, coil() / 255)
    loss = mine.result.loss
    return faster("`nmds`, COIL-20", "scikit-learn", mine, theirs, 8, f"loss {loss:.4f}", loss <= 0.1945)


def _kpca(x: np.ndarray) -> Row:
    from sklearn.decomposition import KernelPCA

    width = float(np.median(pdist(x[:500])))
    theirs = timed(KernelPCA(2, kernel="rbf", gamma=0.5 / width**2, n_jobs=-1).fit_transform, x.astype(float))
    return faster("`kpca`, MNIST 6000", "scikit-learn", ours(x, "kpca", 3, width=width), theirs, 2)


def _rankfit(x: np.ndarray) -> Iterator[Row]:
    for name, rows, target in (
        ("COIL-20", coil(), 0.75),
        ("Fashion-MNIST 6000", idx_images("fashion-mnist")[:6000], 0.54),
    ):
        area = score(rows, ours(rows, "rankfit", 1).result.coordinates)
        yield Row(f"`rankfit`, {name}", f"R_NX area {area:.4f}", f"{target}", area >= target)
    mine = ours(x, "rankfit", 1)
    area, peer = score(x, mine.result.coordinates), peers.open_tsne(6000).seconds
    row = within(
        "`rankfit`, MNIST 6000", "openTSNE", mine.seconds, peer, 2, f"R_NX area {area:.4f}", area >= 0.49
    )
    yield Row(row.work, row.measured, f"{row.target}; 0.49", row.met)
