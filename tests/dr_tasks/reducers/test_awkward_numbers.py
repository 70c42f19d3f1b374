"""What the spectral methods, the models and UMAP all promise."""

import json
from functools import cache

import numpy as np
import pytest
from manifolds import cloud, fitted, spearman
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from nearfar.dr_tasks.executor import Threads
from nearfar.errors import Refused

# Short runs: what is checked here does not depend on their length.
QUICK = {
    "pca": {},
    "cmds": {},
    "kpca": {},
    "isomap": {},
    "lle": {},
    "eigenmaps": {},
    "mvu": {"rounds": 2},
    "umap": {"epochs": 100},
    "som": {"steps": 4000},
    "principal-curve": {"iterations": 2, "df": 3},
    "autoencoder": {"epochs": 30},
    "deep-autoencoder": {"epochs": 150, "pretraining": 50, "layers": "32"},
}
ON_THE_GRAPH = ["isomap", "lle", "eigenmaps", "mvu", "umap"]
X, NEW = np.split(cloud(310), [300])

every_method = pytest.mark.parametrize("method", QUICK)


def quick(x, method, **options):
    return fitted(x, method, **QUICK.get(method, {}), **options)


@cache
def plain(method):
    return quick(X, method, executor=Threads(1))


@pytest.mark.parametrize("method", [*QUICK, "random"])
def test_the_same_seed_gives_the_same_map_on_any_number_of_threads(method):
    fit, _ = quick(X, method, executor=Threads(3))
    np.testing.assert_array_equal(fit.coordinates, plain(method)[0].coordinates)
    assert all(type(array) is np.ndarray and array.ndim for array in fit.model.values())
    assert json.loads(json.dumps(fit.facts, allow_nan=False)) == fit.facts


@pytest.mark.parametrize("method", [*QUICK, "random"])
def test_a_placed_item_does_not_depend_on_its_batch(method):
    place = plain(method)[1]
    np.testing.assert_allclose(place(NEW[3:4]), place(NEW)[3:4], atol=1e-9)


@every_method
@pytest.mark.parametrize("x", [X + 1e6, X * 1e-12, X * 1e12], ids=["offset", "tiny", "huge"])
def test_offset_and_scale_do_not_change_the_quality(method, x):
    expected = spearman(plain(method)[0].coordinates, X)
    assert expected > 0.5
    assert spearman(quick(x, method)[0].coordinates, X) == pytest.approx(expected, abs=0.02)


@every_method
def test_sparse_rows_give_the_map_of_dense_ones(method):
    fit, place = quick(sparse.csr_array(X), method)
    expected = np.vstack([plain(method)[0].coordinates, plain(method)[1](NEW)])
    assert spearman(np.vstack([fit.coordinates, place(sparse.csr_array(NEW))]), expected) > 0.95


@pytest.mark.parametrize("method", ["cmds", "kpca", *ON_THE_GRAPH])
def test_distances_alone_give_the_map_of_the_coordinates(method):
    fit, place = quick(cdist(X, X), method, metric="precomputed")
    expected = np.vstack([plain(method)[0].coordinates, plain(method)[1](NEW)])
    assert spearman(np.vstack([fit.coordinates, place(cdist(NEW, X))]), expected) > 0.95


@pytest.mark.parametrize("method", ["cmds", "kpca", *ON_THE_GRAPH])
def test_a_lattice_given_as_a_graph_is_laid_flat(method):
    nodes = np.indices((12, 10)).reshape(2, -1).T
    fit, _ = quick(sparse.csr_array(cdist(nodes, nodes) == 1).astype(float), method, metric="path")
    assert spearman(fit.coordinates, nodes) > 0.8


@every_method
def test_more_duplicates_than_neighbours_do_not_collapse_the_map(method):
    x = np.vstack([X[:200], np.repeat(X[:2], 50, axis=0)])
    assert spearman(quick(x, method)[0].coordinates[:200], X[:200]) > 0.5


@every_method
@pytest.mark.parametrize(
    "x", [X[:4], X[:2][[0, 0, 0, 1]], X[:4, :1] * np.ones(5)], ids=["four", "two", "line"]
)
def test_the_smallest_data_is_mapped_and_placed_on(method, x):
    fit, place = quick(x, method)
    assert np.ptp(fit.coordinates) > 0
    assert np.isfinite(place(NEW)).all()


@pytest.mark.parametrize("method", ["isomap", "lle", "eigenmaps", "mvu"])
def test_pieces_are_joined_with_a_warning_and_keep_their_items_apart(method):
    fit, _ = quick(X + np.repeat(30 * np.eye(3, 5), 100, axis=0), method)
    assert "3 pieces" in fit.warnings[0]
    assert len(np.unique(fit.coordinates, axis=0)) == len(X)


@pytest.mark.parametrize("method", ON_THE_GRAPH)
def test_too_many_neighbours_from_the_user_are_refused_with_the_bound(method):
    with pytest.raises(Refused, match="at most 6" if method == "umap" else "at most 7"):
        fitted(X[:8], method, k=8)


@pytest.mark.parametrize("method", ["pca", "kpca", "isomap", "lle", "eigenmaps", "som"])
def test_placed_digits_are_classified_as_well_as_fitted_ones(mnist, method):
    images, labels = mnist
    fit, place = fitted(images[:5000], method)
    vote = KNeighborsClassifier(10).fit(fit.coordinates, labels[:5000])
    assert (
        vote.score(place(images[5000:]), labels[5000:]) >= np.mean(vote.predict(None) == labels[:5000]) - 0.05
    )
