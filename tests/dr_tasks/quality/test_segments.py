"""Sampled scores by segments, against the textbook's ranks of the same queries."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.executor import MemoryShelf, Threads, row_blocks
from nearfar.dr_tasks.quality import ladders, rungs, segments
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.space import Space


@pytest.fixture(autouse=True, scope="module")
def few_pairs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearfar.dr_tasks.quality.spearman.SAMPLED_PAIRS", 5000)
        yield


def sampled(x, maps, queries, metric="euclidean", executor=None):
    sampling = Sampling(min(10, (x.shape[0] - 1) // 2), queries, False)
    return assess_maps(Space(x, metric), maps, executor or Threads(1), sampling)


def textbook_of(x, y, queries, k):
    delta, d = cdist(x[queries], x), cdist(y[queries], y)
    own, n = np.arange(len(x)) == queries[:, None], len(x)
    rho, r = (np.argsort(np.argsort(v - own, axis=1, kind="stable"), axis=1)[~own] for v in (delta, d))
    sizes, worst = np.arange(1, n - 1), len(queries) * k * (2 * n - 3 * k - 1) / 2
    q, b = (
        np.cumsum(np.bincount(np.maximum(rho, r), weights, n))[1:-1] / (sizes * len(queries))
        for weights in (None, np.sign(rho - r))
    )
    r_nx = ((n - 1) * q - sizes) / (n - 1 - sizes)
    scores = {
        "rnx_auc": np.average(r_nx, weights=1 / sizes),
        "trustworthiness": 1 - np.maximum(rho - k, 0)[r <= k].sum() / worst,
        "continuity": 1 - np.maximum(r - k, 0)[rho <= k].sum() / worst,
        "stress": 1 - (delta * d).sum() ** 2 / (delta**2).sum() / (d**2).sum(),
    }
    return scores, np.array([q, r_nx, b]), (rho, r), delta


@given(items=st.integers(8, 90), levels=st.sampled_from([2, 3, 1000]), seed=st.integers(0, 99))
def test_all_is_exact_while_the_first_rung_holds_every_item(items, levels, seed):
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(levels, size=(items, dims)).astype(float) for dims in (4, 1 + seed % 4))
    x[0], y[0] = -1, -1
    found, one_spot = sampled(x, [y, 0 * y], items // 2)
    scores, curves, ranks, delta = textbook_of(x, y, found.queries, found.facts["k"])
    assert {name: found.scores[name] for name in scores} == pytest.approx(scores)
    np.testing.assert_allclose([found.q_nx, found.r_nx, found.b_nx], curves, atol=1e-12)
    assert found.facts["chance"] == pytest.approx(one_spot.scores["rnx_auc"])
    details = found.details
    np.testing.assert_array_equal(
        details["coranking"], np.histogram2d(*ranks, [details["coranking_edges"]] * 2)[0]
    )
    for kind in ("neighbour", "data_neighbour"):
        expected = np.take_along_axis(delta, details[f"{kind}s"], axis=1)
        np.testing.assert_allclose(details[f"{kind}_distances"], expected, rtol=1e-10)


@pytest.mark.parametrize("noise", [0, 0.02, 0.5, 100])
def test_ranks_beyond_the_first_rung_are_estimated_closely(noise):
    """The bounds are under a third of the intervals of 5000 queries."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 4)) * [1, 1, noise / 2, noise / 2]
    y = x[:, :2] + noise * rng.normal(size=(20_000, 2))
    (found,) = sampled(x, [y], 100)
    scores, curves, ranks, _ = textbook_of(x, y, found.queries, 10)
    assert {name: found.scores[name] for name in scores} == pytest.approx(scores, abs=0.001)
    ours = np.array([found.q_nx, found.r_nx, found.b_nx])
    np.testing.assert_allclose(ours[:, : ladders.HEAD], curves[:, : ladders.HEAD], atol=1e-12)
    np.testing.assert_allclose(ours[:2, :18_000], curves[:2, :18_000], atol=0.02)
    assert found.item_auc.mean() == pytest.approx(found.scores["rnx_auc"])
    expected = np.histogram2d(*ranks, [found.details["coranking_edges"]] * 2)[0]
    np.testing.assert_allclose(found.details["coranking"].sum(axis=1), expected.sum(axis=1), rtol=0.1)


