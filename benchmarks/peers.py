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


@cache
def open_tsne(items: int) -> Timed:
    from openTSNE import TSNE

    return timed(lambda x: np.array(TSNE(n_jobs=-1, random_state=0).fit(x)), mnist(items).astype(np.float32))
