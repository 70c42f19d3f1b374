"""Tiled fits against the whole ones, against umap-learn's parts, and through interruptions."""

import gzip
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manifolds import Bank, fitted
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import nearfar
from nearfar.dr_tasks.executor import MemoryShelf, Threads
from nearfar.dr_tasks.methods.fitting import fit_map, shape_of
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.neighbours.graph import Graph, exact_graph
from nearfar.dr_tasks.reducers.tiled import edges, rounds, start, support
from nearfar.dr_tasks.reducers.umap.memberships import curve, either, memberships
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import Refused

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, LABELS = load_digits(return_X_y=True)
QUICK = {"tsne": {"iterations": 100}, "umap": {"epochs": 60}, "rankfit": {"iterations": 80}}
each_method = pytest.mark.parametrize("method", QUICK)


@dataclass
class Shelves:
    """Shelves that outlast a fit, which is interrupted at its `fatal`-th checkpoint."""

    fatal: int = 0
    kept: dict = field(default_factory=dict)
    checkpoints: int = 0

    def __call__(self, name):
        return MemoryShelf() if name.startswith("exact") else self  # a graph's blocks are kept apart

    def put(self, key, arrays):
        self.kept[key] = {name: np.array(values) for name, values in arrays.items()}
        self.checkpoints += key == "checkpoint"
        if self.checkpoints == self.fatal > 0:
            self.fatal = 0
            raise KeyboardInterrupt

    def get(self, key):
        return self.kept.get(key) and {name: values.copy() for name, values in self.kept[key].items()}

    def drop(self, key):
        self.kept.pop(key, None)


def quick(method, executor, form="tiled"):
    return fitted(X[:800], method, executor=executor, form=form, **QUICK[method])[0]


@cache
def undisturbed(method, form="tiled"):
    shelves = Shelves()
    return quick(method, Threads(1, shelves=shelves), form), shelves.checkpoints


@each_method
def test_tiles_keep_the_whole_fit_s_area_and_labels(method):
    tiled, whole = fitted(X, method, form="tiled")[0], fitted(X, method)[0]
    assert tiled.facts["tiles"] == 7
    areas, votes = [], []
    for y in (tiled.coordinates, whole.coordinates):
        areas.append(nearfar.assess(X, y).scores["rnx_auc"])
        votes.append(np.mean(KNeighborsClassifier(10).fit(y, LABELS).predict(None) == LABELS))
    assert areas[0] >= 0.95 * areas[1]
    assert votes[0] >= votes[1] - 0.02


@each_method
def test_the_map_does_not_depend_on_the_number_of_cores(method):
    np.testing.assert_array_equal(quick(method, Threads(3)).coordinates, undisturbed(method)[0].coordinates)


@pytest.mark.parametrize(
    ("method", "form"), [*((method, "tiled") for method in QUICK), ("tsne", "sparse"), ("rankfit", "sampled")]
)
def test_an_interrupted_fit_goes_on_from_its_checkpoint_to_the_same_map(method, form, monkeypatch):
    for module in ("tsne.sparse", "rankfit.descent"):
        monkeypatch.setattr(f"nearfar.dr_tasks.reducers.{module}.CHECKPOINTS_FROM", 0)
    (expected, checkpoints), shelves = undisturbed(method, form), Shelves(3 if form == "tiled" else 2)
    with pytest.raises(KeyboardInterrupt):
        quick(method, Threads(1, shelves=shelves), form)
    found = quick(method, Threads(1, shelves=shelves), form)
    np.testing.assert_array_equal(found.coordinates, expected.coordinates)
    np.testing.assert_array_equal(found.history, expected.history)
    assert shelves.checkpoints == checkpoints


@pytest.mark.parametrize("lost", ["state-1-0", "patch-3"])
def test_a_fit_that_has_lost_a_working_file_starts_again_to_the_same_map(lost):
    shelves = Shelves(fatal=3)
    with pytest.raises(KeyboardInterrupt):
        quick("tsne", Threads(1, shelves=shelves))
    del shelves.kept[lost]
    found = quick("tsne", Threads(1, shelves=shelves))
    np.testing.assert_array_equal(found.coordinates, undisturbed("tsne")[0].coordinates)
    assert sum(key.startswith("state-") for key in shelves.kept) == 2 * found.facts["tiles"]


@each_method
def test_no_task_reads_the_whole_graph(method, monkeypatch):
    monkeypatch.setattr(edges, "SHUFFLED_EDGES", 3000)
    for module in ("tiled.start", "rankfit.tiled"):
        monkeypatch.setattr(f"nearfar.dr_tasks.reducers.{module}.SHARD_ITEMS", 200)
    space = Space(X[:800])
    recipe = make_recipe(find_method(method), {"form": "tiled", **QUICK[method]}, shape_of(space, 2), 0)
    graph = exact_graph(space, recipe.neighbours, Threads())
    watched = Graph(Bank(graph.indices), Bank(graph.distances))
    found = fit_map(recipe, space, Threads(1), watched)
    assert 0 < watched.indices.largest <= graph.indices.nbytes / 4
    assert watched.distances.largest <= graph.distances.nbytes / 4
    np.testing.assert_array_equal(found.coordinates, undisturbed(method)[0].coordinates)


