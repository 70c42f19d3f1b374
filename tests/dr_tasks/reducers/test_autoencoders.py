import jax
import numpy as np
import pytest
from manifolds import cloud, fitted
from scipy.optimize import approx_fprime

from nearfar.dr_tasks.reducers.models.networks import reconstruct
from nearfar.dr_tasks.reducers.models.training import reconstruction_loss


def error(fit, codes, x):
    return ((reconstruct(fit, codes) - x) ** 2).sum(axis=1).mean()


def pca_error(train, test, dims):
    fit, place = fitted(train, "pca", dims=dims)
    return ((place(test) @ fit.model["axes"].T + fit.model["mean"] - test) ** 2).sum(axis=1).mean()


@pytest.mark.parametrize("dims", [2, 30])
def test_the_autoencoder_rebuilds_unseen_digits_better_than_pca(mnist, dims):
    train, test = mnist[0][:5000], mnist[0][5000:]
    fit, place = fitted(train, "autoencoder", dims=dims, epochs=15)
    assert error(fit, place(test), test) < 0.95 * pca_error(train, test, dims)
    assert fit.loss == pytest.approx(error(fit, fit.coordinates, train), rel=1e-4)


def test_the_unrolled_rbms_rebuild_digits_before_any_fine_tuning(mnist):
    train, test = mnist[0][:5000], mnist[0][5000:]
    errors = []
    for pretraining in (0, 10):
        fit, place = fitted(
            train, "deep-autoencoder", dims=30, layers="400x200", pretraining=pretraining, epochs=0
        )
        errors.append(error(fit, place(test), test))
    assert errors[1] < 0.4 * errors[0]
    assert errors[1] < pca_error(train, test, 15)


def test_wide_data_enters_as_principal_components_with_a_warning():
    x = cloud(40, 2500)
    fit, place = fitted(x, "autoencoder", epochs=20)
    assert "39 principal components" in fit.warnings[0]
    assert fit.loss == pytest.approx(error(fit, fit.coordinates, x), rel=1e-4)
    np.testing.assert_allclose(place(x), fit.coordinates, atol=1e-4)


@pytest.mark.parametrize("logistic", [False, True])
def test_the_gradient_agrees_with_finite_differences(logistic):
    rng = np.random.default_rng(0)
    x, first = rng.random((6, 4)), rng.normal(size=12)
    rest = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in [(3, 2), (2, 3), (3, 4)]]

    @jax.jit
    def loss(weights):
        return reconstruction_loss(([(weights.reshape(4, 3), np.ones(3)), rest[0]], rest[1:]), x, logistic)[0]

    with jax.enable_x64():
        np.testing.assert_allclose(jax.grad(loss)(first), approx_fprime(first, loss), atol=1e-6)
