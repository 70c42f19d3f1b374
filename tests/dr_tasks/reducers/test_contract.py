"""What every registered method owes its user, over the kinds of numbers that break other tools."""

import json
from functools import cache

import numpy as np
import pytest
from manifolds import fitted, spearman
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from short_fits import ITEMS, SHORT, every_form, every_method, methods, sheet, short_fit
from sklearn.neighbors import KNeighborsClassifier

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.errors import Refused

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, NEW = sheet(), sheet(30, seed=5)
# Rounding hardly moves these maps, so they are compared with each other, and not only by their quality.
STEADY = [
    *("pca", "cmds", "kpca", "isomap", "lle", "eigenmaps", "mvu"),
    *("som", "principal-curve", "autoencoder", "deep-autoencoder", "umap", "mds", "phate"),
]
ON_THE_GRAPH = ["isomap", "lle", "eigenmaps", "mvu", "umap"]


def area(x, y, metric="euclidean"):
    return nearfar.assess(x, y, metric=metric).scores["rnx_auc"]


def embed(x, method, dims=2, **options):
    return nearfar.embed(x, method, dims, **SHORT.get(method, {}), **options)


@cache
def plain(method):
    return short_fit(X, method, executor=Threads(1))


def with_placed(fit, place, new=NEW):
    return np.vstack([fit.coordinates, place(new)])


@every_method
def test_its_defaults_beat_chance(method):
    assert area(X, nearfar.embed(X, method)) > (-0.05 if method == "random" else 0.3)


@every_method
def test_the_same_seed_gives_the_same_map_on_any_number_of_threads(method):
    fit, _ = short_fit(X, method, executor=Threads(3))
    np.testing.assert_array_equal(fit.coordinates, plain(method)[0].coordinates)
    assert all(type(array) is np.ndarray and array.ndim for array in fit.model.values())
    assert json.loads(json.dumps(fit.facts, allow_nan=False)) == fit.facts


@every_method
@pytest.mark.parametrize("x", [X + 1e6, X * 1e-120, X * 1e120], ids=["offset", "tiny", "huge"])
def test_offset_and_scale_do_not_change_the_quality(method, x):
    found, expected = embed(x, method), plain(method)[0].coordinates
    assert area(X, found) == pytest.approx(area(X, expected), abs=0.04)
    if method in STEADY:
        assert spearman(found, X) == pytest.approx(spearman(expected, X), abs=0.02)


@every_method
def test_a_far_value_leaves_the_other_items_their_map(method):
    """It lies along the sheet's first axis, which pca cannot help giving to it."""
    x = X.copy()
    x[0, 0] = 1e9
    with pytest.warns(UserWarning, match="1000000000 in row 0 .*, column 0"):
        found = embed(x, method)
    assert area(X[1:], found[1:]) > area(X[1:], plain(method)[0].coordinates[1:]) - 0.1


