from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

from nearfar.dr_tasks.executor import MemoryShelf, Threads
from nearfar.dr_tasks.neighbours import approximate, descent, kernels, regions, sketch
from nearfar.dr_tasks.neighbours.graph import Graph, width_for
from nearfar.dr_tasks.neighbours.search import Sharded, neighbour_graph, recall_warnings, search_for
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput


@given(items=st.integers(4, 300), k=st.integers(1, 40), seed=st.integers(0, 99))
def test_exact_neighbours_leave_the_item_out_and_break_ties_by_index(items, k, seed):
    rows, k = np.random.default_rng(seed).integers(3, size=(items, 3)).astype(float), min(k, items - 1)
    expected = np.argsort(textbook.ranks(cdist(rows, rows)), axis=1)[:, 1 : k + 1]
    np.testing.assert_array_equal(neighbour_graph(Space(rows), k, Threads()).indices, expected)


def test_widths_come_from_a_ladder_and_never_pass_the_other_items():
    assert [width_for(k, 5000) for k in (1, 15, 16, 96, 2000)] == [15, 15, 32, 96, 2000]
    assert width_for(10, 12) == 11


def test_one_approximate_search_serves_umap_and_tsne_alike():
    assert width_for(10, 70_000) == width_for(15, 70_000) == width_for(96, 70_000)


def is_proper(graph):
    lists = np.column_stack([np.arange(len(graph.indices)), graph.indices])
    distinct = (np.diff(np.sort(lists, axis=1), axis=1) > 0).all()
    return distinct and lists.min() >= 0 and (np.diff(graph.distances, axis=1) >= 0).all()


def searched(rows, metric="euclidean", k=15, search="cells", executor=None):
    """With cells and regions so small that a few thousand items fill several of each."""
    plan = Sharded.of(Space(rows, metric), k, search)
    region_bytes = (plan.layout.row_bytes + 256) * rows.shape[0] // 3
    layout = replace(plan.layout, cell_items=32, region_bytes=region_bytes)
    return replace(plan, layout=layout).in_memory(executor or Threads(1))


def checked_recall(rows, metric, graph):
    """Against SciPy's distances, which the graph's own must equal."""
    rows = rows.toarray() if sparse.issparse(rows) else rows
    between = cdist(rows, rows, {"manhattan": "cityblock"}.get(metric, metric))
    np.fill_diagonal(between, np.inf)
    listed = np.take_along_axis(between, graph.indices, axis=1)
    assert is_proper(graph)
    np.testing.assert_allclose(graph.distances, listed, rtol=1e-5, atol=1e-14 if metric[:2] == "co" else 0)
    return (listed <= np.partition(between, graph.k - 1)[:, graph.k - 1 : graph.k] * (1 + 1e-9)).mean()


def digits(rng):
    return load_digits().data + rng.normal(size=(1797, 64))


def far_value(rng):
    rows = digits(rng) @ rng.normal(size=(64, 200))
    rows[5, 7] = 1e9
    return rows


def crowded(rng):
    rows = rng.normal(size=(2000, 5))
    rows[rng.permutation(2000)[:1000]] = 0
    return np.vstack([rows, 1e3 * rng.normal(size=(6, 5))])


HARD = {
    "pixels": (
        lambda rng: np.repeat(load_digits().data.astype(np.uint8) * 15, 3, axis=1)[:, :-5],
        "euclidean",
    ),
    "tiny numbers": (lambda rng: digits(rng) * 1e-30, "euclidean"),
    "a large offset": (lambda rng: digits(rng) + 1.7e9, "euclidean"),
    "uniform noise": (lambda rng: rng.uniform(size=(2000, 50)).astype(np.float32), "euclidean"),
    "wide cosine": (lambda rng: (digits(rng) @ rng.normal(size=(64, 400))).astype(np.float32), "cosine"),
    "wide noise": (lambda rng: rng.normal(size=(1000, 300)), "correlation"),
    "half of them one item": (crowded, "euclidean"),
    "each item twice": (lambda rng: np.tile(digits(rng)[:900], (2, 1)), "cosine"),
    "one far value": (far_value, "euclidean"),
    "two far groups": (
        lambda rng: rng.normal(size=(2000, 4)) + 1e4 * (np.arange(2000) % 2)[:, None],
        "euclidean",
    ),
    "one column": (lambda rng: rng.normal(size=(2000, 1)), "euclidean"),
    "narrow sparse rows": (lambda rng: sparse.csr_array(load_digits().data), "cosine"),
}


