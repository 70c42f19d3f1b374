import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manifolds import cloud, fitted
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.reducers.spectral import kernel_map


@given(st.integers(4, 300), st.integers(2, 8))
def test_classical_scaling_of_euclidean_distances_is_pca(items, features):
    x, new = np.split(cloud(items + 3, features), [items])
    (fit, place), (pca, project) = fitted(cdist(x, x), "cmds", "precomputed"), fitted(x, "pca")
    np.testing.assert_allclose(fit.coordinates, pca.coordinates, atol=1e-6)
    np.testing.assert_allclose(place(cdist(new, x)), project(new), atol=1e-6)
    assert fit.facts["negative_mass"] == 0


def test_a_four_cycle_has_a_fifth_of_its_eigenvalue_mass_negative():
    # The eigenvalues are 2, 2, 0 and -1.
    steps = np.array([[0, 1, 2, 1], [1, 0, 1, 2], [2, 1, 0, 1], [1, 2, 1, 0.0]])
    fit, _ = fitted(steps, "cmds", "precomputed", dims=3)
    assert fit.facts["eigenvalues"] == pytest.approx([2, 2, 0])
    assert fit.facts["negative_mass"] == pytest.approx(0.2)
    assert "20% of the eigenvalue mass" in fit.warnings[-1]


def test_a_kernel_too_large_to_hold_gives_the_same_map(monkeypatch):
    held = fitted(cloud(300), "cmds", "manhattan")[0]
    monkeypatch.setattr(kernel_map, "HELD_UP_TO", 10)
    np.testing.assert_array_equal(fitted(cloud(300), "cmds", "manhattan")[0].coordinates, held.coordinates)
