"""Multi-scale SNE and JSE: sigma and s are each averaged over the perplexities 2, 4, ... N / 2.

The map's precision for a perplexity K is K^(-2 / dims). Lee, Peluffo-Ordóñez and Verleysen (2015),
"Multi-scale similarities in stochastic neighbour embedding".
"""

from pydantic import Field

from nearfar.dr_tasks.method import Method, Shape
from nearfar.dr_tasks.reducers.annealing import Annealing, StagedParams, all_scales
from nearfar.dr_tasks.reducers.jse import KAPPA, rows_for
from nearfar.dr_tasks.reducers.sne import sne_rows
from nearfar.dr_tasks.reducers.softmax import Divergence


class MsJseParams(StagedParams):
    kappa: float = Field(0.5, ge=0, le=1, description=KAPPA)


def sne_stages(params: StagedParams, shape: Shape) -> list[Divergence]:
    return all_scales(sne_rows, 0.0, shape)


def jse_stages(params: MsJseParams, shape: Shape) -> list[Divergence]:
    return all_scales(rows_for(params.kappa), params.kappa, shape)


MS_SNE = Method(
    "ms-sne",
    "Multi-scale SNE: keeps neighbourhoods of every size",
    StagedParams,
    Annealing(sne_stages).forms(),
)
MS_JSE = Method(
    "ms-jse",
    "Multi-scale JSE: keeps neighbourhoods of every size, and keeps false neighbours out",
    MsJseParams,
    Annealing(jse_stages).forms(),
)