@given(items=st.integers(20, 3000), levels=st.sampled_from([1, 3, 10**6]), seed=st.integers(0, 99))
def test_each_rung_lists_the_nearest_of_its_sample_with_ties_by_index(items, levels, seed):
    rng = np.random.default_rng(seed)
    queries, values = np.sort(rng.choice(items, 3, replace=False)), rng.integers(levels, size=(3, items)) / 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ladders, "HEAD", 8)
        filling, askers = ladders.empty_rungs(items, 3), ladders.askers_of(queries)
        for run in (ladders.run_of(panel, items) for panel in row_blocks(items, 700)):
            rungs.add_distances(values.take(run.items, axis=1), 0, askers, run, filling)
        found, whole = ladders.Ladders.of(items, queries, filling), ladders.run_of(slice(0, items), items)
    for i, rung in np.ndindex(found.sizes.shape):
        inside = (whole.hashes - askers.offsets[i]) % 2**32 < whole.limits[rung]
        sample = np.setdiff1d(whole.items[inside], queries[i])
        expected = sample[np.argsort(values[i, sample], kind="stable")[:8]]
        keys = found.keys[i, rung]
        assert (keys[keys != rungs.EMPTY] % 2**whole.bits).tolist() == expected.tolist()
        assert found.sizes[i, rung] == len(sample)


def test_a_segment_s_task_takes_about_the_memory_of_its_estimate(monkeypatch):
    monkeypatch.setattr(segments, "READ_VALUES", 2**18)
    monkeypatch.setattr(segments, "QUERIES_IN_BLOCK", 50)
    space, shelf = Space(np.random.default_rng(0).normal(size=(5000, 300))), MemoryShelf()
    queries, whole = np.arange(0, 5000, 10), slice(0, 5000)
    segments._shelve_queries((0, queries), space, shelf)
    shelf.put = lambda key, arrays: None
    task = (whole, []), space, [], [whole], queries, queries[:, None], shelf
    segments._in_segment(*task)  # compiles
    tracemalloc.start()
    segments._in_segment(*task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak / segments.task_memory(space, len(queries)) < 1.5


class Counted:
    def __init__(self, rows):
        self.rows, self.shape, self.dtype, self.read = rows, rows.shape, rows.dtype, np.zeros(len(rows))

    def __getitem__(self, items):
        self.read[items] += 1
        return self.rows[items]


def test_the_bank_is_read_once_whatever_the_queries_and_maps(monkeypatch):
    monkeypatch.setattr(segments, "QUERIES_IN_BLOCK", 7)
    x, queries = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(1, 2000, 50)
    bank, partners = Counted(x), queries[:, None] - 1
    segments.count_by_segments(Space(bank), [x[:, :2].copy()] * 3, queries, partners, 10, Threads(1))
    bank.read[queries] -= 1
    assert (bank.read[1:] == 1).all()


def test_scores_are_identical_for_any_cores_and_company_and_for_sparse_rows():
    rng = np.random.default_rng(0)
    x, y = np.maximum(rng.normal(size=(3000, 12)), 0) + np.eye(1, 12), rng.normal(size=(3000, 2))
    (alone,) = sampled(x, [y], 40, "cosine")
    beside = sampled(x, [x[:, :3].copy(), y], 40, "cosine", Threads(3, 2**20))[1]
    np.testing.assert_array_equal(alone.r_nx, beside.r_nx)
    assert alone.scores == pytest.approx(beside.scores, abs=1e-14)
    assert sampled(sparse.csr_array(x), [y], 40, "cosine")[0].scores == pytest.approx(alone.scores, abs=1e-9)
