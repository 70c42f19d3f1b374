import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.graph import exact_graph, width_for
from nearfar.dr_tasks.neighbours.search import approximate_graph
from nearfar.dr_tasks.spaces.profile import profile_space
from nearfar.dr_tasks.spaces.space import Space


@given(items=st.integers(4, 300), k=st.integers(1, 40), seed=st.integers(0, 99))
def test_exact_neighbours_leave_the_item_out_and_break_ties_by_index(items, k, seed):
    rows, k = np.random.default_rng(seed).integers(3, size=(items, 3)).astype(float), min(k, items - 1)
    expected = np.argsort(textbook.ranks(cdist(rows, rows)), axis=1)[:, 1 : k + 1]
    np.testing.assert_array_equal(exact_graph(Space(rows), k, Threads()).indices, expected)


def test_widths_come_from_a_ladder_and_never_pass_the_other_items():
    assert [width_for(k, 5000) for k in (1, 15, 16, 96, 2000)] == [15, 15, 32, 96, 2000]
    assert width_for(10, 12) == 11


def is_proper(graph):
    lists = np.column_stack([np.arange(len(graph.indices)), graph.indices])
    distinct = (np.diff(np.sort(lists, axis=1), axis=1) > 0).all()
    return distinct and lists.min() >= 0 and (np.diff(graph.distances, axis=1) >= 0).all()


@pytest.mark.parametrize(("metric", "scale"), [("euclidean", 1e-30), ("cosine", 1)])
def test_the_partitioned_graph_has_the_recall_that_it_reports(metric, scale):
    rows = load_digits().data + np.random.default_rng(0).normal(size=(1797, 64))
    graph = approximate_graph(Space(rows * scale, metric), 15, Threads(), cell_items=300)
    distances, true = NearestNeighbors(n_neighbors=15, metric=metric).fit(rows).kneighbors()
    recall = np.mean([np.isin(found, right).mean() for found, right in zip(graph.indices, true, strict=True)])
    assert is_proper(graph)
    assert recall > 0.97
    assert graph.recall[15] == pytest.approx(recall, abs=0.005)
    assert np.median(graph.distances / distances) == pytest.approx(scale, rel=1e-4, abs=0)


def test_the_partitioned_graph_copes_with_crowds_of_duplicates_and_lone_outliers():
    rng = np.random.default_rng(0)
    rows = np.vstack([np.zeros((700, 5)), rng.normal(size=(500, 5)), 1e3 * rng.normal(size=(6, 5))])
    one, other = (approximate_graph(Space(rows), 15, Threads(cores), cell_items=200) for cores in (1, 2))
    assert is_proper(one)
    assert one.recall[15] > 0.9
    np.testing.assert_array_equal(one.indices, other.indices)


def test_the_profile_finds_the_dimension_the_duplicates_and_the_outlier():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(1500, 3)) @ np.linalg.qr(rng.normal(size=(20, 3)))[0].T
    rows[900], rows[77] = rows[4], 5
    space = Space(rows)
    arrays, facts = profile_space(space, exact_graph(space, 15, Threads()), Threads())
    assert facts["intrinsic_dimension"] == pytest.approx(3, abs=0.3)
    assert (facts["duplicates"], arrays["duplicate_of"][900], arrays["outliers"][0]) == (1, 4, 77)
    assert facts["mean"] == pytest.approx(cdist(rows, rows).sum() / (1500 * 1499))
