"""Gradient descent for the autoencoders, on JAX. Imported only when one is fitted."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import logit

from nearfar.dr_tasks.reducers.models.networks import BATCH, Layer, through

Network = tuple[list[Layer], list[Layer]]  # encoder, decoder

RBM_RATE, WEIGHT_DECAY = 0.01, 2e-4

_ADAM = optax.scale_by_adam(b2=0.99)


def _batches(items: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """An epoch. Batches are of one size, so that a step is compiled once."""
    size = min(BATCH, items)
    yield from rng.permutation(items)[: items - items % size].reshape(-1, size)


def _rates(rate: float, items: int, epochs: int) -> Iterator[np.float32]:
    """A short rise, then a linear fall to 0."""
    steps = epochs * max(1, items // BATCH)
    rise = np.minimum(np.arange(1, steps + 1) / 20, 1)
    return iter((rate * rise * np.linspace(1, 0, steps, endpoint=False)).astype(np.float32))


def _descend(weights: Any, state: Any, gradient: Any, rate: Any) -> tuple[Any, Any]:
    direction, state = _ADAM.update(gradient, state)
    return jax.tree.map(lambda value, step: value - rate * step, weights, direction), state


def _on_device(weights: Any) -> tuple[Any, Any]:
    """The weights and Adam's state, made in NumPy: JAX would compile a kernel for each array's shape."""
    weights = jax.tree.map(lambda value: np.array(value, np.float32), weights)
    state = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(_ADAM.init, weights))
    return jax.device_put((weights, state))


def reconstruction_loss(network: Network, x: Any, logistic: bool, noise: Any = 0.0) -> tuple[Any, Any]:
    """Cross-entropy for logistic outputs, else squared error; and each item's squared error."""
    output = through(network[1], through(network[0], x + noise, jax.nn.sigmoid), jax.nn.sigmoid)
    squared = jnp.sum(((jax.nn.sigmoid(output) if logistic else output) - x) ** 2, axis=1)
    return jnp.sum(jax.nn.softplus(output) - x * output if logistic else squared) / len(x), squared


@partial(jax.jit, static_argnames="logistic", donate_argnames=("network", "state"))
def _tuning_step(
    network: Network, state: Any, x: Any, noise: Any, rate: Any, logistic: bool
) -> tuple[Network, Any, Any]:
    gradient, squared = jax.grad(reconstruction_loss, has_aux=True)(network, x, logistic, noise)
    return *_descend(network, state, gradient, rate), squared


def fine_tune(
    network: Network,
    x: np.ndarray,
    logistic: bool,
    epochs: int,
    rate: float,
    noise: float,
    rng: np.random.Generator,
) -> tuple[Network, list[float]]:
    """Adam on the reconstruction. Also gives each epoch's mean squared error.

    Without noise on its input, the encoder learns its items by heart and misplaces new ones. The
    noise's deviation is `noise` times that of the last epoch's residual, so a close fit gets little.
    """
    (network, state), rates, history = _on_device(network), _rates(rate, len(x), epochs), []
    # Drawing fresh noise would take as long as the step, so a step takes a window of this pool.
    size, deviation = min(BATCH, len(x)) * x.shape[1], 0.0
    pool = rng.standard_normal(size + 2**20, dtype=np.float32)
    for _ in range(epochs):
        errors = []
        for batch in _batches(len(x), rng):
            added = deviation * pool[rng.integers(2**20) :][:size].reshape(len(batch), -1)
            network, state, error = _tuning_step(network, state, x[batch], added, next(rates), logistic)
            errors.append(error)
        history.append(float(np.mean(jax.device_get(errors))))
        deviation = noise * (min(history) / x.shape[1]) ** 0.5
    return jax.tree.map(np.array, network), history


@partial(jax.jit, static_argnames=("logistic", "linear_code"), donate_argnames=("machine", "state"))
def _contrastive_step(
    machine: Any, state: Any, visible: Any, noise: Any, rate: Any, logistic: bool, linear_code: bool
) -> tuple[Any, Any]:
    """Contrastive divergence (Hinton, 2002): from the data up to sampled units, down, and up again."""
    weights, hidden_biases, visible_biases = machine
    up = (lambda drive: drive) if linear_code else jax.nn.sigmoid
    down = jax.nn.sigmoid if logistic else (lambda drive: drive)
    hidden = up(visible @ weights + hidden_biases)
    sampled = hidden + noise if linear_code else (noise < hidden).astype(hidden.dtype)
    dreamt = down(sampled @ weights.T + visible_biases)
    dreamt_hidden = up(dreamt @ weights + hidden_biases)
    # The correlations of the dream less those of the data, in one product.
    correlations = jnp.concatenate([dreamt, visible]).T @ jnp.concatenate([dreamt_hidden, -hidden])
    mean = np.full(len(visible), 1 / len(visible), np.float32)  # a product, as in `through`
    gradient = (
        correlations / len(visible) + WEIGHT_DECAY * weights,
        mean @ (dreamt_hidden - hidden),
        mean @ (dreamt - visible),
    )
    return _descend(machine, state, gradient, rate)


def train_rbm(
    x: np.ndarray, width: int, logistic: bool, linear_code: bool, epochs: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A restricted Boltzmann machine's weights, hidden biases and visible biases.

    Its visible units are logistic or Gaussian, and its hidden ones logistic or, for the code, Gaussian.
    """
    mean = x.mean(axis=0)
    visible_biases = logit(mean.clip(0.01, 0.99)) if logistic else mean
    machine, state = _on_device((rng.normal(0, 0.02, (x.shape[1], width)), np.zeros(width), visible_biases))
    rates, draw = _rates(RBM_RATE, len(x), epochs), rng.standard_normal if linear_code else rng.random
    for _ in range(epochs):
        for batch in _batches(len(x), rng):
            noise = draw((len(batch), width), dtype=np.float32)
            machine, state = _contrastive_step(
                machine, state, x[batch], noise, next(rates), logistic, linear_code
            )
    return jax.tree.map(np.array, machine)
