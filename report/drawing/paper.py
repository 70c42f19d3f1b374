"""A run's figures and tables, as files."""

import base64
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from nearfar.errors import BadInput
from nearfar.report import figures
from nearfar.report.drawing import lattice
from nearfar.report.html import room
from nearfar.report.text import tables
from nearfar.report.text.scores import decimals, finished, short_name, sized_name
from nearfar.scores import AREA
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, RunRecord, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.store import Store

FORMATS = ("png", "svg", "pdf")
DPI = 200
PLOT, POSTER = (6.0, 4.2), (16.0, 15.0)  # inches
IN_GALLERY, IN_NOTEBOOK = 32, 8  # maps


@dataclass(frozen=True)
class _Run:
    store: Store
    record: RunRecord


def save_figures(
    store: Store, record: RunRecord, folder: Path, formats: Sequence[str] = FORMATS
) -> list[Path]:
    """Every figure in each format, and the table as scores.csv and scores.tex."""
    if unknown := sorted(set(formats) - set(FORMATS)):
        raise BadInput(f"Figures are saved as {', '.join(FORMATS)}, not as {', '.join(unknown)}.")
    paths, taken = [folder / "scores.csv", folder / "scores.tex"], set[str]()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths[0].write_text(tables.as_csv(record), "utf-8", newline="")
        paths[1].write_text(tables.as_latex(record), "utf-8")
        for source in record.sources:
            for name, figure in _figures(_Run(store, record), source):
                stem = _file_stem(f"{source.name}-{name}" if len(record.sources) > 1 else name, taken)
                figure.draw_without_rendering()
                figure.set_layout_engine("none")  # it is laid out once, not for each format
                for suffix in formats:
                    paths.append(folder / f"{stem}.{suffix}")
                    with rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
                        figure.savefig(paths[-1], dpi=DPI)
    except OSError as error:
        raise BadInput(f"Cannot write the figures to {folder}: {error.strerror or error}.") from None
    return paths


def gallery_url(store: Store, record: RunRecord, source: SourceRecord) -> str:
    """The first few maps side by side, as a data URL."""
    image, results = io.BytesIO(), finished(record, source)
    _gallery(_Run(store, record), room.representatives(results, IN_NOTEBOOK)).savefig(
        image, format="png", dpi=90
    )
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def _figures(run: _Run, source: SourceRecord) -> Iterator[tuple[str, Figure]]:
    if not (results := finished(run.record, source)):
        return
    yield "maps", _gallery(run, room.representatives(results, IN_GALLERY))
    for curve in ("r_nx", "q_nx", "b_nx"):
        yield curve.replace("_", ""), _one(partial(figures.plot_rnx, run, source=source.name, curve=curve))
    yield "time", _one(partial(figures.plot_time, run, source=source.name))
    if source.profile:
        yield "distances", _one(partial(figures.plot_distances, run, results[0].name))
    pictured = Bank.open(run.store, source.bank).has_thumbnails
    across = min(60, max(8, round(1.2 * math.sqrt(source.items))))
    for result in room.Room().maps(results):
        for kind, plot in _plots_of(run.store, result).items():
            yield f"{kind}-{short_name(result)}", _one(partial(plot, run, result.name))
        if pictured:
            yield (
                f"poster-{short_name(result)}",
                _one(partial(figures.plot_thumbnails, run, result.name, across=across), POSTER),
            )


def _plots_of(store: Store, result: Result) -> dict[str, Callable]:
    embedding = embedding_of(store, result)
    plots: dict[str, Callable] = {
        "map": figures.plot_map,
        "shepard": figures.plot_shepard,
        "coranking": figures.plot_coranking,
    }
    if embedding.array("history").shape[0] > 1:
        plots["loss"] = figures.plot_loss
    if lattice.is_lattice(embedding):
        plots |= {values: partial(figures.plot_nodes, values=values) for values in ("umatrix", "hits")}
        plots["codebook"] = figures.plot_codebook
    return plots


def _one(plot: Callable, size: tuple[float, float] = PLOT) -> Figure:
    figure = Figure(size, layout="constrained")
    plot(ax=figure.subplots())
    return figure


def _gallery(run: _Run, results: list[Result]) -> Figure:
    rows = math.ceil(len(results) / 4)
    across = math.ceil(len(results) / rows)
    figure = Figure((3.2 * across + 1, 3.5 * rows), layout="constrained")
    for number, result in enumerate(results, 1):
        ax = figure.add_subplot(rows, across, number)
        figures.plot_map(run, result.name, ax, align=True, legend=number == across)
        ax.set_title(
            f"{sized_name(result)}\n{AREA.title} {decimals(AREA.merit(result))}", size=10, parse_math=False
        )
        ax.xaxis.label.set_fontsize(6)
    return figure


def _file_stem(name: str, taken: set[str]) -> str:
    """Safe on any file system, and distinct even where letter case is ignored."""
    stem = base = re.sub(r"[^\w=]+", "-", name).strip("-")[:80]
    number = 1
    while stem.lower() in taken:
        number += 1
        stem = f"{base}-{number}"
    taken.add(stem.lower())
    return stem
