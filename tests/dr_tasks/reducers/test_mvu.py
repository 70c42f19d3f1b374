import cvxpy
import numpy as np
import pytest
from manifolds import cloud, fitted, spearman, swiss_roll
from scipy.optimize import approx_fprime
from sklearn.neighbors import kneighbors_graph

from nearfar.dr_tasks.reducers.spectral.mvu import lagrangian


@pytest.mark.parametrize("x", [swiss_roll(40)[0], cloud(30, 20)], ids=["roll", "cloud"])
def test_the_optimum_is_that_of_a_general_sdp_solver(x):
    graph = kneighbors_graph(x, 4, mode="distance").tocoo()
    i, j, gram = graph.row, graph.col, cvxpy.Variable((len(x), len(x)), PSD=True)
    programme = cvxpy.Problem(
        cvxpy.Maximize(cvxpy.trace(gram) - cvxpy.sum(gram) / len(x)),
        [gram[0, 0] == 0, gram[i, i] + gram[j, j] - 2 * gram[i, j] <= graph.data**2],
    )
    fit, _ = fitted(x, "mvu", k=4)
    assert fit.facts["trace"] == pytest.approx(programme.solve(cvxpy.CLARABEL), rel=1e-3)
    assert fit.facts["violation"] < 1e-4
    centring = np.eye(len(x)) - 1 / len(x)
    leading = np.linalg.eigvalsh(centring @ gram.value @ centring)[:-3:-1]
    assert (fit.coordinates**2).sum(axis=0) == pytest.approx(leading, rel=0.02)


def test_mvu_unrolls_the_swiss_roll():
    roll, sheet = swiss_roll(1500)
    fit, _ = fitted(roll, "mvu")
    assert spearman(fit.coordinates, sheet) >= 0.98
    assert fit.facts["violation"] < 1e-3


def test_the_gradient_agrees_with_finite_differences():
    y, edges = cloud(8, 3), np.column_stack(np.triu_indices(8, 1)).astype(np.uint32)
    terms = (edges, *np.random.default_rng(0).uniform(0.5, 2, (4, len(edges))))
    expected = approx_fprime(y.ravel(), lambda flat: lagrangian(flat.reshape(y.shape), *terms)[0])
    np.testing.assert_allclose(lagrangian(y, *terms)[1].ravel(), expected, rtol=1e-4, atol=1e-4)
