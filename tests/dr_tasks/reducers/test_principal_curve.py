import numpy as np
import pytest
from manifolds import cloud, fitted, spearman, swiss_roll
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist

# Mean squared distances to the curve from R's princurve 2.1.6, by turns of the spiral below. With
# `spiral(turns)` saved as CSV: principal_curve(as.matrix(read.csv(file, header=FALSE)), ...)$dist / 500.
# Its defaults give 0.04653 and 0.11159; these are the closer fits of maxit=100, df=12.
PRINCURVE = {1: 0.002930, 2: 0.033984}


def spiral(turns):
    along = np.linspace(0, 1, 500)
    angle, noise = 2 * np.pi * turns * along, np.random.default_rng(0).normal(0, 0.05, (500, 2))
    return (0.5 + along)[:, None] * np.c_[np.cos(angle), np.sin(angle)] + noise


@pytest.mark.parametrize("turns", PRINCURVE)
def test_a_noisy_spiral_is_fitted_more_closely_than_by_princurve(turns):
    x = spiral(turns)
    fit, _ = fitted(x, "principal-curve", dims=1)
    controls = fit.model["controls"] + fit.model["mean"]
    curve = BSpline(np.arange(-3, len(controls) + 1), controls, 3)(np.linspace(0, len(controls) - 3, 5000))
    assert fit.loss == pytest.approx(cdist(x, curve, "sqeuclidean").min(axis=1).mean(), rel=0.01)
    assert 0.002 < fit.loss <= PRINCURVE[turns]  # the noise alone leaves 0.0025
    assert abs(np.corrcoef(fit.coordinates[:, 0], np.arange(500))[0, 1]) > 0.98


def test_a_surface_unrolls_the_swiss_roll_at_its_true_size():
    roll, sheet = swiss_roll(800)
    fit, _ = fitted(roll, "principal-curve", start="isomap", iterations=8)
    assert spearman(fit.coordinates, sheet) > 0.99
    assert np.ptp(fit.coordinates, axis=0) == pytest.approx(np.ptp(sheet, axis=0), rel=0.1)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_flat_data_keeps_its_distances(dims):
    x = cloud(60, dims) @ np.eye(dims, 200)
    fit, place = fitted(x, "principal-curve", dims=dims, start="pca", iterations=2)
    np.testing.assert_allclose(cdist(fit.coordinates, fit.coordinates), cdist(x, x), atol=1e-3)
    np.testing.assert_allclose(place(x), fit.coordinates, atol=1e-6)
