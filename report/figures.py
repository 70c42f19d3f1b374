"""Figures of a stored run. Each function draws on the given axes, or on new ones, and returns them.

`name` is a result's name, or its method's where that is enough. `source` is for a run that has several.
"""

from typing import Any, Literal, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, PowerNorm

from nearfar.errors import BadInput
from nearfar.report.drawing import diagnostics, lattice, palette, scatter
from nearfar.report.html import room
from nearfar.report.text.scores import decimals, finished, sized_name
from nearfar.scores import AREA
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

__all__ = [
    "plot_codebook",
    "plot_coranking",
    "plot_distances",
    "plot_loss",
    "plot_map",
    "plot_nodes",
    "plot_rnx",
    "plot_shepard",
    "plot_thumbnails",
    "plot_time",
]

_DASHES = ("-", "--", ":", "-.")
_MOST_LINES = 24
_DENSE = LinearSegmentedColormap.from_list("dense", palette.DENSE)
_DIVERGING = LinearSegmentedColormap.from_list("diverging", palette.DIVERGING)


class Run(Protocol):
    """What `nearfar.compare` returns."""

    @property
    def store(self) -> Store: ...
    @property
    def record(self) -> RunRecord: ...


def plot_map(
    run: Run,
    name: str | None = None,
    ax: Axes | None = None,
    *,
    colour: str | None = None,
    axes: tuple[int, int] = (0, 1),
    align: bool = False,
    legend: bool = True,
) -> Axes:
    """A dot for each item, coloured by `label` (the default), `quality`, or a column of the source."""
    placed = scatter.place(run.store, run.record, run.record.result(name), colour, axes, align)
    return scatter.draw_dots(_axes(ax), placed, legend)


def plot_thumbnails(
    run: Run, name: str | None = None, ax: Axes | None = None, *, colour: str | None = None, across: int = 30
) -> Axes:
    """The images on the map, as many as fit without overlap at `across` to its longer side."""
    if across < 1:
        raise BadInput(f"across must be at least 1, not {across}.")
    placed = scatter.place(run.store, run.record, run.record.result(name), colour)
    if not placed.bank.has_thumbnails:
        raise BadInput(f"The items of {placed.result.source} are not images.")
    return scatter.draw_thumbnails(scatter.draw_dots(_axes(ax), placed, legend=True), placed, across)