AWKWARD = {
    "8-bit pixels": np.rint(255 * (X - X.min()) / np.ptp(X)).astype(np.uint8),
    "more duplicates than neighbours": np.vstack([sheet(75), np.tile(sheet(1, 1), (45, 1))]),
    "every item twice": np.tile(sheet(ITEMS // 2), (2, 1)),
    "a graph in pieces": X + 100 * (np.arange(ITEMS) % 3)[:, None] * np.eye(6)[5],
    "rank one": X[:, :1] * np.arange(6),
    "binary features": (X > 0).astype(float),
}


@every_method
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_numbers_give_a_finite_map_that_has_not_collapsed(method, kind):
    x = AWKWARD[kind]
    found = embed(x, method)
    assert found.shape == (ITEMS, 2)
    assert np.isfinite(found).all()
    assert method == "random" or area(x, found) > 0.1
    if kind == "more duplicates than neighbours" and method in STEADY:
        assert spearman(found[:75], x[:75]) > 0.5


@every_method
def test_sparse_fingerprints_are_mapped_under_the_jaccard_metric(method):
    x = sparse.csr_array(cdist(X, sheet(40, seed=3)) < 2)
    assert method == "random" or area(x, embed(x, method, metric="jaccard"), "jaccard") > 0.25


@every_method
def test_sparse_rows_give_the_map_of_dense_ones(method):
    found = with_placed(*short_fit(sparse.csr_array(X), method), sparse.csr_array(NEW))
    assert area(X, found[:ITEMS]) == pytest.approx(area(X, plain(method)[0].coordinates), abs=0.04)
    assert method not in STEADY or spearman(found, with_placed(*plain(method))) > 0.95


@every_method
@pytest.mark.parametrize(
    "x", [X[:4], X[:2][[0, 0, 0, 1]], X[:4, :1] * np.ones(6)], ids=["four", "two", "line"]
)
def test_defaults_are_lowered_for_the_smallest_data(method, x):
    length = {name: value for name, value in SHORT.get(method, {}).items() if name not in ("df", "layers")}
    fit, place = fitted(x, method, **length)
    assert np.ptp(fit.coordinates) > 0
    assert np.isfinite(place(NEW)).all()


@every_method
@pytest.mark.parametrize(
    ("x", "message"),
    [(np.ones((9, 3)), "equal"), (sheet(3), "at least 4"), (np.where(np.eye(9, 3, -4), np.nan, 1), "row 4")],
)
def test_hopeless_data_is_refused(method, x, message):
    with pytest.raises(ValueError, match=message):
        nearfar.embed(x, method)


@every_method
def test_dissimilarities_are_mapped_unless_the_method_needs_coordinates(method):
    triangle = np.tril(squareform(pdist(X)))
    if "rows" in find_method(method).forms[0].needs:
        with pytest.raises(ValueError, match="needs coordinates"):
            embed(triangle, method, metric="precomputed")
    else:
        assert method == "random" or area(X, embed(triangle, method, metric="precomputed")) > 0.3


@methods("cmds", "kpca", "phate", *ON_THE_GRAPH)
def test_distances_alone_give_the_map_of_the_coordinates(method):
    found = with_placed(*short_fit(cdist(X, X), method, metric="precomputed"), cdist(NEW, X))
    assert spearman(found, with_placed(*plain(method))) > 0.95


@methods("cmds", "kpca", "pacmap", "trimap", "phate", *ON_THE_GRAPH)
def test_a_lattice_given_as_a_graph_is_laid_flat(method):
    nodes = np.indices((12, 10)).reshape(2, -1).T
    fit, _ = short_fit(sparse.csr_array(cdist(nodes, nodes) == 1).astype(float), method, metric="path")
    assert spearman(fit.coordinates, nodes) > 0.8


@every_method
@pytest.mark.parametrize("dims", [1, 3])
def test_other_dimensions_are_given_or_refused_with_the_bound(method, dims):
    if dims > (find_method(method).max_dims or dims) or (method, dims) == ("trimap", 1):
        with pytest.raises(ValueError, match=r"at most|at least 2"):
            embed(X, method, dims)
    else:
        assert embed(X, method, dims).shape == (ITEMS, dims)


@every_form
def test_every_form_places_an_item_near_its_neighbours_whatever_its_batch(method, form):
    x = sheet(3 * ITEMS) if form == "landmarks" else X
    fit, place = (
        plain(method) if form == find_method(method).forms[0].name else short_fit(x, method, form=form)
    )
    before = fit.coordinates.copy()
    together, alone = place(NEW), place(NEW[7:8])
    np.testing.assert_allclose(alone[0], together[7], atol=1e-9 if method in STEADY else 1e-4 * before.std())
    np.testing.assert_array_equal(fit.coordinates, before)
    gaps = np.linalg.norm(together - before[cdist(NEW, x).argmin(axis=1)], axis=1)
    assert method == "random" or np.median(gaps) < 0.25 * pdist(before).mean()


@methods("isomap", "lle", "eigenmaps", "mvu")
def test_pieces_are_joined_with_a_warning_and_keep_their_items_apart(method):
    fit, _ = short_fit(X + np.repeat(30 * np.eye(3, 6), 40, axis=0), method)
    assert "3 pieces" in fit.warnings[0]
    assert len(np.unique(fit.coordinates, axis=0)) == ITEMS


@methods(*ON_THE_GRAPH, "densmap", "pacmap", "localmap", "trimap", "phate")
def test_too_many_neighbours_from_the_user_are_refused_with_the_bound(method):
    most = {"umap": 6, "densmap": 6, "pacmap": 2, "localmap": 2, "trimap": 4}.get(method, 7)
    with pytest.raises(Refused, match=f"at most {most}"):
        fitted(X[:8], method, k=8)


@methods(*(name for name in BUILT_IN if name not in ("tsne", "umap", "rankfit")))  # these are tiled
def test_a_million_images_have_a_form_that_fits_a_worker_of_3_gb(method):
    shape = Shape(10**6, 784, 2)
    assert make_recipe(find_method(method), {}, shape, 0).memory(shape) < 2.4e9


@methods("pca", "kpca", "isomap", "lle", "eigenmaps", "som")
def test_placed_digits_are_classified_as_well_as_fitted_ones(mnist, method):
    images, labels = (part[np.random.default_rng(0).permutation(6000)] for part in mnist)
    fit, place = short_fit(images[:2000], method)
    vote = KNeighborsClassifier(10).fit(fit.coordinates, labels[:2000])
    of_fitted = np.mean(vote.predict(None) == labels[:2000])
    assert vote.score(place(images[2000:3500]), labels[2000:3500]) >= of_fitted - 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "tnse"}, "Did you mean 'tsne'"),
        ({"method": "tsne", "perplexty": 5}, "Did you mean 'perplexity'"),
        ({"method": "tsne", "perplexity": "high"}, "perplexity='high'"),
        ({"method": "tsne", "perplexity": 500}, "at most"),
        ({"method": "pca", "dims": 0}, "dims must be"),
    ],
)
def test_a_wrong_request_is_refused_with_what_would_be_right(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearfar.embed(X, **arguments)
