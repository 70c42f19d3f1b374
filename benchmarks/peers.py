"""The peers' fits, at their own defaults on all cores. Each is run once, however many rows need it."""

import warnings
from functools import cache

import numpy as np
from measuring import Timed, idx_images, timed

warnings.simplefilter("ignore")


def mnist(items: int) -> np.ndarray:
    return idx_images("mnist")[:items]


@cache
def scikit_learn(method: str) -> Timed:
    """On MNIST 6000, with 10 neighbours where a method takes some."""
    from sklearn import decomposition, manifold

    estimators = {
        "pca": decomposition.PCA(2),
        "mds": manifold.MDS(init="classical_mds", random_state=0, n_jobs=-1),
        "isomap": manifold.Isomap(n_neighbors=10, n_jobs=-1),
        "lle": manifold.LocallyLinearEmbedding(n_neighbors=10, random_state=0, n_jobs=-1),
        # It counts an item among its own neighbours.
        "eigenmaps": manifold.SpectralEmbedding(n_neighbors=11, random_state=0, n_jobs=-1),
        "tsne": manifold.TSNE(random_state=0, n_jobs=-1),
    }
    return timed(estimators[method].fit_transform, mnist(6000) / 255)


def open_tsne(x: np.ndarray) -> Timed:
    """One fit, after a small one that loads its code."""
    from openTSNE import TSNE

    def fit(rows: np.ndarray) -> np.ndarray:
        return np.array(TSNE(n_jobs=-1, random_state=0).fit(rows))

    fit(mnist(300).astype(np.float32))
    return timed(fit, x.astype(np.float32))


def umap_learn(x: np.ndarray) -> Timed:
    """One fit, after one that compiles. It has no seed, with which it would use a single core."""
    from umap import UMAP

    UMAP().fit_transform(mnist(12_000).astype(np.float32))
    return timed(UMAP().fit_transform, x.astype(np.float32))