def plot_rnx(
    run: Run,
    ax: Axes | None = None,
    *,
    source: str | None = None,
    curve: Literal["r_nx", "q_nx", "b_nx"] = "r_nx",
) -> Axes:
    """One curve for each map, on a log axis, with its R_NX area in the legend."""
    if curve not in ("r_nx", "q_nx", "b_nx"):
        raise BadInput(f"There is no curve {curve!r}. Choose r_nx, q_nx or b_nx.")
    results, ax = _maps(run, source), _axes(ax)
    shown, lines = room.representatives(results, _MOST_LINES), []
    for number, result in enumerate(shown):
        line = diagnostics.curve(_assessment(run, result), curve)
        lines += ax.plot(line.x, line.y, color=palette.style(number)[0], linestyle=_DASHES[number // 6])
    ax.axhline(0, color="0.6", linewidth=0.6)
    ax.set(xscale="log", xlabel="K, the size of the neighbourhood", ylabel=rf"${curve[0].upper()}_{{NX}}(K)$")
    ax.margins(x=0)
    if curve == "r_nx":  # it can plunge at the last few K
        ax.set_ylim(bottom=max(ax.get_ylim()[0], -0.1))
    title = AREA.title if shown == results else f"{AREA.title}: {len(shown)} maps of {len(results)}"
    scatter.add_legend(ax, lines, [f"{decimals(AREA.merit(r))}  {sized_name(r)}" for r in shown], title)
    return ax


def plot_time(run: Run, ax: Axes | None = None, *, source: str | None = None) -> Axes:
    """Each map's R_NX area against the seconds that its fit took."""
    results, ax = _maps(run, source), _axes(ax)
    for number, result in enumerate(results):
        if result.seconds is not None:
            point = max(result.seconds, 0.001), AREA.merit(result)
            ax.plot(*point, "o", color=palette.style(number)[0])
            if number < _MOST_LINES:
                ax.annotate(
                    sized_name(result), point, (5, 3), textcoords="offset points", size=8, parse_math=False
                )
    ax.set(xscale="log", xlabel="Seconds to fit", ylabel=AREA.title)
    ax.margins(0.15)
    return ax


def plot_shepard(run: Run, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Each pair's distance in the map against that in the data."""
    result, ax = run.record.result(name), _axes(ax)
    found = _assessment(run, result)
    if "shepard_points" in found:
        points = found.read("shepard_points")
        many = len(points) > 1500
        x, y = points.T
        ax.scatter(x, y, s=2 if many else 10, c=palette.COLOURS[0], alpha=0.4, lw=0, rasterized=many)
    else:
        edges = found.read("shepard_data_edges"), found.read("shepard_map_edges")
        _mesh(
            ax,
            "Pairs",
            *edges,
            np.ma.masked_equal(found.read("shepard").T, 0),
            norm=PowerNorm(0.5, 0),
            cmap=_DENSE,
        )
    ax.set(xlabel="Distance in the data", ylabel="Distance in the map", xlim=(0, None), ylim=(0, None))
    return _titled(ax, result)


def plot_coranking(run: Run, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Pairs by their rank in the data and in the map, relative to a random map's."""
    result, ax = run.record.result(name), _axes(ax)
    found = _assessment(run, result)
    edges, lift = found.read("coranking_edges"), diagnostics.coranking_lift(found)
    reach = 10 ** max(np.nanmax(lift), 0.3)
    _mesh(ax, "Pairs / chance", edges, edges, 10**lift, norm=LogNorm(1 / reach, reach), cmap=_DIVERGING)
    ax.set(xscale="log", yscale="log", xlabel="Rank in the map", ylabel="Rank in the data")
    ax.set(xlim=(1, edges[-1]), ylim=(edges[-1], 1), box_aspect=1)
    return _titled(ax, result)


def plot_loss(run: Run, name: str | None = None, ax: Axes | None = None) -> Axes:
    """The method's own loss, along the fit."""
    result = run.record.result(name)
    if len(history := embedding_of(run.store, result).read("history")) < 2:
        raise BadInput(f"{result.name} recorded no loss along the way.")
    ax = _axes(ax)
    ax.plot(history, color=palette.COLOURS[0])
    ax.set(xlabel="Recorded step", ylabel="Loss")
    return _titled(ax, result)


def plot_distances(run: Run, name: str | None = None, ax: Axes | None = None) -> Axes:
    """The distribution of pair distances in the data, in a map, and among Gaussian points."""
    result = run.record.result(name)
    if (source := run.record.source_of(result)).profile is None:
        raise BadInput(f"The run has no profile of {source.name}.")
    profile, ax = run.store.get(source.profile), _axes(ax)
    own = [diagnostics.data_density(profile), diagnostics.map_density(result.name, _assessment(run, result))]
    chis = diagnostics.chi_densities(profile, source.features)
    lines = [
        ax.plot(line.x, line.y, color=colour)[0] for line, colour in zip(own, palette.COLOURS, strict=False)
    ]
    lines += [
        ax.plot(c.x, c.y, dash, color="0.3", lw=0.8)[0]
        for c, dash in zip(chis, (":", "--", "-"), strict=False)
    ]
    top = 1.5 * max(own[0].y.max(initial=0), chis[0].y.max())
    ax.set(xlabel="Pair distance / mean pair distance", ylabel="Density", xlim=(0, 3), ylim=(0, top))
    scatter.add_legend(ax, lines, [line.name for line in own + chis])
    return ax


def plot_codebook(run: Run, name: str = "som", ax: Axes | None = None) -> Axes:
    """What each node of a SOM stands for: an image, or a bar for each feature."""
    result, embedding = _som(run, name)
    shape = StoredSpace.open(run.store, result.space).image_shape
    ax = _axes(ax)
    ax.imshow(lattice.codebook_image(embedding, shape))
    ax.set_axis_off()
    ax.text(
        0.5,
        -0.01,
        lattice.codebook_legend(embedding, shape),
        transform=ax.transAxes,
        ha="center",
        va="top",
        size=7,
    )
    return _titled(ax, result)


def plot_nodes(
    run: Run, name: str = "som", ax: Axes | None = None, *, values: Literal["umatrix", "hits"] = "umatrix"
) -> Axes:
    """A SOM's U-matrix, or the number of items that each node wins."""
    meanings = {"umatrix": "Mean distance to the next nodes", "hits": "Items"}
    if values not in meanings:
        raise BadInput(f"A SOM has no {values!r}. Choose umatrix or hits.")
    (result, embedding), ax = _som(run, name), _axes(ax)
    _mesh(ax, meanings[values], lattice.node_values(embedding, values), cmap=_DENSE)
    ax.set_aspect(2)  # a node is two cells wide
    ax.set_axis_off()
    return _titled(ax, result)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _titled(ax: Axes, result: Result) -> Axes:
    ax.set_title(result.name, parse_math=False)
    return ax


def _mesh(ax: Axes, meaning: str, *arrays: np.ndarray, **style: Any) -> None:
    ax.figure.colorbar(ax.pcolormesh(*arrays, rasterized=True, **style), ax=ax, label=meaning)


def _assessment(run: Run, result: Result) -> Artifact:
    if result.assessment is None:
        raise BadInput(f"{result.name} was not scored.")
    return run.store.get(result.assessment)


def _som(run: Run, name: str) -> tuple[Result, Artifact]:
    result = run.record.result(name)
    if not lattice.is_lattice(embedding := embedding_of(run.store, result)):
        raise BadInput(f"{result.name} is not a self-organising map.")
    return result, embedding


def _maps(run: Run, name: str | None) -> list[Result]:
    sources: list[SourceRecord] = [source for source in run.record.sources if name in (None, source.name)]
    if len(sources) != 1:
        raise BadInput(f"Name one source of this run: {', '.join(s.name for s in run.record.sources)}.")
    if not (results := finished(run.record, sources[0])):
        raise BadInput(f"The run made no map of {sources[0].name}.")
    return results
