"""t-SNE and the softmax methods against their formulas, their exact forms and published scores."""

from functools import cache

import numpy as np
import pytest
import textbook_losses as textbook
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from scipy.special import rel_entr, softmax
from scipy.stats import entropy

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import embed_space, fit_map, shape_of
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.numerics import vector_math
from nearfar.dr_tasks.reducers.sne import jse, multiscale, nerv, sne
from nearfar.dr_tasks.reducers.sne.affinities import affinities
from nearfar.dr_tasks.reducers.sne.annealing import all_scales, hold_rows, one_scale
from nearfar.dr_tasks.reducers.stress.sampled_pairs import hold_sample
from nearfar.dr_tasks.reducers.tsne import repulsion, tsne
from nearfar.dr_tasks.reducers.tsne.attraction import links_in_order, sparse_affinities
from nearfar.dr_tasks.reducers.tsne.sparse import grid_forces
from nearfar.dr_tasks.spaces.space import Space

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ITEMS = 70


def cloud(items=ITEMS, features=6, seed=0):
    return np.random.default_rng(seed).normal(size=(items, features))


def clusters(items):
    return cloud(items) + 4 * cloud(8, seed=1)[np.arange(items) % 8]


@cache
def sigma_at(perplexity):
    return textbook.affinities(textbook.squares_to_others(cloud()), perplexity)


def type_1(sigma, s, kappa):
    return (1 - kappa) * rel_entr(sigma, s).sum() + (kappa and kappa * rel_entr(s, sigma).sum())


def type_2(sigma, s, kappa):
    z = kappa * sigma + (1 - kappa) * s
    return rel_entr(sigma, z).sum() / (1 - kappa) + rel_entr(s, z).sum() / kappa


def softmax_loss(mixture, kappa, perplexities, precisions, y):
    squares = textbook.squares_to_others(y)
    s = np.mean([softmax(-precision * squares / 2, axis=1) for precision in precisions], axis=0)
    return mixture(np.mean([sigma_at(perplexity) for perplexity in perplexities], axis=0), s, kappa)


def joint(sigma):
    """Condensed."""
    full = np.zeros((len(sigma), len(sigma)))
    full[~np.eye(len(sigma), dtype=bool)] = sigma.ravel()
    return squareform(full + full.T) / len(sigma)


def tsne_loss(p, y):
    return entropy(p, 1 / (1 + pdist(y, "sqeuclidean")))


def test_the_polynomials_are_exp_and_log_to_float32_precision():
    @vector_math.kernel
    def both(x):
        return vector_math.exp(x), vector_math.log(np.exp(x))

    x = np.linspace(-60, 20, 999, dtype=np.float32)
    exps, logs = np.array([both(value) for value in x]).T
    np.testing.assert_allclose(exps, np.exp(x.astype(float)), rtol=1e-5)
    np.testing.assert_allclose(logs, x, rtol=3e-7, atol=3e-7)


@given(st.floats(1.5, 90), st.sampled_from([1e-12, 1, 1e12]), st.sampled_from([0, 1e4]))
def test_affinities_have_the_perplexity_at_any_scale_and_concentration(perplexity, scale, shift):
    found = affinities(scale * (np.abs(cloud(5, 100)) + shift), perplexity)
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(np.exp(entropy(found, axis=1)), perplexity, rtol=1e-3)


def test_more_duplicates_than_the_perplexity_share_a_row_equally():
    found = affinities(np.r_[np.zeros(20), np.arange(1.0, 30)][None], 5)
    np.testing.assert_allclose(found[0], np.r_[np.full(20, 0.05), np.zeros(29)], atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "mixture", "kappa"),
    [
        (sne.sne_rows, type_1, 0),
        *((nerv.nerv_rows, type_1, kappa) for kappa in (0, 0.3, 1)),
        *((jse.jse_rows, type_2, kappa) for kappa in (1e-5, 0.3, 0.999)),
    ],
)
@pytest.mark.parametrize("dims", [1, 2, 4])
@pytest.mark.parametrize("multi", [False, True])
def test_the_row_loop_gives_the_formula_and_its_gradient(rows, mixture, kappa, dims, multi):
    shape, y = Shape(ITEMS, None, dims), cloud(features=dims, seed=1)
    stage = (all_scales(rows, kappa, shape) if multi else one_scale(rows, kappa, 20, shape))[-1]

    def formula(y):
        return softmax_loss(mixture, kappa, stage.perplexities, stage.precisions.astype(float), y)

    loss, gradient = stage.total(hold_rows(Space(cloud()), Threads()), y)
    assert loss == pytest.approx(formula(y), rel=1e-3)
    found, expected = textbook.slope_along(formula, y, gradient)
    assert found == pytest.approx(expected, rel=2e-3)


