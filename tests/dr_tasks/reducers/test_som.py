import numpy as np
import pytest
from manifolds import Bank, cloud, fitted, spearman
from scipy import sparse
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.numerics import vectors
from nearfar.dr_tasks.reducers.models import som, som_grid
from nearfar.errors import BadInput

FORMS = ["exact", "batch"]


def test_the_kernel_is_kohonens_rule():
    positions, shown = som_grid.node_positions([4, 3], "rectangular"), cloud(200).astype(np.float32)
    rates, radii = np.geomspace(0.5, 0.01, 200), np.geomspace(2, 0.3, 200)
    weights, expected = shown[:12] * 2, shown[:12] * 2
    som._online_rule(weights, positions, shown, rates, radii)
    for item, rate, radius in zip(shown, rates, radii, strict=True):
        apart = cdist(positions, positions)[cdist([item], expected).argmin()]
        expected += rate * np.exp(-(apart[:, None] ** 2) / (2 * radius**2)) * (item - expected)
    np.testing.assert_allclose(weights, expected, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_mnist_is_quantised_more_closely_than_by_minisom(mnist, form):
    assert fitted(mnist[0], "som", form=form)[0].facts["quantisation_error"] / 255 <= 5.78


@pytest.mark.parametrize("form", FORMS)
def test_the_model_and_the_facts_follow_from_the_codebook(form):
    x = cloud(300)
    fit, _ = fitted(x, "som", form=form, grid="6x4", steps=5000)
    codebook, positions = fit.model["codebook"], fit.model["positions"]
    best, second = cdist(x, codebook).argsort(axis=1)[:, :2].T
    linked = cdist(positions, positions) == 1
    assert sorted(map(tuple, positions)) == list(np.ndindex(6, 4))
    np.testing.assert_array_equal(fit.coordinates, positions[best])
    np.testing.assert_array_equal(fit.model["hits"], np.bincount(best, minlength=24))
    np.testing.assert_allclose(fit.model["umatrix"], np.average(cdist(codebook, codebook), 1, linked))
    assert fit.loss == fit.facts["quantisation_error"] == pytest.approx(cdist(x, codebook).min(axis=1).mean())
    assert fit.facts["topographic_error"] == np.mean(
        np.abs(positions[best] - positions[second]).max(axis=1) > 1
    )


@pytest.mark.parametrize("grid", ["12x3", "3x12"])
def test_the_start_spans_far_data_with_the_long_side_along_it(grid):
    x = np.random.default_rng(0).random((400, 2)) * [4, 1] + 1e6
    fit, _ = fitted(x, "som", grid=grid, steps=1, rate=1e-9)
    assert np.ptp(fit.model["codebook"], axis=0) == pytest.approx([4.6, 1.15], rel=0.15)
    assert spearman(fit.coordinates, x) > 0.95


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_interpolating_on_a_flat_lattice_returns_the_items_themselves(topology):
    positions = som_grid.node_positions([6, 6], topology)
    links, x = som_grid.linked_nodes(positions), np.random.default_rng(0).uniform(1.5, 3, (50, 2))
    gaps, squared = np.linalg.norm(positions[links] - positions[:, None], axis=2), cdist(x, positions) ** 2
    np.testing.assert_allclose(
        som_grid.between_nodes(squared, squared.argmin(axis=1), positions, links, gaps), x
    )


def test_training_in_the_span_of_few_items_gives_the_same_codebook(monkeypatch):
    rotated = fitted(cloud(30, 100), "som", grid="3x3", steps=500)[0]
    monkeypatch.setattr(vectors, "SPANNED_UP_TO", 0)
    plain = fitted(cloud(30, 100), "som", grid="3x3", steps=500)[0]
    np.testing.assert_allclose(rotated.model["codebook"], plain.model["codebook"], atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_train_the_codebook_of_dense_ones(metric):
    x = np.c_[cloud(200, 30).clip(0.1) - 0.1, np.full(200, 1e9 if metric == "euclidean" else 1)]
    # A rate of 1 shrinks a node's scale the fastest.
    of_sparse, of_dense = (
        fitted(rows, "som", metric, grid="3x3", steps=3000, rate=1, radius=1)[0]
        for rows in (sparse.csr_array(x), x)
    )
    np.testing.assert_allclose(of_sparse.model["codebook"], of_dense.model["codebook"], rtol=0, atol=1e-4)


def test_the_batch_form_reads_a_bank_in_blocks():
    bank = Bank(cloud(2000, 40))
    fit, _ = fitted(bank, "som", form="batch", epochs=3, executor=Threads(2, 2**19))
    assert bank.largest <= 2**17
    whole = fitted(bank.array, "som", form="batch", epochs=3)[0]
    np.testing.assert_array_equal(fit.coordinates, whole.coordinates)


@pytest.mark.parametrize("grid", ["4X3", " 4 x 3", [4, 3]])
def test_a_grid_may_be_written_in_several_ways(grid):
    assert som.SomParams(grid=grid).grid == "4x3"


@pytest.mark.parametrize("grid", ["ten", "0x5", "1x1", "999x999", "4x4x4", 7])
def test_a_grid_that_cannot_be_is_refused(grid):
    with pytest.raises(BadInput, match="grid"):
        fitted(cloud(20), "som", grid=grid)
