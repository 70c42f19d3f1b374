"""Far values, offsets and a dominant column: what is said of them, and what they leave of a map."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manifolds import clusters
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.spaces.checks import Names
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.dr_tasks.spaces.inputs import space_from
from nearfar.dr_tasks.spaces.preprocess import fit_steps
from nearfar.dr_tasks.spaces.space import Space
from nearfar.dr_tasks.spaces.survey import surveyed

X = clusters()
quiet = pytest.mark.filterwarnings("ignore::UserWarning")


def with_code(code, items=1):
    x = np.vstack([X, X[:items]])
    x[len(X) :, 3] = code
    return x


def codes(x, metric="euclidean"):
    return [note.code for note in space_from(x, metric)[1]]


def test_the_warning_names_the_cell():
    table = pd.DataFrame(with_code(99999999), [f"p{at}" for at in range(161)], list("abcdefgh"))
    with pytest.warns(UserWarning, match="99999999 in item 'p160', column 'd'"):
        nearfar.embed(table, "pca")
    assert space_from(table)[1][0].fields == {"row": 160, "column": 3, "value": 99999999, "items": 1}


def test_z_names_the_far_value_that_flattens_its_column():
    (warning,) = fit_steps(with_code(99999999), ["z"], Threads(1), Names())[1].warnings
    assert (warning.code, warning.fields["row"], warning.fields["column"]) == ("far-value", 160, 3)
    assert not fit_steps(with_code(99999999), ["outliers", "z"], Threads(1), Names())[1].warnings


@given(st.floats(5, 130), st.sampled_from([-1, 1]), st.integers(1, 150), st.booleans(), st.floats(-9, 9))
def test_narrowing_changes_only_the_gap(exponent, sign, items, as_sparse, scale):
    x = with_code(sign * 10**exponent, items) * 10**scale
    # Small blocks, so that what they find has to be joined.
    space, _ = surveyed(Space(sparse.csr_array(x) if as_sparse else x), Threads(1, 2**15), Names())
    narrowed = dense(space.narrowed().rows[:]) / 10**scale
    np.testing.assert_allclose(narrowed[:160], X, atol=1e-12)
    np.testing.assert_allclose(np.delete(narrowed[160:], 3, 1), np.delete(X[:items], 3, 1), atol=1e-12)
    assert np.ptp(narrowed[160:, 3]) == 0
    assert (sign * X[:, 3]).max() < sign * narrowed[-1, 3] < 50


def test_a_far_cluster_keeps_its_shape_and_in_mds_its_distance():
    plane = X[:, :2]
    x = np.vstack([plane, plane[:40] + 1e8])
    with pytest.warns(UserWarning, match="40 items"):
        y = nearfar.embed(x, "mds")
    np.testing.assert_allclose(pdist(y[160:]), pdist(x[160:]), atol=1e-2)
    np.testing.assert_allclose(cdist(y[:160], y[160:]), cdist(x[:160], x[160:]), rtol=1e-6)


def test_zero_is_a_far_value_in_a_sparse_column_of_times():
    x = np.c_[X, 1.7e9 + np.arange(160) % 7]
    x[5, -1] = 0
    space, (note,) = space_from(sparse.csr_array(x))
    assert (note.fields["row"], note.fields["column"]) == (5, 8)
    assert np.ptp(dense(space.narrowed().rows[:])[:, -1]) < 50


@quiet
@pytest.mark.parametrize("whole_item", [True, False])
def test_a_far_dissimilarity_leaves_the_other_items_their_map(whole_item):
    matrix = cdist(*[with_code(1e9 if whole_item else 0)] * 2)
    matrix[0, -1] = matrix[-1, 0] = 1e9
    assert codes(matrix, "precomputed") == ["far-value"]
    y = nearfar.embed(matrix, "mds", metric="precomputed")
    assert nearfar.assess(X, y[:160]).scores["rnx_auc"] > 0.48


@quiet
@pytest.mark.parametrize("params", [{}, {"landmarks": 100}])
def test_new_items_are_placed_beside_a_far_value_as_without_it(params):
    x = with_code(1e9)
    reducer = nearfar.Reducer("mds", **params).fit(x)
    placed = reducer.transform(x + 1e-3)
    assert np.median(np.linalg.norm(placed - reducer.embedding_, axis=1)) < 0.1
    assert np.linalg.norm(placed[-1] - placed[0]) == pytest.approx(1e9, rel=1e-6)


@pytest.mark.parametrize(
    "x",
    [
        np.random.default_rng(0).lognormal(0, 2, (5000, 30)),
        np.random.default_rng(0).poisson(0.02, (500, 300)),
        X + 1e9,
    ],
    ids=["long tails", "rare counts", "an offset"],
)
def test_ordinary_data_has_no_far_value(x):
    assert "far-value" not in codes(x)


def test_many_items_beside_a_heap_of_near_copies_are_left_as_they_are():
    heap = np.random.default_rng(0).normal(0, 1e-9, (400, 8))
    assert space_from(np.vstack([heap, X]))[0].gaps is None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_with_nearly_all_the_variance_is_named(form):
    x = np.c_[X, 10 * np.arange(160), np.full(160, 1.7e9)]
    (note,) = space_from(form(x))[1]
    assert (note.code, note.fields["column"]) == ("dominant-column", 8)
    assert note.fields["share"] == pytest.approx(x.var(axis=0)[8] / x.var(axis=0).sum())
    assert codes(form(X)) == []


@quiet
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("features", [8, 400])
@pytest.mark.parametrize("code", [99999999, 1e12])
def test_pca_keeps_the_axes_beside_a_far_value(code, features, dtype):
    x = np.pad(with_code(code), ((0, 0), (0, features - 8))).astype(dtype)
    left, values, _ = np.linalg.svd(x - x.mean(axis=0, dtype=np.float64), full_matrices=False)
    np.testing.assert_allclose(np.abs(nearfar.embed(x, "pca", 3)), np.abs(left * values)[:, :3], atol=1e-2)


@pytest.mark.parametrize("seconds", [1, 3])
@pytest.mark.parametrize("items", [30, 120, 5000])
def test_a_sparse_column_of_times_changes_neither_pca_nor_the_scores(seconds, items):
    rng = np.random.default_rng(0)
    small = np.c_[rng.random((items, 40)) < np.linspace(0.02, 0.3, 40), rng.integers(0, seconds, items)] * 1.0
    x = sparse.csr_array(small + 1.7e9 * (np.arange(41) == 40))
    left, values, _ = np.linalg.svd(small - small.mean(axis=0), full_matrices=False)
    y = nearfar.embed(x, "pca")
    np.testing.assert_allclose(np.abs(y), np.abs(left * values)[:, :2], atol=1e-5)
    found, expected = (nearfar.assess(rows[:200], y[:200]).scores for rows in (x, small))
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("factor", [1e-130, 1e130])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_score_depends_on_the_magnitude(factor, form):
    expected = nearfar.assess(X, X[:, :2]).scores
    found = nearfar.assess(form(factor * X), factor * X[:, :2]).scores
    for name in ("rnx_auc", "trustworthiness", "spearman", "procrustes", "stress"):
        assert found[name] == pytest.approx(expected[name], rel=1e-6)
