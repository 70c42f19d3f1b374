import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.spaces.distances import METRICS, distances


def peer(a, b, metric):
    return cdist(a, b, "cityblock" if metric == "manhattan" else metric)


@given(width=st.sampled_from([1, 1024, 1025, 5000]), seed=st.integers(0, 99))
def test_distances_of_8_bit_pixels_are_exact_at_full_contrast(width, seed):
    pixels = np.random.default_rng(seed).choice(np.uint8([0, 0, 0, 1, 255]), (12, width))
    pixels[0], pixels[1] = 0, 255
    steps = pixels[:, None].astype(np.int64) - pixels
    np.testing.assert_array_equal(distances(pixels, pixels, "euclidean"), np.sqrt((steps**2).sum(axis=2)))
    np.testing.assert_array_equal(distances(pixels, pixels, "manhattan"), np.abs(steps).sum(axis=2))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", [np.float64, np.float32, np.uint8, sparse.csr_array])
def test_every_metric_agrees_with_scipy_across_panels(metric, kind):
    values = np.random.default_rng(0).integers(200, size=(4200, 9))
    rows = kind(values)
    np.testing.assert_allclose(
        distances(rows[:7], rows, metric), peer(values[:7], values, metric), atol=1e-12
    )


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_close_pairs_far_from_the_origin_keep_their_digits(kind):
    rng = np.random.default_rng(0)
    rows = 1e6 * rng.integers(1, 4, (40, 1)) + 1e-3 * rng.normal(size=(40, 30))
    rows[5] = rows[31]
    found = distances(kind(rows), kind(rows), "euclidean")
    np.testing.assert_allclose(found, cdist(rows, rows), rtol=1e-6)
    assert found[5, 31] == 0


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "levels"), [(np.uint8, 2), (np.float32, 2), (np.int64, 4)])
def test_jaccard_and_hamming_are_scipy_s(metric, form, dtype, levels):
    rng = np.random.default_rng(0)
    x = (rng.integers(0, levels, (60, 300)) * (rng.random((60, 300)) < 0.3)).astype(dtype)
    x[:2] = 0
    compared = x != 0 if metric == "jaccard" else x
    np.testing.assert_allclose(
        distances(form(x[:20]), form(x), metric), cdist(compared[:20], compared, metric), rtol=1e-15
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_offset_costs_sparse_rows_no_digits(metric):
    rng = np.random.default_rng(0)
    x = np.c_[rng.random((50, 40)) < 0.15, 1.7e9 + rng.integers(0, 3, 50)]
    rows = sparse.csr_array(x)
    np.testing.assert_allclose(distances(rows, rows, metric), distances(x, x, metric), rtol=1e-9)