@pytest.mark.parametrize("name", HARD)
def test_the_cell_search_meets_its_target_and_reports_its_recall(name, monkeypatch):
    monkeypatch.setattr(regions, "CROWD", 200)
    make, metric = HARD[name]
    rows = make(np.random.default_rng(0))
    graph = searched(rows, metric)
    recall = checked_recall(rows, metric, graph)
    assert recall >= 0.98
    assert graph.recall[15] == pytest.approx(recall, abs=0.01)
    assert not recall_warnings(graph.recall)


def words(rng):
    """Documents of 20 topics, each with words of its own."""
    columns = (rng.integers(20, size=(600, 1)) * 20 + rng.geometric(0.1, (600, 20))) % 400
    return sparse.csr_array((rng.uniform(size=12_000), (np.repeat(np.arange(600), 20), columns.ravel())))


def test_pynndescent_searches_the_regions_under_a_metric_that_is_no_product():
    rows = digits(np.random.default_rng(0))
    graph = searched(rows, "manhattan", search="pynndescent")
    assert graph.recall[15] == pytest.approx(checked_recall(rows, "manhattan", graph), abs=0.01)
    assert graph.recall[15] >= 0.98


@pytest.mark.parametrize("metric", ["cosine", "jaccard"])
def test_sparse_rows_travel_to_their_regions_as_they_are(metric, monkeypatch):
    """scikit-learn stands in for pynndescent, whose sparse code takes a minute to compile."""

    def near_rows(rows, sketch, width):
        points, name = descent._points(rows, sketch)
        assert sparse.issparse(points)
        points = points.toarray() != 0 if name == "jaccard" else points
        return NearestNeighbors(n_neighbors=width, metric=name).fit(points).kneighbors(points)[1]

    monkeypatch.setattr(descent, "_near_rows", near_rows)
    rows = words(np.random.default_rng(0))
    graph = searched(rows, metric, search="pynndescent")
    assert checked_recall(rows != 0 if metric == "jaccard" else rows, metric, graph) >= 0.98


@given(items=st.integers(4, 200), k=st.integers(1, 60), levels=st.sampled_from([1, 2, 99]))
def test_the_cell_search_gives_a_proper_graph_of_any_few_items(items, k, levels):
    rows = np.random.default_rng(k).integers(levels, size=(items, 3)).astype(float)
    assert is_proper(searched(rows, k=min(k, items - 1)))


def test_a_poor_sketch_is_made_up_for_by_searching_further(monkeypatch):
    monkeypatch.setattr(sketch, "SURVIVAL", 0)
    rows = np.random.default_rng(0).normal(size=(1000, 70))
    assert checked_recall(rows, "euclidean", searched(rows)) >= 0.98
    monkeypatch.setattr(approximate, "ATTEMPTS", 1)
    graph = searched(rows)
    (warning,) = recall_warnings(graph.recall)
    assert warning.fields["recall"] == pytest.approx(checked_recall(rows, "euclidean", graph), abs=0.02)


def test_the_graph_is_the_same_for_any_cores_and_memory():
    rows = digits(np.random.default_rng(0))
    one, other = (searched(rows, k=40, executor=executor) for executor in (Threads(1), Threads(3, 2**20)))
    np.testing.assert_array_equal(one.indices, other.indices)
    np.testing.assert_array_equal(one.distances, other.distances)
    assert one.recall.keys() == {15, 40}


