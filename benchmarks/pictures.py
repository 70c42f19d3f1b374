"""How the manual's pictures are drawn and saved."""

import io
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
    """With a palette of 256 colours, which keeps the repository small."""
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=100)
    FOLDER.mkdir(exist_ok=True)
    small = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(FOLDER / f"{name}.png", optimize=True)
