"""Small pictures of a map with its findings: the dots as an image, and marks in the same pixels."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from nearfar.report.drawing import palette
from nearfar.report.drawing.picture import picture
from nearfar.storage.findings import Borders, Change

SIDE, MARGIN, DOTS = 640, 20, 5000
EARLIER, NEW, NOVEL = "#c4c4c4", "#0072b2", "#d55e00"


@dataclass(frozen=True)
class Marked:
    image: str  # a data URL
    lines: list[list[float]]  # x, y, x, y
    rings: list[list[float]]


def with_gaps(coordinates: np.ndarray, borders: Borders) -> Marked:
    """A colour for each group that the data supports, a line over each false gap, a ring on each overlap."""
    pixels, dots = _pixels(coordinates), _some(np.arange(len(coordinates)))
    colours = [palette.style(int(region))[0] for region in borders.region[borders.group[dots]]]
    lines = pixels[borders.ends[~borders.real]].reshape(-1, 4)
    return Marked(
        _image(pixels[dots], colours),
        lines.round(1).tolist(),
        pixels[borders.overlaps[:, 0]].round(1).tolist(),
    )


def with_change(coordinates: np.ndarray, change: Change) -> Marked:
    layers = {
        EARLIER: _some(np.setdiff1d(np.arange(len(coordinates)), change.new)),
        NEW: _some(change.new[~change.novel]),
        NOVEL: _some(change.new[change.novel]),
    }
    colours = [colour for colour, items in layers.items() for _ in items]
    return Marked(_image(_pixels(coordinates)[np.concatenate(list(layers.values()))], colours), [], [])


def _some(items: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(items)[:DOTS]


def _pixels(coordinates: np.ndarray) -> np.ndarray:
    points = picture(coordinates, None).points
    low, high = points.min(axis=0), points.max(axis=0)
    return SIDE / 2 + (points - (low + high) / 2) * [1, -1] * (SIDE - 2 * MARGIN) / ((high - low).max() or 1)


def _image(pixels: np.ndarray, colours: list[str]) -> str:
    image = Image.new("P", (SIDE, SIDE), "white")
    draw, radius = ImageDraw.Draw(image), 5 if len(pixels) < 500 else 2
    for (x, y), colour in zip(pixels.tolist(), colours, strict=True):
        draw.circle((x, y), radius, colour)
    image.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
