"""Jensen-Shannon embedding: minimise (kappa KL(sigma ‖ z) + (1 - kappa) KL(s ‖ z)) / (kappa (1 - kappa)).

z = kappa sigma + (1 - kappa) s. Lee, Renard, Bernard, Dupont and Verleysen (2013), "Type 1 and 2
mixtures of Kullback-Leibler divergences as cost functions in dimensionality reduction based on
similarity preservation".
"""

from typing import Any

from pydantic import Field

from nearfar.dr_tasks.methods.method import Method, Shape
from nearfar.dr_tasks.numerics.vector_math import f32, formula, log, named_kernel
from nearfar.dr_tasks.reducers.sne.affinities import lower_perplexity
from nearfar.dr_tasks.reducers.sne.annealing import Annealing, PerplexityParams, one_scale
from nearfar.dr_tasks.reducers.sne.nerv import nerv_rows
from nearfar.dr_tasks.reducers.sne.sne import sne_rows
from nearfar.dr_tasks.reducers.sne.softmax import Divergence, RowKernel, softmax_loop

KAPPA = "0 is SNE's divergence, 0.5 Jensen and Shannon's, 1 the reverse of SNE's"
# So close to an end, kappa is taken to be there: float32 could not tell.
AT_THE_END = 1e-6


class JseParams(PerplexityParams):
    kappa: float = Field(0.5, ge=0, le=1, description=KAPPA)


@formula
def _log_ratio(log_a: f32, log_z: f32, u: f32) -> f32:
    """log(a / z) where z = a (1 + u). For a small u the logarithms would cancel, so a series serves."""
    return -u * (f32(1) - u * (f32(0.5) - u * f32(1 / 3))) if abs(u) < f32(0.02) else log_a - log_z


@formula
def _divergence(sigma: f32, log_sigma: f32, s: f32, log_s: f32, kappa: f32) -> tuple[f32, f32]:
    rest = f32(1) - kappa
    log_z = log(kappa * sigma + rest * s)
    missed = _log_ratio(log_sigma, log_z, rest * (s - sigma) / sigma) / rest
    # Of s as it is held up, like z.
    false = _log_ratio(log(s), log_z, kappa * (sigma - s) / s) / kappa
    return sigma * missed + s * false, false


@named_kernel
def jse_rows(pairs: Any, points: Any, axes: Any, precisions: Any, kappa: f32, at_axes: Any) -> Any:
    return softmax_loop(_divergence, pairs, points, axes, precisions, kappa, at_axes)


def rows_for(kappa: float) -> RowKernel:
    """At either end the formula is 0 / 0, and its limit is a single KL divergence."""
    return sne_rows if kappa < AT_THE_END else nerv_rows if kappa > 1 - AT_THE_END else jse_rows


def stages(params: JseParams, shape: Shape) -> list[Divergence]:
    return one_scale(rows_for(params.kappa), params.kappa, params.perplexity, shape)


JSE = Method(
    "jse",
    "Jensen-Shannon embedding: keeps neighbours, and may tear the data to do so",
    JseParams,
    Annealing(stages).forms(),
    lower_perplexity,
    version=2,
)