def test_waves_give_the_same_graph_with_fewer_copies_on_the_shelves(monkeypatch):
    rows, graphs, peaks = digits(np.random.default_rng(0)), [], []

    class Weighed(MemoryShelf):
        def put(self, key, arrays):
            super().put(key, arrays)
            parts = (part for shelf in shelves.values() for part in shelf._entries.values())
            peaks[-1] = max(
                peaks[-1], sum(len(part["rows"]) for part in parts if "home" in part and "rows" in part)
            )

    for size in (approximate.WAVE_BYTES, 1):
        monkeypatch.setattr(approximate, "WAVE_BYTES", size)
        shelves = defaultdict(Weighed)
        peaks.append(0)
        graphs.append(searched(rows, executor=Threads(1, shelves=shelves.__getitem__)))
    np.testing.assert_array_equal(graphs[0].indices, graphs[1].indices)
    np.testing.assert_array_equal(graphs[0].distances, graphs[1].distances)
    assert 0 < peaks[1] - len(rows) < (peaks[0] - len(rows)) / 3


@pytest.mark.parametrize("wave_bytes", [approximate.WAVE_BYTES, 1])
def test_an_interrupted_search_does_only_what_was_left(wave_bytes, monkeypatch):
    monkeypatch.setattr(approximate, "WAVE_BYTES", wave_bytes)
    rows, shelves, calls = digits(np.random.default_rng(0)), {}, []
    executor = Threads(1, shelves=lambda name: shelves.setdefault(name, MemoryShelf()))
    search_region = regions.search_region

    def failing_once(task, search):
        calls.append(task)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return search_region(task, search)

    whole = searched(rows)
    monkeypatch.setattr(regions, "search_region", failing_once)
    with pytest.raises(KeyboardInterrupt):
        searched(rows, executor=executor)
    monkeypatch.setattr(regions, "dispatch", None)
    np.testing.assert_array_equal(searched(rows, executor=executor).indices, whole.indices)
    assert [task for task in calls if calls.count(task) > 1] == [calls[2]] * 2


@pytest.mark.parametrize("width", [1, 15, 16, 50, 2**19 + 21])
def test_distances_of_pixels_are_exact_at_any_width(width):
    rows = np.random.default_rng(0).integers(256, size=(3, width), dtype=np.uint8)
    rows[0], rows[1] = 0, 255
    found = kernels.squared_distances(rows, np.arange(3), rows, np.tile(np.int32([0, 1, 2, -1]), (3, 1)))
    np.testing.assert_array_equal(found, np.c_[cdist(rows, rows, "sqeuclidean"), [np.inf] * 3])


def test_the_search_follows_the_size_the_metric_and_the_request():
    rows, wide = np.zeros((30_001, 2)), sparse.eye_array(100_001, format="csr")
    assert search_for(Space(rows[1:])) == search_for(Space(wide[1:])) == "exact"
    assert search_for(Space(rows, "cosine")) == search_for(Space(wide[:, :9])) == "cells"
    assert search_for(Space(rows, "manhattan")) == search_for(Space(wide)) == "pynndescent"
    assert search_for(Space(rows[:9]), "pynndescent") == "pynndescent"
    with pytest.raises(BadInput, match="cannot use the metric jaccard"):
        search_for(Space(rows, "jaccard"), "cells")


class Lazy:
    """Rows that are no array, as those in the store."""

    def __init__(self, rows):
        self.shape, self.dtype, self._rows = rows.shape, rows.dtype, rows

    def __getitem__(self, items):
        return self._rows[items]


def test_a_graph_that_stays_in_the_store_is_cut_and_read_like_one_in_memory():
    graph = neighbour_graph(Space(np.random.default_rng(0).normal(size=(50, 3))), 9, Threads(1))
    lazy, items = Graph(Lazy(graph.indices), Lazy(graph.distances)).cut(4), np.array([7, 2, 7, 49])
    assert (lazy.items, lazy.k, lazy.shards()) == (50, 4, [slice(0, 50)])
    np.testing.assert_array_equal(lazy.read(items), graph.cut(4).read(items))
    np.testing.assert_array_equal(lazy.loaded().indices, graph.indices[:, :4])
