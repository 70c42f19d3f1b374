"""Neighbour retrieval visualiser: minimise (1 - kappa) KL(sigma ‖ s) + kappa KL(s ‖ sigma).

Venna, Peltonen, Nybo, Aidos and Kaski (2010), "Information retrieval perspective to nonlinear
dimensionality reduction for data visualization".
"""

from typing import Any

from pydantic import Field

from nearfar.dr_tasks.methods.method import Method, Shape
from nearfar.dr_tasks.numerics.vector_math import f32, formula, named_kernel
from nearfar.dr_tasks.reducers.sne.affinities import lower_perplexity
from nearfar.dr_tasks.reducers.sne.annealing import Annealing, PerplexityParams, one_scale
from nearfar.dr_tasks.reducers.sne.sne import sne_rows
from nearfar.dr_tasks.reducers.sne.softmax import Divergence, softmax_loop


class NervParams(PerplexityParams):
    kappa: float = Field(0.5, ge=0, le=1, description="0 punishes missed neighbours (SNE), 1 false ones")


@formula
def _divergence(sigma: f32, log_sigma: f32, s: f32, log_s: f32, kappa: f32) -> tuple[f32, f32]:
    ratio, missed = log_s - log_sigma, (f32(1) - kappa) * sigma
    # The derivative leaves out a constant, kappa, which a softmax does not pass on.
    return (kappa * s - missed) * ratio, kappa * ratio - missed / s


@named_kernel
def nerv_rows(pairs: Any, points: Any, axes: Any, precisions: Any, kappa: f32, at_axes: Any) -> Any:
    return softmax_loop(_divergence, pairs, points, axes, precisions, kappa, at_axes)


def stages(params: NervParams, shape: Shape) -> list[Divergence]:
    return one_scale(nerv_rows if params.kappa else sne_rows, params.kappa, params.perplexity, shape)


NERV = Method(
    "nerv",
    "Neighbour retrieval visualiser: weighs missed neighbours against false ones",
    NervParams,
    Annealing(stages).forms(),
    lower_perplexity,
    version=2,
)