@given(items=st.integers(12, 300), width=st.integers(1, 8), at_once=st.integers(100, 2000))
def test_shuffled_edges_are_those_of_the_symmetric_matrix(items, width, at_once):
    rng = np.random.default_rng(items)
    others = np.argsort(rng.random((items, items)), axis=1)[:, :width]
    weights, order = rng.uniform(0.1, 1, (items, width)).astype(np.float32), rng.permutation(items)
    bounds, shelves = np.linspace(0, items, 8).astype(int), Shelves()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(edges, "SHUFFLED_EDGES", at_once)
        rule = edges.EdgeRule(lambda rows: (others[rows], weights[rows]), width, add)
        edges.shuffle_edges(rule, order, bounds, shelves, Threads(1))
    found, expected = edges.read_edges(np.arange(7), shelves), np.zeros((items, items))
    np.put_along_axis(expected, others, weights, axis=1)
    matrix = sparse.csr_array((found.weights, found.others.astype(int), found.starts), (items, items))
    np.testing.assert_allclose(matrix.toarray(), (expected + expected.T)[order][:, order], rtol=1e-6)
    assert len(shelves.kept) == 7


@given(seed=st.integers(0, 99))
def test_a_sample_s_lists_are_ordered_by_the_edges_between_followers(seed):
    rng = np.random.default_rng(seed)
    x, guides = rng.normal(size=(200, 3)), rng.integers(20, size=200)
    x[[3, 7]] = x[1]
    graph, lists = exact_graph(Space(x), 4, Threads(1)), exact_graph(Space(x[:20]), 9, Threads(1))
    pairs = Counter(frozenset(guides[[i, j]]) for i, row in enumerate(graph.indices) for j in row)
    expected = [
        sorted(row, key=lambda j: -np.inf if (x[i] == x[j]).all() else -pairs[frozenset((i, j))])
        for i, row in enumerate(lists.indices)
    ]
    assert support.by_support(lists, graph, guides, Threads(1)).indices.tolist() == expected


def votes_for_fours_and_nines(data, method, **params):
    """By a map of each of three seeds."""
    images, labels = (
        np.frombuffer(gzip.decompress((data / f"mnist/train-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    chosen = np.isin(labels[8:], [4, 9])
    x, labels = images[16:].reshape(-1, 784)[chosen], labels[8:][chosen]
    maps = (fitted(x, method, form="tiled", seed=seed, **params)[0].coordinates for seed in range(3))
    return [KNeighborsClassifier(100).fit(y, labels).score(y[::9], labels[::9]) for y in maps]


def test_fours_and_nines_are_drawn_apart_though_a_thin_sample_mixes_them(data, monkeypatch):
    monkeypatch.setattr(start, "MOST_SAMPLE", 500)
    assert min(votes_for_fours_and_nines(data, "umap", epochs=60)) > 0.95
    monkeypatch.setattr(start, "MOST_SAMPLE", 600)  # up to 500, rankfit takes no lists
    # 0.96; with the sample's lists in their own order, 0.92.
    assert np.mean(votes_for_fours_and_nines(data, "rankfit", iterations=100)) > 0.935


def test_a_group_that_the_sample_misses_starts_beside_its_nearest_items():
    x = np.vstack([X[:1500], np.repeat(X[1500:1560], 5, axis=0)])
    sample = start.sample_of(Space(x), 0)
    assert len(np.setdiff1d(np.arange(60), (sample[sample >= 1500] - 1500) // 5)) > 5
    y = fitted(x, "umap", form="tiled", k=4, epochs=11)[0].coordinates
    vote = KNeighborsClassifier(5).fit(y[:1500], LABELS[:1500])
    assert vote.score(y[1500::5], LABELS[1500:1560]) > 0.8


def test_the_memberships_and_the_curve_are_those_of_umap_learn():
    from umap.umap_ import find_ab_params

    expected = fitted(X[:200], "umap", epochs=11)[0].model["curve"]
    assert curve(0.1) == pytest.approx(find_ab_params(1.0, 0.1), rel=1e-5) == tuple(expected)
    distances = np.array([[0, 0, 1, 2, 2, 3, 4.5, 6], [1, 1.5, 2, 2.2, 3, 3, 4, 9]])
    found = memberships(distances)
    np.testing.assert_allclose(found.sum(axis=1), np.log2(9), rtol=1e-3)
    np.testing.assert_allclose(np.log(found[1, 1:]) / (distances[1, 1:] - 1), np.log(found[1, 2]), rtol=1e-4)
    np.testing.assert_array_equal(found[0, :3], 1)
    assert either(sparse.csr_array([[0.5, 0]]), sparse.csr_array([[0.5, 0.25]])).toarray().tolist() == [
        [0.75, 0.25]
    ]


@each_method
def test_ten_million_items_are_tiled_and_fit_a_worker_of_3_gb(method):
    shape = Shape(10**7, 784, 2)
    recipe = make_recipe(find_method(method), {}, shape, 0)
    assert recipe.form_name == "tiled"
    assert recipe.memory(shape) < 1.5e9
    assert rounds.tiles_for(10**7) == 77


def test_a_large_tsne_says_that_it_lowered_its_perplexity_and_obeys_a_given_one():
    tsne, shape = find_method("tsne"), Shape(10**6, 784, 2)
    usual, asked = (make_recipe(tsne, params, shape, 0) for params in ({}, {"perplexity": 32}))
    assert (usual.neighbours, usual.warnings[0].fields["value"]) == (15, 10)
    assert (asked.neighbours, asked.warnings) == (96, ())
    assert make_recipe(tsne, {}, Shape(10**6, 784, 3), 0).form_name == "sparse"
    with pytest.raises(Refused, match="at most 2"):
        make_recipe(tsne, {"form": "tiled"}, Shape(10**6, 784, 3), 0)


def test_on_a_cluster_the_map_is_the_one_that_embed_gives(compare):
    run = compare(X[:800], ["tsne:form=tiled,iterations=100"])
    np.testing.assert_array_equal(run.coordinates(), undisturbed("tsne")[0].coordinates)
