"""rankfit against its formula, against the score that it optimises, and against its targets."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manifolds import Bank, fitted
from scipy.integrate import quad_vec
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.neighbors import KNeighborsClassifier

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of
from nearfar.dr_tasks.methods.method import Fit
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.reducers.rankfit import partners as rankfit_partners
from nearfar.dr_tasks.reducers.rankfit.forces import SHARPNESS, Softness, forces
from nearfar.dr_tasks.reducers.rankfit.partners import Draw, all_partners, draw_columns, sampled_partners
from nearfar.dr_tasks.reducers.rankfit.rankfit import RANKFIT
from nearfar.dr_tasks.reducers.rankfit.tree import build_tree, leaves_for, seen_from
from nearfar.dr_tasks.spaces.space import Space

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

f32 = np.float32


def clusters(items, features=8):
    rng = np.random.default_rng(0)
    return rng.normal(size=(items, features)) + 2 * rng.normal(size=(6, features))[np.arange(items) % 6]


X = clusters(200)
QUICK = 300  # steps


def area(x, y):
    return nearfar.assess(x, y).scores["rnx_auc"]


def area_over(y, k_min, k_max):
    k = np.arange(k_min, k_max + 1)
    return np.average(nearfar.assess(X, y).r_nx[k - 1], weights=1 / k)


def farthest(y):
    """In radii that hold 95% of the items."""
    radii = np.linalg.norm(y - np.median(y, axis=0), axis=1)
    return radii.max() / np.quantile(radii, 0.95)


@cache
def _plain(form, dims, k_min, k_max):
    return fitted(X, "rankfit", dims=dims, form=form, k_min=k_min, k_max=k_max, iterations=QUICK)[0]


def plain(form="exact", dims=2, k_min=1, k_max=198):
    return _plain(form, dims, k_min, k_max)


def tree_of(y, opening):
    return build_tree(y, np.arange(len(y), dtype=np.uint32), opening, np.random.default_rng(0))


def soft_loss(y, rho, soft):
    """Each pair against each other pair of its row, with no histogram."""
    items = len(y)
    others = ~np.eye(items, dtype=bool)
    u = np.log(1 + cdist(y, y, "sqeuclidean")[others] / soft.floor).reshape(items, -1) / 2
    places = u / soft.width + soft.shift + 1e-3
    nodes = np.arange(int(places.max()) + 2)
    hats = np.maximum(1 - np.abs(places[:, :, None] - nodes), 0)
    passed = np.einsum(
        "ijm,mn,ikn->ijk", hats, np.heaviside(nodes[:, None] - nodes, 0.5), hats, optimize=True
    )
    r, rho = 0.5 + passed.sum(axis=2) + soft.blur, rho[others].reshape(items, -1) + soft.blur

    def slope(share):
        ratio = r**share / rho
        return (ratio**soft.reach * expit(SHARPNESS * np.log(ratio)) - soft.balance) * np.log(r) / r**share

    return quad_vec(lambda share: slope(share).sum(), 0, 1, epsrel=1e-12)[0]


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(("blur", "reach", "balance"), [(0, 0, 0.5), (4, 1.5, 0)])
def test_the_forces_are_the_gradient_of_the_soft_loss(dims, blur, reach, balance):
    x, rng = X[:40], np.random.default_rng(1)
    y, direction = (0.3 * rng.normal(size=(40, dims))).astype(f32), rng.normal(size=(40, dims))
    values = np.array([0.4, 0.3, 1e-4, blur, reach, balance, 5], f32)
    partners, leaves = all_partners(Space(x), Threads(1)), leaves_for(40)
    draw = Draw(np.arange(39, dtype=np.uint32), partners.ranks, partners.counts)
    gradient, _ = forces(
        leaves, 2 * leaves, y, np.ones(40, f32), tree_of(y, 0), partners.indices, draw, Softness(*values)
    )
    rho, soft = rankdata(cdist(x, x), axis=1) - 1, Softness(*values.astype(float))
    ahead, behind = (soft_loss(y + step * direction, rho, soft) for step in (1e-8, -1e-8))
    assert np.vdot(gradient, direction) == pytest.approx((ahead - behind) / 2e-8, rel=2e-3)


@given(items=st.integers(4, 3000), dims=st.integers(2, 3), spots=st.sampled_from([3, 10**6]))
def test_what_a_leaf_sees_stands_for_every_item_once(items, dims, spots):
    y = np.random.default_rng(items).integers(spots, size=(items, dims)).astype(f32)
    tree, seen, counts = tree_of(y, 2), np.empty(items, np.uint32), np.empty(items, f32)
    leaf = leaves_for(items) * 4 // 3
    found, own = seen_from(leaf, tree, seen, counts), tree.order[slice(*tree.runs[leaf])]
    assert counts[:found].sum() == items
    assert len(set(seen[:found])) == found <= 100 * dims**2
    np.testing.assert_array_equal(seen[: len(own)], own)


def test_drawn_columns_stand_for_every_column_equally():
    rng, totals = np.random.default_rng(0), np.zeros(100)
    for _ in range(4000):
        columns, sizes = draw_columns(np.arange(1.0, 101), 4, rng)
        totals[columns] += sizes
    np.testing.assert_allclose(totals / 4000, 1, atol=0.25)


def test_far_partners_have_their_stated_ranks_and_only_a_group_of_rows_is_held(monkeypatch):
    monkeypatch.setattr(rankfit_partners, "LEAST_GROUP", 300)
    x = clusters(1200)
    graph, bank = exact_graph(Space(x), 96, Threads()), Bank(x)
    partners = sampled_partners(Space(bank), graph, np.random.default_rng(0), Threads())
    true = np.take_along_axis(rankdata(cdist(x, x), axis=1) - 1, partners.indices, axis=1)
    np.testing.assert_array_equal(true[:, :96], np.tile(np.arange(1, 97), (1200, 1)))
    np.testing.assert_allclose(true.mean(axis=0), partners.ranks, rtol=0.05)
    assert partners.counts.sum() == 1199
    assert bank.largest <= x.nbytes / 4


@pytest.mark.parametrize(("k_min", "k_max"), [(1, 198), (20, 100), (1, 5)])
def test_the_loss_is_one_less_the_area_over_the_range(k_min, k_max):
    fit = plain(k_min=k_min, k_max=k_max)
    assert fit.loss == fit.history[-1] == pytest.approx(1 - area_over(fit.coordinates, k_min, k_max))


def test_a_range_of_k_is_kept_better_by_the_map_that_weights_it():
    whole = plain().coordinates
    for k_min, k_max in (20, 100), (1, 5):
        found = plain(k_min=k_min, k_max=k_max).coordinates
        assert area_over(found, k_min, k_max) > area_over(whole, k_min, k_max)


@pytest.mark.parametrize("form", ["exact", "sampled"])
def test_a_monotone_transform_of_the_dissimilarities_gives_the_same_map(form):
    found = nearfar.embed(
        np.expm1(pdist(X) ** 0.3), "rankfit", metric="precomputed", form=form, iterations=QUICK
    )
    np.testing.assert_array_equal(found, plain(form=form).coordinates)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_both_forms_lead_tsne_and_agree_in_quality(dims):
    exact, sampled = (plain(form=form, dims=dims) for form in ("exact", "sampled"))
    assert area(X, exact.coordinates) > area(X, nearfar.embed(X, "tsne", dims)) + 0.03
    assert area(X, sampled.coordinates) == pytest.approx(1 - exact.loss, abs=0.03)
    assert sampled.loss == pytest.approx(1 - area(X, sampled.coordinates), abs=0.01)
    assert json.dumps(sampled.facts) == '{"loss_estimated": true}'


def test_the_map_does_not_depend_on_the_number_of_cores():
    one, three = (fitted(clusters(2100), "rankfit", executor=Threads(n), iterations=10)[0] for n in (1, 3))
    np.testing.assert_array_equal(one.coordinates, three.coordinates)


@pytest.mark.parametrize("form", ["exact", "sampled"])
def test_outliers_stay_in_the_picture_and_duplicates_share_a_spot(form):
    x = np.vstack([X, 1e6 * np.eye(3, 8), np.tile(X[0], (110, 1))])
    y = nearfar.embed(x, "rankfit", form=form, iterations=QUICK)
    assert farthest(y) <= 3
    np.testing.assert_array_equal(y[203:], np.tile(y[0], (110, 1)))
    assert area(X, y[:200]) > 0.8 * (1 - plain(form=form).loss)


@pytest.mark.parametrize("method", ["tsne", "pca", "som"])
def test_polishing_improves_a_map_and_keeps_its_layout(method):
    start = nearfar.embed(X, method)
    found = nearfar.embed(X, "rankfit", polish=start, iterations=QUICK)
    assert area(X, found) > area(X, start) + 0.03
    assert np.corrcoef(start.ravel("F"), found.ravel("F"))[0, 1] > 0.7


def test_a_map_to_polish_comes_as_an_array_by_its_method_or_from_a_flow():
    start = nearfar.embed(X, "pca")
    expected = nearfar.Reducer("rankfit", polish=start, iterations=20).fit_transform(X)
    np.testing.assert_array_equal(nearfar.embed(X, "rankfit", polish="pca", iterations=20), expected)
    recipe = make_recipe(RANKFIT, {"polish": "embeddings/0", "iterations": 20}, shape_of(Space(X), 2), 0)
    np.testing.assert_array_equal(
        fit_map(recipe, Space(X), Threads(), start=Fit(start)).coordinates, expected
    )


def test_a_map_that_polishing_cannot_improve_is_kept():
    with pytest.warns(UserWarning, match="did not improve"):
        found = nearfar.embed(X[:, :2], "rankfit", polish=X[:, :2], iterations=50)
    assert area(X[:, :2], found) > 0.999


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k_min": 9, "k_max": 3}, "below k_min"),
        ({"k_max": 199}, "at most 198"),
        ({"k_min": 199}, "at most 198"),
        ({"dims": 4}, "at most 3"),
        ({"polish": True}, "name of a result"),
        ({"polish": "tnse"}, "Did you mean 'tsne'"),
        ({"polish": "embeddings/0"}, "in a store"),
        ({"polish": X[:5, :2]}, "has 5 rows"),
        ({"polish": X[:, :3]}, "has 3 dimensions"),
        ({"polish": np.full((200, 2), np.nan)}, "has nan"),
        ({"polish": "pca", "landmarks": 50}, "no landmarks"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(params, message):
    with pytest.raises(ValueError, match=message):
        nearfar.embed(X, "rankfit", **params)


def test_coil_20_reaches_the_target(coil):
    distances = Space(coil[0]).distances(slice(None))
    found = nearfar.embed(distances, "rankfit", metric="precomputed")
    assert nearfar.assess(distances, found, metric="precomputed").scores["rnx_auc"] >= 0.75
    assert farthest(found) <= 3


def test_placed_digits_are_classified_as_well_as_fitted_ones(mnist):
    images, labels = mnist
    fit, place = fitted(images[:5000], "rankfit")
    vote = KNeighborsClassifier(10).fit(fit.coordinates, labels[:5000])
    accuracy = np.mean(vote.predict(None) == labels[:5000])
    assert accuracy > 0.9
    assert vote.score(place(images[5000:]), labels[5000:]) >= accuracy - 0.05
    assert area(images[:5000], fit.coordinates) >= 0.49