def test_sne_is_exact_where_the_similarities_would_underflow_float32():
    y, stage = 4 * cloud(features=2, seed=1), one_scale(sne.sne_rows, 0, 20, Shape(ITEMS, None, 2))[-1]
    loss, gradient = stage.total(hold_rows(Space(cloud()), Threads()), y)
    assert loss == pytest.approx(softmax_loss(type_1, 0, [20], [1], y), rel=1e-4)
    found, expected = textbook.slope_along(lambda y: softmax_loss(type_1, 0, [20], [1], y), y, gradient)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_tsne_gives_the_divergence_and_its_gradient(dims):
    y, p = cloud(features=dims, seed=1), joint(sigma_at(20))
    loss, gradient, _ = tsne.divergence(tsne.hold_affinities(Space(cloud()), 20, Threads()), entropy(p), y)
    assert loss == pytest.approx(tsne_loss(p, y), rel=1e-4)
    found, expected = textbook.slope_along(lambda y: tsne_loss(p, y), y, gradient)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("dims", [1, 2])
@pytest.mark.parametrize("size", [0.01, 1, 10])
def test_the_grid_agrees_with_all_pairs(dims, size):
    space, y = Space(cloud()), size * cloud(features=dims, seed=1)
    p = sparse_affinities(exact_graph(space, ITEMS - 1, Threads()), 20, Threads())
    loss, gradient, _ = grid_forces(
        links_in_order(p, np.arange(ITEMS), Threads()), Threads(), y, 1, 0.2, True
    )
    held = tsne.hold_affinities(space, 20, Threads())
    exact_loss, exact_gradient, _ = tsne.divergence(held, entropy(joint(sigma_at(20))), y)
    assert loss == pytest.approx(exact_loss, abs=2e-3)
    assert np.linalg.norm(gradient - exact_gradient) < 0.02 * np.linalg.norm(exact_gradient)


@pytest.mark.parametrize(
    ("method", "mixture", "kappa"),
    [
        ("sne", type_1, 0),
        ("nerv", type_1, 0.5),
        ("jse", type_2, 0.5),
        ("ms-sne", type_1, 0),
        ("ms-jse", type_2, 0.5),
    ],
)
def test_the_reported_loss_is_that_of_the_map(method, mixture, kappa):
    multi = method.startswith("ms-")
    fit = embed_space(Space(cloud()), method, **({} if multi else {"perplexity": 20}))
    perplexities, precisions = ([32, 16, 8, 4, 2], fit.model["precisions"]) if multi else ([20], [1])
    assert fit.loss == pytest.approx(
        softmax_loss(mixture, kappa, perplexities, precisions, fit.coordinates), rel=1e-3
    )


@pytest.mark.parametrize(
    ("form", "dims", "error"), [("exact", 2, 1e-4), ("sparse", 2, 0.02), ("sparse", 4, 1e-3)]
)
def test_the_reported_loss_of_tsne_is_that_of_the_map(form, dims, error):
    fit = embed_space(Space(cloud()), "tsne", dims, perplexity=23, form=form)
    assert fit.loss == pytest.approx(tsne_loss(joint(sigma_at(23)), fit.coordinates), abs=error)
    assert fit.loss < 0.6 * fit.history[0]


@pytest.mark.parametrize("method", ["nerv", "jse"])
def test_a_mixture_at_kappa_0_is_sne(method):
    np.testing.assert_array_equal(
        embed_space(Space(cloud()), method, kappa=0).coordinates,
        embed_space(Space(cloud()), "sne").coordinates,
    )


