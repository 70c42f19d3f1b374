import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

from nearfar.dr_tasks.numerics import eigen


@given(st.integers(4, 150), st.integers(1, 4), st.integers(1, 150), st.sampled_from([1e-24, 1, 1e24]))
def test_leading_pairs_are_found_with_repeated_negative_and_zero_eigenvalues(size, count, rank, scale):
    values = np.random.default_rng(size).integers(-20, 10, size) * (np.arange(size) < rank) * scale
    axes = ortho_group.rvs(size, random_state=0)
    matrix = axes * values @ axes.T
    found = eigen.leading(lambda columns: matrix @ columns, size, count)
    assert not found.warnings
    np.testing.assert_allclose(found.values, np.sort(values)[::-1][:count], atol=1e-8 * scale)
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=1e-6 * scale)
    np.testing.assert_allclose(found.vectors.T @ found.vectors, np.eye(count), atol=1e-10)


def test_a_solve_that_does_not_converge_ends_with_a_warning():
    values = 1 - np.linspace(0, 1, 3000)[:, None] ** 2
    found = eigen.leading(lambda columns: values * columns, 3000, 2)
    assert "approximate" in found.warnings[0]
    np.testing.assert_allclose(found.values, 1, atol=1e-3)
