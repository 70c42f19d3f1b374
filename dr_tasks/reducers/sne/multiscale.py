"""Multi-scale SNE and JSE: sigma and s are each averaged over the perplexities 2, 4, ... N / 2.

The map's precision for a perplexity K is K^(-2 U / dims), where U, from 1 to 2, grows with the data's
dimension. Lee, Peluffo-Ordóñez and Verleysen (2015),
"Multi-scale similarities in stochastic neighbour embedding".
"""

import numpy as np
from pydantic import Field

from nearfar.dr_tasks.methods.method import Method, Problem, Shape
from nearfar.dr_tasks.reducers.sne.affinities import ABSENT, bandwidths, gaps_of
from nearfar.dr_tasks.reducers.sne.annealing import Annealing, StagedParams, all_scales
from nearfar.dr_tasks.reducers.sne.jse import KAPPA, rows_for
from nearfar.dr_tasks.reducers.sne.sne import sne_rows
from nearfar.dr_tasks.reducers.sne.softmax import Divergence

PROBES = 128


class MsJseParams(StagedParams):
    kappa: float = Field(0.5, ge=0, le=1, description=KAPPA)


def steepness(problem: Problem) -> float:
    """U: the data's dimension over the map's. In D dimensions, twice the perplexity takes a precision
    2^(2 / D) times lower; the largest D over the scales counts."""
    space = problem.space
    # On a line, a U above 1 would spread the scales over more than float32 can resolve.
    if problem.dims == 1 or space.items < 8:
        return 1.0
    probes = np.random.default_rng(0).permutation(space.items)[:PROBES]
    distances = space.distances(np.sort(probes))
    distances[np.arange(len(probes)), np.sort(probes)] = ABSENT
    gaps = gaps_of(distances)[0]
    levels = np.log2([bandwidths(gaps, 2.0**h)[0] for h in range(1, space.items.bit_length() - 1)])
    falls = np.median(levels[:-1] - levels[1:], axis=1)
    return float(np.clip(2 / max(falls.min(), 1e-3) / problem.dims, 1, 2))


def sne_stages(params: StagedParams, shape: Shape) -> list[Divergence]:
    return all_scales(sne_rows, 0.0, shape)


def jse_stages(params: MsJseParams, shape: Shape) -> list[Divergence]:
    return all_scales(rows_for(params.kappa), params.kappa, shape)


MS_SNE = Method(
    "ms-sne",
    "Multi-scale SNE: keeps neighbourhoods of every size",
    StagedParams,
    Annealing(sne_stages, steepness).forms(),
    version=2,
)
MS_JSE = Method(
    "ms-jse",
    "Multi-scale JSE: keeps neighbourhoods of every size, and keeps false neighbours out",
    MsJseParams,
    Annealing(jse_stages, steepness).forms(),
    version=2,
)
