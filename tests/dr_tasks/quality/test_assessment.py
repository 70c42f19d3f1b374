import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, spatial, stats
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.quality.spearman import exact_spearman
from nearfar.dr_tasks.spaces.space import Space
from nearfar.scores import SCORES, Score


def noisy_map(items=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(items, 5))
    return x, x[:, :2] + 0.3 * rng.normal(size=(items, 2))


def test_four_points_on_a_line_score_as_worked_by_hand():
    found = nearfar.assess([[0], [1], [3], [10]], [[0], [10], [3], [1]])
    assert (found.q_nx[0], found.r_nx[0], found.scores["rnx_auc"]) == (0, -0.5, -0.5)


@given(items=st.integers(4, 70), levels=st.sampled_from([2, 3, 1000]), seed=st.integers(0, 99))
def test_scores_follow_their_definitions_among_ties_and_duplicates(items, levels, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(levels, size=(items, 4)).astype(float), rng.integers(levels, size=(items, 2))
    x[0], y[0] = -1, -1
    found, delta, d = nearfar.assess(x, y), pdist(x), pdist(y)
    q, r, b = textbook.curves(squareform(delta), y)
    np.testing.assert_allclose([found.q_nx, found.r_nx, found.b_nx], [q, r, b], atol=1e-12)
    assert found.scores["rnx_auc"] == pytest.approx(textbook.area(r))
    assert found.item_auc.mean() == pytest.approx(textbook.area(r), abs=1e-5)
    assert found.scores["spearman"] == pytest.approx(stats.spearmanr(delta, d).statistic)
    assert found.scores["stress"] == pytest.approx(np.linalg.lstsq(d[:, None], delta)[1][0] / (delta @ delta))
    one_spot = textbook.curves(squareform(delta), 0 * y)[1]
    assert found.facts["chance"] == pytest.approx(textbook.area(one_spot), abs=1e-5)


def test_b_nx_is_negative_for_a_flattened_sphere_and_positive_for_a_torn_ring():
    sphere = np.random.default_rng(0).normal(size=(1000, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    flattened = nearfar.assess(sphere, sphere[:, :2])
    assert flattened.scores["trustworthiness"] < flattened.scores["continuity"]
    assert flattened.b_nx[9:100].max() < -0.15
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 300)
    torn = nearfar.assess(np.column_stack([np.cos(angle), np.sin(angle)]), angle)
    assert torn.scores["trustworthiness"] > torn.scores["continuity"]
    assert torn.b_nx[9:100].min() > 0


def spread(space, maps, executor):
    return [{"spread": float(y.std()), "axes": y.shape[1]} for y in maps]


def test_a_new_score_is_a_function_and_an_entry_in_the_list(monkeypatch):
    added = Score("spread", "Spread", "Spread", "The map's deviation.", function=f"{__name__}:spread")
    monkeypatch.setattr("nearfar.dr_tasks.quality.assessment.SCORES", (*SCORES, added))
    x, y = noisy_map()
    found = nearfar.assess(x, y)
    assert (found.scores["spread"], found.facts["axes"]) == (y.std(), 2)


def test_trustworthiness_continuity_and_procrustes_agree_with_peers():
    x, y = noisy_map()
    scores = nearfar.assess(x, y).scores
    assert scores["trustworthiness"] == pytest.approx(trustworthiness(x, y, n_neighbors=10))
    assert scores["continuity"] == pytest.approx(trustworthiness(y, x, n_neighbors=10))
    assert scores["procrustes"] == pytest.approx(spatial.procrustes(x, np.pad(y, ((0, 0), (0, 3))))[2])


@pytest.mark.parametrize("k", [1, 5, 10, 14, 18])
def test_reversed_ranks_have_trustworthiness_zero_at_any_k(k):
    y = noisy_map(20)[1]
    reversed_order = squareform(20 - pdist(y))
    scores = nearfar.assess(reversed_order, y, metric="precomputed", k=k).scores
    assert (scores["trustworthiness"], scores["continuity"]) == pytest.approx((0, 0))
    assert scores["procrustes"] is None


def test_histograms_count_every_ordered_pair_in_its_bin():
    x, y = noisy_map(700)
    x[400] *= 9  # so that blocks see different largest distances
    details = nearfar.assess(x, y).details
    edges = details["shepard_data_edges"], details["shepard_map_edges"]
    np.testing.assert_array_equal(details["shepard"], 2 * np.histogram2d(pdist(x), pdist(y), edges)[0])
    rho, r = (textbook.ranks(squareform(pdist(points))).ravel() for points in (x, y))
    expected = np.histogram2d(rho, r, [details["coranking_edges"]] * 2)[0]
    np.testing.assert_array_equal(details["coranking"], expected)


@pytest.mark.parametrize("change", [lambda v: v + 1e6, lambda v: v * 1e-12, lambda v: v * 1e12])
@pytest.mark.parametrize("binary", [False, True])
def test_offset_and_scale_change_no_score(change, binary):
    x, y = noisy_map()
    x = np.random.default_rng(0).integers(2, size=(60, 40)).astype(float) if binary else x
    assert nearfar.assess(change(x), change(y)).scores == pytest.approx(nearfar.assess(x, y).scores, abs=1e-8)


def test_sparse_rows_score_like_dense_ones():
    x, y = noisy_map()
    x[np.abs(x) < 0.5] = 0
    assert nearfar.assess(sparse.csr_array(x), y).scores == pytest.approx(nearfar.assess(x, y).scores)


@given(seed=st.integers(0, 999), metric=st.sampled_from(["euclidean", "cosine", "correlation"]))
def test_no_map_has_a_lower_procrustes_residual_than_pca(seed, metric):
    x, y = noisy_map(30, seed)
    best = nearfar.assess(x, nearfar.embed(x, "pca", metric=metric), metric=metric).scores["procrustes"]
    for other in (y, PCA(2).fit_transform(x)):
        assert best <= nearfar.assess(x, other, metric=metric).scores["procrustes"] + 1e-12


def test_a_map_on_one_spot_has_no_spearman_and_full_stress():
    scores = nearfar.assess(noisy_map()[0], np.zeros((60, 2))).scores
    assert (scores["spearman"], scores["stress"], scores["procrustes"]) == (None, 1, 1)


def test_missing_pairs_are_left_out_of_stress_and_spearman():
    y = noisy_map()[1]
    delta = squareform(pdist(y))
    delta[:5, 30:40] = delta[30:40, :5] = np.nan
    with pytest.warns(UserWarning):
        scores = nearfar.assess(delta, y, metric="precomputed").scores
    assert (scores["stress"], scores["spearman"]) == pytest.approx((0, 1), abs=1e-9)


def test_label_accuracy_is_leave_one_out_with_ten_neighbours_whatever_the_names():
    x, y = noisy_map()
    labels = np.digitize(x[:, 0], [-0.5, 0.5])
    scores = nearfar.assess(x, y, labels=labels).scores
    # The nearer neighbour's slightly larger weight decides a tie.
    vote = KNeighborsClassifier(10, weights=lambda d: np.ones_like(d) + 0.01 / 2.0 ** np.arange(10))
    for name, points in {"label_accuracy": y, "data_label_accuracy": x}.items():
        assert scores[name] == pytest.approx(cross_val_score(vote, points, labels, cv=LeaveOneOut()).mean())
    assert nearfar.assess(x, y, labels=-labels).scores == scores


def test_items_without_a_label_neither_vote_nor_count():
    x = np.r_[np.arange(60.0), 1000 + np.arange(40.0)][:, None]
    labels = np.array(["", "", "a"] * 20 + ["b"] * 19 + ["a"] + ["b"] * 20)
    assert nearfar.assess(x, x, labels=labels).scores["label_accuracy"] == pytest.approx(59 / 60)
    assert nearfar.assess(x, x, labels=[""] * 100).scores["label_accuracy"] is None


def test_scores_are_identical_however_the_items_are_cut():
    x, y = noisy_map(900)
    one, other = (
        assess_maps(Space(x), [y], executor, Sampling.of(900))[0]
        for executor in (Threads(1), Threads(3, 2**19))
    )
    np.testing.assert_array_equal(one.r_nx, other.r_nx)
    assert one.scores == pytest.approx(other.scores, abs=1e-14)


@pytest.mark.parametrize("queries", [None, 120])
def test_intervals_cover_the_exact_value_as_often_as_they_claim(queries, monkeypatch):
    monkeypatch.setattr("nearfar.dr_tasks.quality.spearman.SAMPLED_PAIRS", 4000)
    monkeypatch.setattr("nearfar.dr_tasks.quality.ladders.HEAD", 128)
    x, y = noisy_map(300 if queries is None else 500)
    exact, trials = nearfar.assess(x, y).scores, 200
    found = [
        assess_maps(Space(x), [y], Threads(1), Sampling(10, queries, False, seed))[0].intervals
        for seed in range(trials)
    ]
    assert found[0].keys() == (exact.keys() - {"procrustes"} if queries else {"spearman"})
    for name in found[0]:
        covered = sum(low <= exact[name] <= high for low, high in (each[name] for each in found))
        assert 0.90 <= covered / trials <= 0.995, name


@pytest.mark.parametrize(
    ("y", "message"),
    [(np.zeros((59, 2)), "59 rows.*60 items"), (np.full((60, 2), np.nan), "row 0, column 0")],
)
def test_a_bad_map_is_refused_with_the_cause(y, message):
    with pytest.raises(ValueError, match=message):
        nearfar.assess(noisy_map()[0], y)


def published(found, **figures):
    for name, figure in figures.items():
        assert f"{found.scores[name]:.{len(figure) - 2}f}" == figure, name


def test_pca_of_mnist_has_the_reference_scores(mnist):
    found = nearfar.assess(mnist[0], y := nearfar.embed(mnist[0], "pca"), k=20)
    published(found, rnx_auc="0.1485", spearman="0.521753", procrustes="0.826253", stress="0.165399")
    # The reference figure, 0.748198, is of a randomised PCA. The exact one gives 0.748177.
    published(found, trustworthiness="0.7482")
    assert found.scores["trustworthiness"] == pytest.approx(
        trustworthiness(mnist[0] / 255, y, n_neighbors=20), abs=1e-7
    )


def test_pca_of_coil_has_the_reference_scores(coil):
    found = nearfar.assess(coil[0], nearfar.embed(coil[0], "pca"))
    published(found, rnx_auc="0.3978", spearman="0.7971", procrustes="0.603340", stress="0.121388")


def test_pca_of_thyroid_has_the_reference_scores(data):
    x = stats.zscore(np.loadtxt(data / "tables/new-thyroid.data", delimiter=",")[:, 1:])
    published(
        nearfar.assess(x, nearfar.embed(x, "pca")),
        rnx_auc="0.3444",
        spearman="0.87416",
        procrustes="0.258503",
    )


@pytest.mark.parametrize("missing", [0, 0.2])
def test_exact_spearman_within_a_small_block_agrees_with_scipy(missing):
    x, y = noisy_map(300)
    known = np.random.default_rng(1).random(300 * 299 // 2) >= missing
    space = Space(squareform(pdist(x)), "precomputed", squareform(known * 1.0) if missing else None)
    expected = stats.spearmanr(pdist(x)[known], pdist(y)[known]).statistic
    assert exact_spearman([y, -y], space, 2**15) == pytest.approx([expected, expected])
