"""densMAP (Narayan, Berger and Cho, 2021), by umap-learn.

UMAP's loss, less a weight times the correlation between the logarithms of the items' local radii in the data
and in the map. So a diffuse cluster is drawn larger than a tight one, where UMAP draws both alike.
"""

from pydantic import Field

from nearfar.dr_tasks.methods.method import Fit, Form, Method, Problem, at_most
from nearfar.dr_tasks.reducers import neighbourhoods
from nearfar.dr_tasks.reducers.umap import umap


class DensmapParams(umap.UmapParams):
    k: int = Field(30, ge=2, description="Neighbours of each item")
    epochs: int | None = Field(None, ge=11, description="By default 700, or 400 above 10,000 items")
    density: float = Field(2, ge=0, description="The weight of the densities, in the last 30% of the epochs")


def _fit(problem: Problem) -> Fit:
    return umap.layout(
        problem, n_jobs=1, compatibility_layout=True, densmap=True, dens_lambda=problem.params.density
    )


SERIAL: Form = Form(
    "serial",
    _fit,
    umap.place,
    umap.memory,
    needs=("start",),
    neighbours=neighbourhoods.neighbours,
    up_to=200_000,
    libraries=("umap-learn",),
)

DENSMAP = Method(
    "densmap",
    "densMAP: UMAP that also keeps how dense each region is, by umap-learn",
    DensmapParams,
    (SERIAL,),
    resolve=lambda params, shape: at_most(params, "k", shape.items - 2, shape),
    max_dims=100,
    landmarks=20_000,
)
