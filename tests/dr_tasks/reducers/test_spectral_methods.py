"""Kernel PCA, Isomap, LLE and Laplacian eigenmaps against scikit-learn."""

import numpy as np
import pytest
from manifolds import cloud, fitted, spearman, swiss_roll
from scipy.spatial import procrustes
from sklearn.decomposition import KernelPCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding, SpectralEmbedding

import nearfar
from nearfar.dr_tasks.numerics import sparse_eigen

PEERS = {
    "kpca": lambda fit: KernelPCA(2, kernel="rbf", gamma=0.5 / fit.facts["width"] ** 2, random_state=0),
    "isomap": lambda fit: Isomap(n_neighbors=10),
    "lle": lambda fit: LocallyLinearEmbedding(n_neighbors=10, random_state=0),
    "eigenmaps": lambda fit: SpectralEmbedding(n_neighbors=11, random_state=0),  # it counts the item itself
}


@pytest.mark.parametrize("method", PEERS)
@pytest.mark.parametrize("x", [swiss_roll(700)[0], cloud(400, 30)], ids=["roll", "cloud"])
def test_maps_and_placed_items_agree_with_scikit_learn(method, x):
    x, new = x[:-20], x[-20:]
    fit, place = fitted(x, method)
    peer = PEERS[method](fit)
    ours, theirs = fit.coordinates, peer.fit_transform(x)
    if hasattr(peer, "transform"):
        ours, theirs = np.vstack([ours, place(new)]), np.vstack([theirs, peer.transform(new)])
    assert procrustes(ours, theirs)[2] < 1e-9


def test_isomap_unrolls_the_swiss_roll():
    roll, sheet = swiss_roll(1500)
    assert spearman(fitted(roll, "isomap")[0].coordinates, sheet) >= 0.98


@pytest.mark.parametrize("restarts", [300, 1])
def test_lanczos_and_its_fallback_agree_with_factorising(monkeypatch, restarts):
    factorised = fitted(cloud(500, 30), "eigenmaps")[0]
    monkeypatch.setattr(sparse_eigen, "ALWAYS_FACTORISED", 0)
    monkeypatch.setattr(sparse_eigen, "LANCZOS_RESTARTS", restarts)
    iterated = fitted(cloud(500, 30), "eigenmaps")[0]
    np.testing.assert_allclose(iterated.coordinates, factorised.coordinates, atol=1e-6)
    assert iterated.facts["eigenvalues"] == pytest.approx(factorised.facts["eigenvalues"])


def test_eigenmaps_of_a_ring_is_a_circle():
    angles = np.linspace(0, 2 * np.pi, 2500, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    assert procrustes(fitted(ring, "eigenmaps")[0].coordinates, ring)[2] < 1e-9


def test_lle_gives_no_axis_to_a_group_whose_neighbours_are_all_inside_it():
    x = cloud(200, 2)
    x = np.vstack([x, x[0] + 1e-3 * cloud(12, 2), x[1] + 1e-3 * cloud(12, 2)])
    fit, _ = fitted(x, "lle")
    assert "no neighbour outside" in fit.warnings[0]
    assert spearman(fit.coordinates, x) > 0.7


def test_lle_on_a_third_of_mnist_keeps_most_of_its_area(mnist):
    """The whole fit has 0.176."""
    found = fitted(mnist[0], "lle", landmarks=2000)[0].coordinates
    assert nearfar.assess(mnist[0], found).scores["rnx_auc"] > 0.92 * 0.176


@pytest.mark.parametrize("kernel", ["gaussian", "cauchy"])
def test_a_very_wide_kernel_gives_pca(kernel):
    wide = fitted(cloud(80), "kpca", kernel=kernel, width=1e7)[0]
    assert procrustes(wide.coordinates, fitted(cloud(80), "pca")[0].coordinates)[2] < 1e-9
