"""mds, sstress, sammon, nmds and cca against their formulas and against published losses."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.neighbors import KNeighborsClassifier
from textbook_losses import slope_along

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import embed_space, fit_map, place_items, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.reducers.stress import cca, isotonic
from nearfar.dr_tasks.reducers.stress.mds import RAW_STRESS
from nearfar.dr_tasks.reducers.stress.pairs import strips, sum_pairs
from nearfar.dr_tasks.reducers.stress.sammon import SAMMON_STRESS
from nearfar.dr_tasks.reducers.stress.sstress import SQUARED_STRESS
from nearfar.dr_tasks.reducers.stress.stress import hold_distances
from nearfar.dr_tasks.spaces.space import Space


def kruskal(delta, d, w, ties="primary"):
    delta, d, w = (values[w > 0] for values in (delta, d, w))
    order = np.lexsort((d, delta))
    delta, d, w = delta[order], d[order], w[order]
    groups = np.arange(len(d)) if ties == "primary" else np.unique(delta, return_inverse=True)[1]
    masses = np.bincount(groups, w)
    dhat = isotonic_regression(np.bincount(groups, w * d) / masses, weights=masses).x[groups]
    return np.sqrt((w * (d - dhat) ** 2).sum() / (w * d**2).sum())


def sammon(delta, d, w):
    known = delta > 0
    return (w * (delta - d) ** 2)[known] @ (1 / delta[known]) / (w * delta).sum()


FORMULAS = {
    "mds": lambda delta, d, w: (w * (delta - d) ** 2).sum(),
    "sstress": lambda delta, d, w: (w * (delta**2 - d**2) ** 2).sum(),
    "sammon": sammon,
    "nmds": kruskal,
}


def cloud(items, features=5, seed=0):
    return np.random.default_rng(seed).normal(size=(items, features))


def some_weights(items, seed=0):
    """Condensed, with a third of the pairs missing."""
    return np.random.default_rng(seed).choice([0, 0.5, 2], items * (items - 1) // 2)


def matrix_space(delta, w=None):
    return Space(squareform(delta), "precomputed", None if w is None else squareform(w))


@given(st.integers(4, 20_000))
def test_strips_cover_every_row_once(items):
    assert np.array_equal(
        np.concatenate([np.arange(items)[rows] for rows in strips(items)]), np.arange(items)
    )


@pytest.mark.parametrize(
    ("pairs", "formula"),
    [
        (RAW_STRESS.kernel, FORMULAS["mds"]),
        (SQUARED_STRESS.kernel, FORMULAS["sstress"]),
        (SAMMON_STRESS.kernel, lambda delta, d, w: sammon(delta, d, w) * (w * delta).sum()),
        (cca._continuous, lambda delta, d, w: w @ ((delta - np.minimum(d, 1.5)) ** 2 - (delta - 1.5) ** 2)),
    ],
    ids=["mds", "sstress", "sammon", "cca"],
)
@given(items=st.sampled_from([9, 37, 1100]), dims=st.integers(1, 5), weighted=st.booleans())
def test_the_pair_loop_gives_the_formula_and_its_gradient(pairs, formula, items, dims, weighted):
    delta, y = pdist(cloud(items)), cloud(items, dims, seed=1)
    w = some_weights(items) if weighted else np.ones_like(delta)
    held = hold_distances(matrix_space(delta, w if weighted else None), 1.0, Threads())
    loss, gradient = sum_pairs(held, pairs, y, 1.5)
    assert loss == pytest.approx(formula(delta, pdist(y), w), rel=1e-4)
    found, expected = slope_along(lambda y: formula(delta, pdist(y), w), y, gradient)
    assert found == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("ties", ["primary", "secondary"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("items", [30, 800])
def test_kruskals_stress_and_its_gradient_follow_the_rule_for_ties(ties, weighted, items):
    delta, y = pdist(cloud(items)).round(1), cloud(items)[:, :2]
    w = some_weights(items) if weighted else np.ones_like(delta)
    ranked = isotonic.rank_pairs(matrix_space(delta, w if weighted else None), Threads())
    held = isotonic.hold_runs(ranked, ranked.tie_edges(), Threads())
    loss, gradient = isotonic.squared_stress(held, y, ties == "primary")
    assert loss == pytest.approx(kruskal(delta, pdist(y), w, ties) ** 2, rel=1e-8)
    found, expected = slope_along(lambda y: kruskal(delta, pdist(y), w, ties) ** 2, y, gradient)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", [*FORMULAS, "cca"])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_reported_loss_is_that_of_the_map_in_the_datas_units(method, scale):
    x = cloud(60)
    delta, w = scale * pdist(np.vstack([x, x[:5]])), some_weights(65)
    fit = embed_space(matrix_space(delta, w), method, **({"radius": 0.7} if method == "cca" else {}))
    d = pdist(fit.coordinates)
    if method == "cca":
        expected = FORMULAS["mds"](delta, d, w * (d < fit.facts["lambda"]))
    else:
        expected = FORMULAS[method](delta, d, w)
    assert fit.loss == pytest.approx(expected, rel=1e-4, abs=0)


@pytest.mark.parametrize("method", FORMULAS)
def test_missing_dissimilarities_are_recovered_from_the_known_ones(method):
    true, w = pdist(cloud(50, 2)), some_weights(50)
    found = pdist(embed_space(matrix_space(np.where(w > 0, true, true.mean()), w), method).coordinates)
    np.testing.assert_allclose(found, true, atol=0.1 if method == "nmds" else 1e-3)


@pytest.mark.parametrize("items", [40, 500])
def test_nmds_never_ends_above_its_start(items):
    x = (cloud(items, 12) > 0).astype(float)
    delta, w = pdist(x), np.ones(items * (items - 1) // 2)
    fit = embed_space(Space(x), "nmds")
    assert fit.loss == pytest.approx(kruskal(delta, pdist(fit.coordinates), w))
    assert fit.loss <= kruskal(delta, pdist(embed_space(Space(x), "pca").coordinates), w)


def test_nmds_recovers_a_plane_from_a_monotone_distortion():
    true = pdist(cloud(60, 2))
    assert np.corrcoef(true, pdist(embed_space(matrix_space(true**3), "nmds").coordinates))[0, 1] > 0.999


def test_sstress_has_a_lower_loss_of_its_own_than_the_mds_map():
    space = Space(cloud(200))
    of_mds = FORMULAS["sstress"](pdist(space.rows), pdist(embed_space(space, "mds").coordinates), 1)
    assert embed_space(space, "sstress").loss < 0.95 * of_mds


@pytest.mark.parametrize("method", ["mds", "nmds", "cca"])
def test_the_map_does_not_depend_on_the_number_of_cores(method):
    space = Space(cloud(1100, 3))
    recipe = make_recipe(find_method(method), {}, shape_of(space, 2), 0)
    one, three = (fit_map(recipe, space, Threads(cores)).coordinates for cores in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("method", ["mds", "sstress", "sammon", "cca"])
def test_a_new_item_of_a_flat_bank_is_placed_at_its_true_distances(method):
    space, new = Space(1e3 * cloud(200, 2)), 5e2 * cloud(20, 2, seed=1)
    recipe = make_recipe(find_method(method), {}, shape_of(space, 2), 0)
    fit = fit_map(recipe, space, Threads())
    placed = place_items(recipe, space, fit, new, Threads())
    np.testing.assert_allclose(
        Space(fit.coordinates).distances_from(placed), space.distances_from(new), atol=2
    )


def test_a_fresh_process_loads_the_kernel_from_the_cache():
    embed_space(Space(cloud(10)), "mds")
    script = (
        "import nearfar, numpy; from nearfar.dr_tasks.reducers.stress.mds import RAW_STRESS as s;"
        "nearfar.embed(numpy.eye(5), 'mds');"
        "stats = s.kernel.__wrapped__.stats; assert stats.cache_hits and not stats.cache_misses"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_kernel_travels_to_a_worker_by_its_name():
    assert len(pickle.dumps(RAW_STRESS.kernel)) < 100


def test_cca_tears_a_sphere_open():
    x = cloud(3000, 3)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    assert nearfar.assess(x, nearfar.embed(x, "cca")).scores["rnx_auc"] >= 0.83


def test_geodesic_cca_unrolls_a_swiss_roll():
    turn, height = np.random.default_rng(0).uniform([1.5 * np.pi, 0], [4.5 * np.pi, 21], (1000, 2)).T
    roll = np.column_stack([turn * np.cos(turn), height, turn * np.sin(turn)])
    sheet = np.column_stack([(turn * np.hypot(1, turn) + np.arcsinh(turn)) / 2, height])
    assert nearfar.assess(sheet, nearfar.embed(roll, "cca", geodesic=True)).scores["spearman"] > 0.99


@pytest.fixture(scope="module")
def published(data):
    def table(name, **options):
        return pd.read_csv(data / name, index_col=0, **options).to_numpy(float)

    thyroid = table("tables/new-thyroid.data", header=None)
    return {
        "swiss": Space(table("tables/swiss.csv")[:, 1:]),
        "eurodist": Space(table("formats/dissimilarity/eurodist.csv"), "precomputed"),
        "ekman": Space(1 - table("formats/dissimilarity/ekman-similarity.csv"), "precomputed"),
        "thyroid": Space((thyroid - thyroid.mean(axis=0)) / thyroid.std(axis=0)),
    }


@pytest.mark.parametrize(
    ("name", "method", "digits", "best"),
    [
        ("swiss", "sammon", 6, 0.003826),
        ("swiss", "nmds", 6, 0.023388),
        ("eurodist", "sammon", 6, 0.009399),
        ("eurodist", "nmds", 6, 0.075057),
        ("thyroid", "sammon", 5, 0.01309),
    ],
)
def test_losses_reach_those_of_r(published, name, method, digits, best):
    assert round(embed_space(published[name], method).loss, digits) <= best


def test_ekmans_colours_reach_the_losses_published_for_smacof(published):
    space = published["ekman"]
    assert round(embed_space(space, "mds").facts["normalised_loss"], 7) <= 0.0172132
    assert round(embed_space(space, "nmds").loss ** 2, 7) <= 0.0005337
    assert round(embed_space(space, "nmds", ties="secondary").loss ** 2, 7) <= 0.0009977


def test_coil_20_reaches_the_peers(coil):
    space = Space(coil[0], stored=Space(coil[0]).distances(slice(None)))
    assert embed_space(space, "sammon").loss <= 0.0953
    assert round(embed_space(space, "nmds").loss, 4) <= 0.1945
    found = embed_space(space, "cca").coordinates
    assert nearfar.assess(space.stored, found, metric="precomputed").scores["rnx_auc"] >= 0.57


def test_mnist_reaches_the_stress_of_scikit_learn(mnist):
    assert embed_space(Space(mnist[0]), "mds").facts["normalised_loss"] <= 0.126556


@pytest.mark.parametrize("shift", [3, 10, 50])
def test_outliers_do_not_shrink_the_other_items_of_nmds_to_a_point(shift):
    x = cloud(100, 10)
    alone = embed_space(Space(x[2:]), "nmds")
    assert not alone.warnings
    x[:2] += shift * np.array([[1], [-1]])
    found = embed_space(Space(x), "nmds")
    np.testing.assert_allclose(found.coordinates[2:], alone.coordinates)
    assert found.warnings[0].fields["first"] == [0, 1]
    assert np.linalg.norm(found.coordinates[:2], axis=1).min() > 0.8 * shift * 10**0.5
    assert found.loss == pytest.approx(kruskal(pdist(x), pdist(found.coordinates), np.ones(4950)))


def test_nmds_says_when_far_clusters_make_its_map_degenerate():
    x = cloud(100, 10) + 10 * (np.arange(100) % 2)[:, None]
    assert [note.code for note in embed_space(Space(x), "nmds").warnings] == ["degenerate-map"]


def test_cca_places_no_item_far_outside_its_landmarks(mnist):
    fit = embed_space(Space(mnist[0][:3000]), "cca", landmarks=400)
    apart = cdist(fit.coordinates, fit.coordinates[fit.model["landmarks"]]).min(axis=1)
    assert apart.max() < 3 * fit.facts["lambda"]


def test_mds_on_landmarks_places_new_digits_as_well_as_fitted_ones(mnist):
    """Shuffled, since MNIST's first images are easier than the next."""
    images, labels = (part[np.random.default_rng(0).permutation(6000)] for part in mnist)
    reducer = nearfar.Reducer("mds", landmarks=600)
    vote = KNeighborsClassifier(10).fit(reducer.fit_transform(images[:3000]), labels[:3000])
    fitted = np.mean(vote.predict(None) == labels[:3000])
    assert vote.score(reducer.transform(images[3000:]), labels[3000:]) > fitted - 0.03
