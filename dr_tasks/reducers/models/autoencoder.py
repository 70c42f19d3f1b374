"""Kramer's autoencoder (1991): one sigmoid layer on each side of a linear code.

It minimises the mean squared distance from an item to its reconstruction, and the code is the map.
"""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.methods.method import Fit, Form, Method, Params, Problem, Shape
from nearfar.dr_tasks.reducers.models import networks
from nearfar.dr_tasks.reducers.models.networks import Layer

START_ITEMS = 10_000


class AutoencoderParams(Params):
    hidden: int = Field(256, ge=1, description="Units in each of the two sigmoid layers")
    epochs: int | None = Field(None, ge=1, description="Passes over the items; by default about 3000 steps")
    rate: float = Field(0.003, gt=0, le=1, description="Adam's largest learning rate")
    noise: float | None = Field(
        None,
        ge=0,
        le=10,
        description="Input noise, relative to the residual; by default 15 features / items, to 2",
    )


def _resolve(params: AutoencoderParams, shape: Shape) -> tuple[AutoencoderParams, list[str]]:
    epochs = networks.default_epochs(shape.items, 3000, 8)
    # Only an encoder with many inputs for its items can learn them by heart.
    noise = round(min(15 * networks.input_width(shape) / shape.items, 2.0), 2)
    return networks.with_defaults(params, epochs=epochs, noise=noise), []


def _regressed(first: Layer, x: np.ndarray, target: np.ndarray) -> list[Layer]:
    """This sigmoid layer, and after it the linear one that comes closest to the target."""
    hidden = expit(x @ first[0] + first[1])
    mean = hidden.mean(axis=0)
    hidden -= mean
    weights = np.linalg.solve(hidden.T @ hidden + 1e-3 * len(x) * np.eye(len(mean)), hidden.T @ target)
    return [first, (weights, target.mean(axis=0) - mean @ weights)]


def _from_pca(x: np.ndarray, scores: np.ndarray, hidden: int, rng: np.random.Generator) -> Any:
    """A network that starts out close to PCA, so that training only has to improve on it."""
    code = scores / np.sqrt(scores.var(axis=0).sum() or 1)
    axes = np.linalg.pinv(code.T @ x) @ (code.T @ code)  # x @ axes = code
    dims = code.shape[1]
    inward = axes @ rng.standard_normal((dims, hidden)) + rng.normal(0, 0.1, (len(axes), hidden)) / np.sqrt(
        len(axes)
    )
    encoder = _regressed((inward, rng.standard_normal(hidden) / 2), x, code)
    outward = (rng.normal(0, 1.5, (dims, hidden)), rng.standard_normal(hidden))
    return encoder, _regressed(outward, networks.through(encoder, x), x)


def _fit(problem: Problem[AutoencoderParams]) -> Fit:
    from nearfar.dr_tasks.reducers.models.training import fine_tune

    params, rng = problem.params, np.random.default_rng(problem.seed)
    x, fit = networks.inputs(problem)
    x, fit = networks.standardised(x, fit)
    sample = rng.permutation(len(x))[:START_ITEMS]
    with single_blas():
        network = _from_pca(
            x[sample].astype(np.float64), problem.start.coordinates[sample], params.hidden, rng
        )
    network, history = fine_tune(network, x, False, params.epochs or 0, params.rate, params.noise or 0, rng)
    return networks.finish(fit, x, *network, False, history)


def _memory(shape: Shape, params: AutoencoderParams) -> int:
    return networks.memory(shape, [params.hidden])


AUTOENCODER = Method(
    "autoencoder",
    "Autoencoder: the code in the bottleneck of a small network that rebuilds its input",
    AutoencoderParams,
    (
        Form(
            "minibatch",
            _fit,
            networks.place,
            _memory,
            needs=("rows", "start"),
            up_to=200_000,
            libraries=("jax", "optax"),
        ),
    ),
    resolve=_resolve,
    landmarks=60_000,
    version=2,
)
