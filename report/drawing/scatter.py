"""A map in matplotlib: its dots, thumbnails and legend."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from nearfar.errors import BadInput
from nearfar.report.drawing import links, palette, sprites
from nearfar.report.drawing.picture import picture, reference, turn
from nearfar.report.html import columns, room, sample
from nearfar.report.text.scores import finished
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import Result, RunRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store

QUALITY = "quality"
VECTOR_DOTS = 5000  # more are drawn as pixels, even in SVG and PDF
NAMED_UP_TO = 40  # items, which are then written beside their dots


@dataclass(frozen=True)
class Placed:
    result: Result
    bank: Bank
    items: np.ndarray  # in the bank
    points: np.ndarray
    note: str
    column: columns.Column


def place(
    store: Store,
    record: RunRecord,
    result: Result,
    colour: str | None,
    axes: tuple[int, int] = (0, 1),
    align: bool = False,
) -> Placed:
    source = record.source_of(result)
    bank, items = Bank.open(store, source.bank), StoredSpace.open(store, source.space).kept
    coordinates = embedding_of(store, result).read("coordinates")
    if tuple(axes) != (0, 1):
        if len(axes) != 2 or not all(0 <= axis < result.dims for axis in axes):
            raise BadInput(f"Give two axes of {result.name}, from 0 to {result.dims - 1}.")
        coordinates = coordinates[:, list(axes)]
    column = _column(store, result, bank, items, colour)
    drawing = picture(coordinates, column.values)
    points = drawing.points
    if align:
        onto = embedding_of(store, reference(finished(record, source))).read("coordinates")
        points = points @ turn(result, points, picture(onto).points)
    return Placed(result, bank, items, points, drawing.note, column)


def _column(store: Store, result: Result, bank: Bank, items: np.ndarray, name: str | None) -> columns.Column:
    offered = columns.described(bank, items)
    if name is None and bank.labels is not None:
        return offered[0]
    if name is not None and name in columns.feature_names(bank):
        offered += columns.features(bank, items)
    offered.append(columns.Column(QUALITY, sample.quality(store.get(str(result.assessment)), len(items))))
    for column in offered:
        if column.name == (name or QUALITY):
            return column
    names = [column.name for column in offered] + columns.feature_names(bank)
    raise BadInput(f"There is no column {name!r} to colour by. Choose one of: {', '.join(names[:40])}.")


def _colours(column: columns.Column) -> np.ndarray:
    """RGBA for each item."""
    table: tuple[str, ...]
    if column.levels is not None:
        known, table, index = column.values >= 0, palette.COLOURS, column.values % len(palette.COLOURS)
    else:
        (low, high), table = _span(column), tuple(palette.ramp())
        known = np.isfinite(column.values)
        shares = np.clip((np.where(known, column.values, low) - low) / (high - low or 1), 0, 1)
        index = np.round(shares * (len(table) - 1)).astype(int)
    return np.where(known[:, None], to_rgba_array(table)[index], to_rgba(palette.MISSING))


def _span(column: columns.Column) -> tuple[float, float]:
    return (0, 1) if column.name == QUALITY else column.span


def _shuffled(count: int) -> np.ndarray:
    """So that no class covers the others."""
    return np.random.default_rng(0).permutation(count)


def _size(ax: Axes) -> np.ndarray:
    """Width and height, in points."""
    return np.array(ax.get_position().size) * ax.figure.bbox.size / ax.figure.dpi * 72


def draw_dots(ax: Axes, placed: Placed, legend: bool) -> Axes:
    points, column, order = placed.points, placed.column, _shuffled(len(placed.points))
    levels = column.levels or []
    marks = np.array([palette.SHAPES[palette.style(code)[1]] for code in range(len(levels))] + ["o"])
    markers = marks[column.values] if levels else np.full(len(points), "o")
    width, _ = _size(ax)
    size, colours = float(np.clip(width**2 / 8 / len(points), 0.3, 28)), _colours(column)
    if 0 < len(edges := links.links(placed.bank, placed.items)) <= room.LINKS:
        lines = LineCollection(list(points[edges]), color="0.4", lw=0.4, zorder=0)
        lines.set(alpha=links.opacity(len(edges)), rasterized=len(edges) > VECTOR_DOTS)
        ax.add_collection(lines)
    for marker in np.unique(markers).tolist():
        own = order[markers[order] == marker]
        x, y = points[own].T
        ax.scatter(x, y, size, colours[own], marker=marker, lw=0, rasterized=len(points) > VECTOR_DOTS)
    if len(points) <= NAMED_UP_TO and not placed.bank.image_shape:
        for text, point in zip(placed.bank.ids[placed.items], points, strict=True):
            ax.annotate(
                text[:24], point, (0, 4), textcoords="offset points", ha="center", size=7, parse_math=False
            )
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
    ax.spines[:].set_color("0.8")
    ax.set_title(placed.result.name, parse_math=False)
    ax.set_xlabel(placed.note, size=7, color="0.4")
    if legend and column.levels is None:
        _add_scale(ax, column)
    elif legend:
        listed = levels[: palette.STYLES]
        keys = [Line2D([], [], ls="", marker=marks[c], color=palette.style(c)[0]) for c in range(len(listed))]
        more = f": the first {len(listed)} of {len(levels)}" if listed != levels else ""
        add_legend(ax, keys, [level[:40] for level in listed], column.name + more)
    return ax


def _add_scale(ax: Axes, column: columns.Column) -> None:
    (low, high), values = _span(column), column.values
    scale = ax.scatter([], [], c=[], vmin=low, vmax=high, cmap="viridis")
    beyond = ("neither", "min", "max", "both")[int((values < low).any()) + 2 * int((values > high).any())]
    bar = ax.figure.colorbar(scale, ax=ax, extend=beyond)
    bar.set_label("The item's own R_NX area" if column.name == QUALITY else column.name, parse_math=False)


def add_legend(ax: Axes, keys: Sequence[Artist], names: list[str], title: str = "") -> None:
    """Beside the axes. The names are set afterwards, as matplotlib gives _ and $ a meaning."""
    if not keys:
        return
    style = {"frameon": False, "fontsize": 8, "title_fontsize": 8, "labelspacing": 0.25, "columnspacing": 0.6}
    legend = ax.legend(
        keys,
        ["-"] * len(keys),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=-(-len(keys) // max(10, min(50, int(_size(ax)[1] / 9)))),
        **style,
    )
    legend.get_title().set_parse_math(False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def draw_thumbnails(ax: Axes, placed: Placed, across: int) -> Axes:
    """One image in the map's own units, over the dots. A frame gives each thumbnail its item's colour."""
    height, width, _ = sprites.thumbnails(placed.bank, placed.items[:1]).shape[1:]
    frame = max(1, max(height, width) // 14)
    tile = np.array([width, height]) + 2 * frame
    low = placed.points.min(axis=0)
    unit = (np.ptp(placed.points, axis=0).max() or 1) / (across * tile.max())  # of the map, to a pixel
    corners = np.round((placed.points - low) / unit).astype(int)
    shown = np.sort(_uncrowded(corners / (tile + frame)))
    size = corners.max(axis=0) + tile
    sheet, frames = np.zeros((size[1], size[0], 4), np.uint8), 255 * _colours(placed.column)
    for item, image in zip(shown, sprites.thumbnails(placed.bank, placed.items[shown]), strict=True):
        (left, bottom), (right, top) = corners[item], corners[item] + tile
        sheet[bottom:top, left:right] = frames[item]
        sheet[bottom + frame : top - frame, left + frame : right - frame, :3] = image[::-1]
    (left, bottom), (right, top) = low - tile / 2 * unit, low + (size - tile / 2) * unit
    ax.imshow(sheet, origin="lower", extent=(left, right, bottom, top), zorder=2, interpolation="none")
    ax.set_adjustable("box")
    ax.spines[:].set_visible(False)
    return ax


def _uncrowded(points: np.ndarray) -> list[int]:
    """Items that are at least 1 apart along one of the axes."""
    tree, covered, shown = KDTree(points), np.zeros(len(points), bool), []
    for item in _shuffled(len(points)).tolist():
        if not covered[item]:
            shown.append(item)
            covered[tree.query_ball_point(points[item], 1, p=np.inf)] = True
    return shown
