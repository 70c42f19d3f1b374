"""What the two autoencoders share: their inputs, their layers, and placing. Training is in training.py."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from nearfar.dr_tasks.executor import row_blocks, single_blas
from nearfar.dr_tasks.methods.method import Fit, Fitted, P, Params, Problem, Shape
from nearfar.dr_tasks.numerics.vectors import metric_warnings, vector_blocks, vectors
from nearfar.dr_tasks.reducers.spectral import pca
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.dr_tasks.spaces.space import Space
from nearfar.notes import Note

# Data with more features than this enters a network as its leading principal components.
WIDEST_INPUT, COMPONENTS = 2048, 128
BATCH = 128

Layer = tuple[Any, Any]  # weights (inputs, outputs) and biases (outputs)


def through(layers: Sequence[Layer], x: Any, sigmoid: Callable[[Any], Any] = expit) -> Any:
    """An encoder or a decoder: every layer is sigmoid but the last, which is linear."""
    # Biases are spread by a product, so that their gradient is one too: XLA's sums over rows round
    # differently on different numbers of cores, and its products do not.
    ones = np.ones((len(x), 1), np.float32)
    for depth, (weights, biases) in enumerate(layers):
        x = (sigmoid(x) if depth else x) @ weights + ones @ biases[None]
    return x


def input_width(shape: Shape) -> int:
    features = shape.features or 0
    return features if features <= WIDEST_INPUT else min(max(COMPONENTS, 2 * shape.dims), shape.items - 1)


def default_epochs(items: int, steps: int, least: int) -> int:
    """Enough for about so many steps, or for fewer where a few items are soon learnt."""
    return max(least, min(steps // max(1, items // BATCH), 1000))


def with_defaults(params: P, **defaults: Any) -> P:
    unset = {name: value for name, value in defaults.items() if getattr(params, name) is None}
    return params.model_copy(update=unset)


def inputs(problem: Problem) -> tuple[np.ndarray, Fit]:
    """float32 rows that span [0, 1], all features on one scale; and a fit that records how they were made."""
    space, executor = problem.space, problem.executor
    fit = Fit(np.empty(0), loss=0.0, warnings=metric_warnings(space, "An autoencoder"))
    if space.rows.shape[1] > WIDEST_INPUT:
        width = input_width(Shape(space.items, space.features, problem.dims))
        reduced = pca.principal_components(space, width, executor, tolerance=0.05)  # any good basis will do
        kept = sum(reduced.facts["explained_variance"])
        sentence = (
            f"The network sees {width} principal components, which hold {kept:.0%} of the variance of the "
            f"{space.features} features."
        )
        warning = Note("input-reduced", sentence, components=width, variance=kept)
        fit = Fit(np.empty(0), reduced.loss, model=reduced.model, warnings=(*fit.warnings, warning))
        space = Space(reduced.coordinates)
    # Scaled in float64, so that neither a large offset nor any magnitude costs digits of a float32.
    x = np.empty(space.rows.shape, np.float32)
    blocks = vector_blocks(Space(x), executor)
    lows, highs = zip(*executor.map(_extremes, blocks, space), strict=True)
    low = np.min(lows, axis=0)
    scale = float((np.max(highs, axis=0) - low).max()) or 1.0
    for block in blocks:
        x[block] = (dense(vectors(space.rows[block], space.metric)) - low) / scale
    return x, replace(fit, model={**fit.model, "low": low, "scale": np.array([scale])})


def _extremes(block: slice, space: Space) -> tuple[np.ndarray, np.ndarray]:
    found = dense(vectors(space.rows[block], space.metric))
    return found.min(axis=0), found.max(axis=0)


def standardised(x: np.ndarray, fit: Fit) -> tuple[np.ndarray, Fit]:
    """In place: centred, and with a mean variance of 1."""
    mean = x.mean(axis=0, dtype=np.float64)
    x -= mean
    spread = float(np.sqrt(np.einsum("ij,ij->i", x, x).mean(dtype=np.float64) / x.shape[1])) or 1.0
    x /= spread
    low, scale = fit.model["low"], fit.model["scale"]
    return x, replace(fit, model={**fit.model, "low": low + mean * scale, "scale": scale * spread})


def finish(
    fit: Fit, x: np.ndarray, encoder: Sequence[Layer], decoder: Sequence[Layer], logistic: bool, history: Any
) -> Fit:
    """The loss is the mean squared distance from an item to its reconstruction, in the data's units."""
    model = {**fit.model, "logistic": np.array([logistic])}
    for half, layers in (("encoder", encoder), ("decoder", decoder)):
        for depth, (weights, biases) in enumerate(layers):
            model[f"{half}_weights_{depth}"], model[f"{half}_biases_{depth}"] = weights, biases
    codes, squares = [], 0.0
    with single_blas():
        for block in row_blocks(len(x), 2048):
            codes.append(through(encoder, x[block]))
            squares += float(np.square(_decoded(model, codes[-1]) - x[block]).sum(dtype=np.float64))
    unit, lost = model["scale"][0] ** 2, fit.loss or 0.0
    loss, history = float(lost + unit * squares / len(x)), lost + unit * np.array(history, dtype=np.float64)
    return replace(fit, coordinates=np.concatenate(codes), loss=loss, history=history, model=model)


def _layers(model: Any, half: str) -> list[Layer]:
    depths = range(sum(name.startswith(f"{half}_weights_") for name in model))
    return [(model[f"{half}_weights_{depth}"], model[f"{half}_biases_{depth}"]) for depth in depths]


def _decoded(model: Any, codes: np.ndarray) -> np.ndarray:
    output = through(_layers(model, "decoder"), codes)
    return expit(output) if model["logistic"][0] else output


def place(fitted: Fitted, rows: Any) -> np.ndarray:
    model = fitted.fit.model
    x = pca.place(fitted, rows) if "axes" in model else dense(vectors(rows, fitted.space.metric))
    return through(_layers(model, "encoder"), (x - model["low"]) / model["scale"])


def reconstruct(fit: Fit, codes: np.ndarray) -> np.ndarray:
    """The vectors that these points of the map stand for."""
    x = _decoded(fit.model, codes) * fit.model["scale"] + fit.model["low"]
    return x @ fit.model["axes"].T + fit.model["mean"] if "axes" in fit.model else x


def memory(shape: Shape, hidden: Sequence[int]) -> int:
    widths = [input_width(shape), *hidden, shape.dims]
    weights = 2 * sum(a * b for a, b in pairwise(widths))
    reduction = pca.memory(replace(shape, dims=widths[0]), Params()) if widths[0] != shape.features else 0
    return 2**29 + reduction + 32 * weights + 8 * shape.items * (widths[0] + 2 * max(widths))
