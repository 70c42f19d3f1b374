import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.reducers.spectral.geodesic import joined_links, paths_from, paths_from_new
from nearfar.dr_tasks.spaces.space import Space


def links_of(x, k):
    return joined_links(Space(x), exact_graph(Space(x), k, Threads()), Threads())


@given(st.integers(5, 300), st.integers(1, 4), st.sampled_from([3, 1000]))
def test_paths_are_finite_and_equal_scipys_among_ties_and_duplicates(items, k, levels):
    x = np.random.default_rng(items).integers(levels, size=(items, 2)).astype(float)
    links, _ = links_of(x, k)
    paths = paths_from(slice(None), links)
    assert np.isfinite(paths).all()
    np.testing.assert_allclose(paths, dijkstra(links, directed=False))


def test_pieces_on_a_line_are_joined_by_their_shortest_links():
    x = np.array([[0], [1], [10], [12], [30], [31.0]])
    links, warnings = links_of(x, 1)
    assert "3 pieces" in warnings[0]
    np.testing.assert_allclose(paths_from(slice(None), links), np.abs(x - x.T))
    np.testing.assert_allclose(paths_from_new(np.abs(x.T - 5), 2, links), [[5, 4, 13, 15, 33, 34]])