@pytest.mark.parametrize("rows", [sne.sne_rows, nerv.nerv_rows, jse.jse_rows])
def test_sampled_pairs_estimate_the_loss_over_all_pairs(rows):
    space = Space(clusters(2000))
    y, graph = embed_space(space, "pca").coordinates, exact_graph(space, 96, Threads())
    stage = all_scales(rows, 0.5, shape_of(space, 2))[-1]
    sampled, _ = stage.total(hold_sample(space, graph, y, (0, 0), Threads()), y)
    assert sampled == pytest.approx(stage.total(hold_rows(space, Threads()), y)[0], rel=0.02)


@pytest.mark.parametrize(("method", "form"), [("tsne", "sparse"), ("jse", "sampled"), ("ms-sne", "sampled")])
def test_a_scalable_form_keeps_the_quality_of_the_exact_one(mnist, method, form):
    x = mnist[0][:1500]
    exact, scalable = (nearfar.assess(x, nearfar.embed(x, method, form=name)) for name in ("exact", form))
    assert scalable.scores["rnx_auc"] > 0.93 * exact.scores["rnx_auc"]


@pytest.mark.parametrize(
    ("method", "form"), [("tsne", "exact"), ("tsne", "sparse"), ("jse", "exact"), ("jse", "sampled")]
)
def test_the_map_does_not_depend_on_the_number_of_cores(method, form):
    space = Space(clusters(2100))
    recipe = make_recipe(find_method(method), {"form": form, "iterations": 10}, shape_of(space, 2), 0)
    one, three = (fit_map(recipe, space, Threads(cores)).coordinates for cores in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("method", ["tsne", "sne", "ms-jse"])
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_a_scalable_form_survives_many_duplicates(method, dims):
    x = np.vstack([clusters(300), np.tile(cloud(1, seed=2), (150, 1))])
    found = nearfar.embed(x, method, dims, form=find_method(method).forms[1].name)
    assert nearfar.assess(x[:300], found[:300]).scores["rnx_auc"] > 0.3


def test_tsne_refuses_four_dimensions_for_a_very_large_bank():
    with pytest.raises(ValueError, match="at most 3"):
        make_recipe(find_method("tsne"), {}, Shape(10**6, 784, 4), 0)


def test_the_tree_agrees_with_all_pairs():
    y = 5 * cloud(500, 3)
    normaliser, gradient = repulsion.by_tree(y)
    exact, exact_gradient = repulsion.by_all_pairs(repulsion.hold_pairs(500, Threads()), y)
    assert exact == pytest.approx((1 / (1 + pdist(y, "sqeuclidean"))).sum(), rel=1e-5)
    assert normaliser == pytest.approx(exact, rel=0.03)
    assert np.linalg.norm(gradient - exact_gradient) < 0.05 * np.linalg.norm(exact_gradient)


@pytest.mark.parametrize(("features", "least", "most"), [(2, 1, 1.2), (10, 2, 2)])
def test_multiscale_precisions_steepen_with_the_datas_dimension(features, least, most):
    precisions = embed_space(Space(cloud(500, features)), multiscale.MS_SNE.name, iterations=1).model[
        "precisions"
    ]
    assert least <= round(np.log2(precisions[1] / precisions[0]), 4) <= most


@pytest.fixture(scope="module")
def coil_distances(coil):
    return Space(coil[0]).distances(slice(None))


def assess_on(distances, method, **params):
    found = nearfar.embed(distances, method, metric="precomputed", **params)
    return nearfar.assess(distances, found, metric="precomputed")


@pytest.mark.parametrize(
    ("method", "area"), [("sne", 0.53), ("tsne", 0.65), ("ms-sne", 0.714), ("ms-jse", 0.714)]
)
def test_coil_20_reaches_the_published_area(coil_distances, method, area):
    assert assess_on(coil_distances, method).scores["rnx_auc"] >= area


@pytest.mark.parametrize(("method", "kept"), [("nerv", 0.71), ("jse", 0.745)])
def test_coil_20_keeps_the_published_share_of_40_neighbours(coil_distances, method, kept):
    assert assess_on(coil_distances, method, perplexity=40).q_nx[39] >= kept


def test_tsne_reaches_the_area_of_opentsne_on_mnist(mnist):
    assert nearfar.assess(mnist[0], nearfar.embed(mnist[0], "tsne")).scores["rnx_auc"] >= 0.44
