"""Stochastic neighbour embedding: minimise the sum over items of KL(sigma ‖ s).

sigma is the item's affinities in the data, and s its row softmax of -d² / 2.
Hinton and Roweis (2002), "Stochastic neighbor embedding".
"""

from typing import Any

from nearfar.dr_tasks.methods.method import Method, Shape
from nearfar.dr_tasks.numerics.vector_math import f32, formula, named_kernel
from nearfar.dr_tasks.reducers.sne.affinities import lower_perplexity
from nearfar.dr_tasks.reducers.sne.annealing import Annealing, PerplexityParams, one_scale
from nearfar.dr_tasks.reducers.sne.softmax import Divergence, softmax_loop


@formula
def _divergence(sigma: f32, log_sigma: f32, s: f32, log_s: f32, kappa: f32) -> tuple[f32, f32]:
    return sigma * (log_sigma - log_s), -sigma / s


@named_kernel
def sne_rows(pairs: Any, points: Any, axes: Any, precisions: Any, kappa: f32, at_axes: Any) -> Any:
    return softmax_loop(_divergence, pairs, points, axes, precisions, kappa, at_axes)


def stages(params: PerplexityParams, shape: Shape) -> list[Divergence]:
    return one_scale(sne_rows, 0.0, params.perplexity, shape)


SNE = Method(
    "sne",
    "Stochastic neighbour embedding: keeps neighbours near, but lets others in among them",
    PerplexityParams,
    Annealing(stages).forms(),
    lower_perplexity,
    version=2,
)
