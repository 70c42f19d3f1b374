"""A neighbour graph that was made elsewhere, against the data that it was made from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.sparse.csgraph import shortest_path
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of, start_recipe
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.spaces import given_graph
from nearfar.dr_tasks.spaces.inputs import space_from
from nearfar.errors import BadInput, Refused

DIGITS = load_digits().data[:700] + np.random.default_rng(0).normal(size=(700, 64))


def space_of(graph):
    return space_from(graph, "neighbours")[0]


@pytest.mark.parametrize("own", [False, True])
def test_the_graph_is_taken_as_it_is_though_a_path_is_shorter(own):
    distances, indices = NearestNeighbors(n_neighbors=12, metric="cosine").fit(DIGITS).kneighbors()
    matrix = kneighbors_graph(DIGITS, 12 + own, mode="distance", metric="cosine", include_self=own)
    graph = neighbour_graph(space_of(matrix), 12, Threads(1))
    np.testing.assert_array_equal(graph.indices, indices)
    np.testing.assert_allclose(graph.distances, distances)


@given(items=st.integers(6, 40), listed=st.integers(1, 4), k=st.integers(1, 39), seed=st.integers(0, 99))
def test_further_neighbours_are_the_nearest_by_paths(items, listed, k, seed):
    rows, k = np.random.default_rng(seed).normal(size=(items, 2)), min(k, items - 1)
    rows[1] = rows[0]
    matrix = kneighbors_graph(rows, listed, mode="distance")
    space = space_of(matrix)
    graph, paths = neighbour_graph(space, k, Threads(1)), shortest_path(matrix, directed=False)
    assert all(len({item, *row}) == k + 1 for item, row in enumerate(graph.indices.tolist()))
    expected = np.minimum(np.sort(paths)[:, 1 : k + 1], space.unreachable)
    np.testing.assert_allclose(graph.distances, expected, rtol=1e-8)
    np.testing.assert_allclose(space.distances(slice(None)), np.minimum(paths, space.unreachable), rtol=1e-8)


def test_the_scores_that_the_graph_decides_are_those_of_the_data():
    y, labels = DIGITS[:, 20:22], load_digits().target[:700]
    matrix = kneighbors_graph(DIGITS, 12, mode="distance", metric="cosine")
    ours, true = (
        nearfar.assess(matrix, y, metric="neighbours", labels=labels),
        nearfar.assess(DIGITS, y, metric="cosine", labels=labels),
    )
    np.testing.assert_array_equal([ours.r_nx[:12], ours.b_nx[:12]], [true.r_nx[:12], true.b_nx[:12]])
    for name in ("continuity", "label_accuracy", "data_label_accuracy"):
        assert ours.scores[name] == true.scores[name]
    assert ours.scores["procrustes"] is None


@pytest.fixture
def large(monkeypatch):
    """Any graph is too large for all its distances."""
    monkeypatch.setattr(given_graph, "ALL_METHODS_UP_TO", 100)


@pytest.mark.parametrize("form", ["sparse", "tiled"])
def test_tsne_maps_a_large_graph_as_well_as_the_data(form, large):
    matrix = kneighbors_graph(DIGITS, 30, mode="distance")
    maps = (
        nearfar.embed(data, "tsne", metric=metric, form=form, perplexity=10, iterations=200)
        for data, metric in ((matrix, "neighbours"), (DIGITS, "euclidean"))
    )
    ours, theirs = (nearfar.assess(DIGITS, y).scores["rnx_auc"] for y in maps)
    assert ours > 0.93 * theirs
    with pytest.raises(Refused, match="tsne and umap need only the graph"):
        nearfar.embed(matrix, "isomap", metric="neighbours")


def test_the_start_of_a_large_graph_unrolls_a_sheet(large):
    rows, along = make_swiss_roll(1500, random_state=0)
    space = space_of(kneighbors_graph(rows, 8, mode="distance"))
    start = fit_map(start_recipe(shape_of(space, 2)), space, Threads(1))
    assert abs(stats.spearmanr(start.coordinates[:, 0], along).statistic) > 0.99


def test_a_large_sparse_precomputed_matrix_is_a_neighbour_graph_and_says_so():
    steps = sparse.eye_array(60_000, k=1, format="csr")
    space, notes = space_from(steps + steps.T, "precomputed")
    assert (space.metric, space.rows.nnz, notes[-1].code) == ("neighbours", 119_998, "given-graph")


def test_new_items_are_placed_by_their_listed_neighbours():
    old, new = DIGITS[:300], DIGITS[300:340]
    search = NearestNeighbors(n_neighbors=20).fit(old)
    reducer = nearfar.Reducer("cmds", metric="neighbours").fit(search.kneighbors_graph(mode="distance"))
    placed = reducer.transform(search.kneighbors_graph(new, mode="distance"))
    nearest = reducer.embedding_[search.kneighbors(new, 1)[1][:, 0]]
    assert np.median(np.linalg.norm(placed - nearest, axis=1)) < 0.5 * reducer.embedding_.std()


@pytest.mark.parametrize(("value", "message"), [(-1, "has -1 in row 2 .*column 3"), (np.nan, "has nan")])
def test_a_bad_distance_is_named(value, message):
    matrix = sparse.eye_array(6, k=1, format="csr")
    matrix.data[2] = value
    with pytest.raises(BadInput, match=message):
        space_of(matrix)
    with pytest.raises(BadInput, match="square sparse matrix"):
        space_of(np.ones((6, 6)))
