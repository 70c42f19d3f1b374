"""Single methods beside their peers, from the array to the map, with kernels already compiled."""

import gzip
from collections.abc import Iterator
from typing import Any

import numpy as np
import peers
from measuring import Row, Timed, coil, data_folder, faster, timed
from scipy.spatial.distance import pdist

import nearfar
from nearfar.dr_tasks.methods.fitting import embed_space
from nearfar.dr_tasks.spaces.space import Space


def ours(x: np.ndarray, method: str, repeats: int = 2, **params: Any) -> Timed:
    """The first of two fits compiles."""
    return timed(embed_space, Space(x), method, repeats=repeats, **params)


def idx_labels(name: str) -> np.ndarray:
    files = (data_folder() / name / f"{part}-labels-idx1-ubyte.gz" for part in ("train", "t10k"))
    return np.concatenate(
        [np.frombuffer(gzip.decompress(one.read_bytes()), np.uint8, offset=8) for one in files]
    )


def score(x: np.ndarray, y: np.ndarray, name: str = "rnx_auc") -> float:
    return nearfar.assess(x, y).scores[name]


def measure() -> Iterator[Row]:
    x = peers.mnist(6000)
    mine, theirs = ours(x, "mds", 3), peers.scikit_learn("mds")
    a, b = score(x, mine.result.coordinates, "stress"), score(x, theirs.result, "stress")
    yield faster("`mds`, MNIST 6000", "scikit-learn", mine, theirs, 80, f"stress {a:.6f}, {b:.6f}", a <= b)

    yield _som(x)
    yield _nmds()
    for method in ("isomap", "lle", "eigenmaps"):
        yield _spectral(method, x, ours(x, method, 3), peers.scikit_learn(method))
    yield _kpca(x)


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
    loss = round(mine.result.loss, 6)
    return faster("`nmds`, COIL-20", "scikit-learn", mine, theirs, 8, f"loss {loss:.6f}", loss <= 0.1945)


def _kpca(x: np.ndarray) -> Row:
    from sklearn.decomposition import KernelPCA

    width = float(np.median(pdist(x[:500])))
    theirs = timed(KernelPCA(2, kernel="rbf", gamma=0.5 / width**2, n_jobs=-1).fit_transform, x.astype(float))
    return _spectral("kpca", x, ours(x, "kpca", 3, width=width), theirs)


def _spectral(method: str, x: np.ndarray, mine: Timed, theirs: Timed) -> Row:
    a, b = score(x, mine.result.coordinates), score(x, theirs.result)
    work, areas = f"`{method}`, MNIST 6000", f"R_NX area {a:.4f}, {b:.4f}"
    return faster(work, "scikit-learn", mine, theirs, 2, areas, a >= b - 0.003)
