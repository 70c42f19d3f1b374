"""The deep autoencoder of Hinton and Salakhutdinov (2006).

Restricted Boltzmann machines are trained layer by layer, each on the hidden units of the one below.
The stack is unrolled into an encoder and a decoder with transposed weights, and both are then
fine-tuned on the reconstruction. The linear code in the middle is the map.
"""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator
from scipy.special import expit

from nearfar.dr_tasks.executor import single_blas
from nearfar.dr_tasks.methods.method import Fit, Form, Method, Params, Problem, Shape
from nearfar.dr_tasks.reducers.models import networks

LAYERS = (1000, 500, 250)  # the paper's, for 784 pixels
# Inputs are read as probabilities if the mean of x (1 - x) is below this: they are mostly near 0 or 1.
NEARLY_BINARY = 0.1


class DeepParams(Params):
    layers: tuple[Annotated[int, Field(ge=1)], ...] | None = Field(
        None,
        min_length=1,
        description="Widths of the encoder's layers; by default 1000x500x250, or less for small data",
    )
    pretraining: int | None = Field(None, ge=0, description="Epochs for each RBM; by default about 400 steps")
    epochs: int | None = Field(None, ge=0, description="Epochs of fine-tuning; by default 1000 steps or more")
    rate: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Adam's largest rate in fine-tuning; by default 0.002, or more if narrow",
    )

    @field_validator("layers", mode="before")
    @classmethod
    def _widths(cls, layers: Any) -> Any:
        return str(layers).lower().split("x") if isinstance(layers, str | int) else layers


def _resolve(params: DeepParams, shape: Shape) -> tuple[DeepParams, list[str]]:
    share = float(np.clip(min(networks.input_width(shape) / 400, shape.items / 2000), 0.128, 1))
    # A narrower network learns more slowly, but its steps are cheap.
    defaults = {
        "layers": tuple(max(round(share * width), shape.dims) for width in LAYERS),
        "pretraining": networks.default_epochs(shape.items, 400, 2),
        "epochs": networks.default_epochs(shape.items, round(1000 / share), 6),
        "rate": round(0.002 / share**0.75, 4),
    }
    return networks.with_defaults(params, **defaults), []


def _fit(problem: Problem[DeepParams]) -> Fit:
    from nearfar.dr_tasks.reducers.models.training import fine_tune, train_rbm

    params, rng = problem.params, np.random.default_rng(problem.seed)
    x, fit = networks.inputs(problem)
    logistic = bool(np.mean(x * (1 - x)) < NEARLY_BINARY) and "axes" not in fit.model
    if not logistic:
        x, fit = networks.standardised(x, fit)

    widths, below = [*(params.layers or ()), problem.dims], x
    encoder: list[networks.Layer] = []
    decoder: list[networks.Layer] = []
    for depth, width in enumerate(widths):
        is_code = depth == len(widths) - 1
        weights, up, down = train_rbm(
            below, width, logistic or depth > 0, is_code, params.pretraining or 0, rng
        )
        encoder.append((weights, up))
        decoder.insert(0, (weights.T, down))
        with single_blas():
            below = expit(below @ weights + up)

    network, history = fine_tune(
        (encoder, decoder), x, logistic, params.epochs or 0, params.rate or 0, 0.0, rng
    )
    fit = replace(fit, facts={"visible_units": "logistic" if logistic else "gaussian"})
    return networks.finish(fit, x, *network, logistic, history)


def _memory(shape: Shape, params: DeepParams) -> int:
    return networks.memory(shape, params.layers or LAYERS)


DEEP_AUTOENCODER = Method(
    "deep-autoencoder",
    "Deep autoencoder: stacked Boltzmann machines, unrolled and fine-tuned",
    DeepParams,
    (
        Form(
            "minibatch",
            _fit,
            networks.place,
            _memory,
            needs=("rows",),
            up_to=100_000,
            libraries=("jax", "optax"),
        ),
    ),
    resolve=_resolve,
    landmarks=60_000,
    version=2,
)
