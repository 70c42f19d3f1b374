import subprocess
import sys

import numpy as np
import pytest
from manifolds import Bank, cloud, fitted
from scipy import sparse

from nearfar.dr_tasks.executor import Threads


@pytest.mark.parametrize(
    ("shape", "stored", "solver"),
    [
        ((300, 20), np.asarray, "covariance"),
        ((40, 300), np.asarray, "gram"),
        ((900, 1800), np.asarray, "iterative"),
        ((40, 300), sparse.csr_array, "gram"),
        ((900, 60), sparse.csr_array, "iterative"),
    ],
)
def test_every_solver_gives_the_singular_value_decomposition(shape, stored, solver):
    x = cloud(*shape).clip(0)
    fit, place = fitted(stored(x), "pca", dims=3)
    values, vectors = np.linalg.eigh((x - x.mean(axis=0)) @ (x - x.mean(axis=0)).T)
    expected = vectors[:, :-4:-1] * np.sqrt(values[:-4:-1])
    expected *= np.sign(expected[np.abs(expected).argmax(axis=0), range(3)])
    assert fit.facts["solver"] == solver
    np.testing.assert_allclose(fit.coordinates, expected, atol=1e-6)
    np.testing.assert_allclose(place(stored(x[:9])), expected[:9], atol=1e-6)
    assert fit.loss == pytest.approx(values[:-3].sum() / len(x))


@pytest.mark.parametrize("shape", [(3000, 40), (90, 3000), (900, 1800)])
def test_a_bank_is_read_in_blocks_that_fit_the_executor(shape):
    bank = Bank(cloud(*shape))
    fit, _ = fitted(bank, "pca", executor=Threads(2, 2**19))
    assert bank.largest <= 2**17
    np.testing.assert_allclose(fit.coordinates, fitted(bank.array, "pca")[0].coordinates, atol=1e-6)


@pytest.mark.parametrize("method", ["pca", "cmds"])
@pytest.mark.parametrize("features", [1, 6, 200])
def test_dimensions_beyond_the_rank_are_zero_with_a_warning(method, features):
    fit, _ = fitted(cloud(30, 1) @ np.ones((1, features)) + 1e3, method, dims=3)
    assert fit.coordinates[:, 0].any() and not fit.coordinates[:, 1:].any()
    assert "Only 1 of the 3" in fit.warnings[0]


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_under_the_cosine_metric_rows_are_taken_at_unit_length(stored):
    x = cloud(50)
    expected = fitted(x / np.linalg.norm(x, axis=1, keepdims=True), "pca")[0].coordinates
    np.testing.assert_allclose(fitted(stored(x), "pca", "cosine")[0].coordinates, expected, atol=1e-9)


def test_pca_imports_no_heavy_library():
    script = (
        "import sys, numpy, nearfar; nearfar.embed(numpy.eye(5), 'pca');"
        "assert not {'sklearn', 'jax', 'umap'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
