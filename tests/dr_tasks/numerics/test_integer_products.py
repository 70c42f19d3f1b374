import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.numerics import integer_products
from nearfar.dr_tasks.spaces.distances import distances


@pytest.mark.parametrize("integers", [True, False])
@given(st.integers(1, 14), st.sampled_from([1, 15, 17, 300]), st.sampled_from([1, 2, 783, 1025, 2050]))
def test_distances_of_pixels_are_exact_by_integers_and_by_blas(integers, rows, items, width):
    rng = np.random.default_rng(rows)
    a, b = (rng.integers(256, size=(count, width), dtype=np.uint8) for count in (rows, items))
    a[0], b[0] = 0, 255
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(integer_products, "FASTER_THAN_BLAS", integers)
        np.testing.assert_array_equal(distances(a, b, "euclidean"), np.sqrt(cdist(a, b, "sqeuclidean")))


@given(lit=st.sampled_from([0, 0.01, 0.2]), width=st.sampled_from([1, 31, 1100]), seed=st.integers(0, 99))
def test_skipping_black_pixels_changes_no_distance(lit, width, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(256, size=(2, 20, width), dtype=np.uint8)
    a[rng.random(a.shape) >= lit] = 0
    found = np.empty((20, 20))
    integer_products.pixel_distances(a, b, found, 0)
    np.testing.assert_array_equal(found, np.sqrt(cdist(a, b, "sqeuclidean")))
