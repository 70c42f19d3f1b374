"""How the manual's pictures are drawn and saved, and the two that are taken in a browser.

python benchmarks/pictures.py report-coil-20 STORE   # of the store's last run
python benchmarks/pictures.py atlas STORE [ID]       # beside the whole map, that item or the middle one
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from nearfar.report.drawing import palette

FOLDER = Path(__file__).parent.parent / "docs" / "images"


def canvas(rows: int, columns: int, panel: tuple[float, float] = (4, 3.2)) -> tuple[Figure, np.ndarray]:
    figure = Figure((panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns)


def bands(ax: Axes, summary: pd.DataFrame, across: str, lines: str = "group") -> Axes:
    """Means over seeds, in their 95% intervals."""
    for colour, (name, rows) in zip(palette.COLOURS, summary.groupby(lines, sort=False), strict=False):
        ax.plot(rows[across], rows["mean"], "o-", ms=3, color=colour, label=name)
        ax.fill_between(rows[across], rows["low"], rows["high"], color=colour, alpha=0.2, lw=0)
    return ax


def save(figure: Figure, name: str) -> None:
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=100)
    _save(Image.open(drawn), name)


def _save(image: Image.Image, name: str) -> None:
    """With a palette of 256 colours, which keeps the repository small."""
    FOLDER.mkdir(exist_ok=True)
    small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    small.save(FOLDER / f"{name}.png", optimize=True)


def report_picture(store: str) -> Image.Image:
    """The verdict, the first scores and the atlas."""
    from atlas import CALM, browsing
    from measuring import command

    hidden = "nav, .glossary, .warnings, details, tr:nth-child(n + 7), section:not([id$=scores], [id$=atlas])"
    with tempfile.TemporaryDirectory() as folder:
        command("report", "--store", store, "-o", Path(folder, "index.html"))
        with browsing(Path(folder)) as (page, _):
            page.add_style_tag(content=f"{hidden} {{ display: none }} main {{ padding-bottom: 16px }}")
            page.locator("[data-part=plot]").scroll_into_view_if_needed()
            page.evaluate(CALM)
            return Image.open(io.BytesIO(page.screenshot(full_page=True)))


def atlas_picture(store: str, item: str | None = None) -> Image.Image:
    """The whole map above, and one item with its neighbours and surroundings below."""
    from atlas import CALM, browsing, find
    from measuring import command

    with tempfile.TemporaryDirectory() as folder:
        command("atlas", "--store", store, "-o", folder)
        with browsing(Path(folder)) as (page, _):
            shots = [page.screenshot()]
            find(page, item) if item else page.click("[data-part=plot]")
            page.evaluate(CALM)
            page.click("[data-part=centre]")
            page.evaluate(CALM)
            shots.append(page.screenshot(clip={"x": 0, "y": 110, "width": 1280, "height": 690}))
    return Image.fromarray(np.vstack([Image.open(io.BytesIO(shot)).convert("RGB") for shot in shots]))


if __name__ == "__main__":
    wanted, *words = sys.argv[1:]
    _save((atlas_picture if wanted == "atlas" else report_picture)(*words), wanted)
