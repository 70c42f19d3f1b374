"""A map in matplotlib: its dots, thumbnails and legend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from nearfar.errors import BadInput
from nearfar.report.drawing import links, palette, sprites
from nearfar.report.drawing.picture import picture, reference, turn
from nearfar.report.html import columns, room
from nearfar.report.html.extras import quality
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
class DrawnMap:
    result: Result
    bank: Bank
    items: np.ndarray  # in the bank
    points: np.ndarray
    note: str
    table: columns.ItemTable
    scale: columns.ColourScale
    shades: np.ndarray


def place(
    store: Store,
    record: RunRecord,
    result: Result,
    colour: str | None,
    axes: tuple[int, int] = (0, 1),
    align: bool = False,
) -> DrawnMap:
    source = record.source_of(result)
    table = columns.ItemTable(Bank.open(store, source.bank), StoredSpace.open(store, source.space))
    coordinates = embedding_of(store, result).read("coordinates")
    if tuple(axes) != (0, 1):
        if len(axes) != 2 or not all(0 <= axis < result.dims for axis in axes):
            raise BadInput(f"Give two axes of {result.name}, from 0 to {result.dims - 1}.")
        coordinates = coordinates[:, list(axes)]
    scale, shades = _shaded(store, result, table, colour)
    drawing = picture(coordinates, shades)
    points = drawing.points
    if align:
        onto = embedding_of(store, reference(finished(record, source))).read("coordinates")
        points = points @ turn(result, points, picture(onto).points)
    return DrawnMap(result, table.bank, table.space.kept, points, drawing.note, table, scale, shades)


def _shaded(
    store: Store, result: Result, table: columns.ItemTable, name: str | None
) -> tuple[columns.ColourScale, np.ndarray]:
    rows, names = np.arange(table.space.items), [colouring.name for colouring in table.colourings]
    name = name or (columns.LABEL if table.labelled else QUALITY)
    if name in names:
        return columns.shaded(columns.Colouring(name, table.read(rows, [names.index(name)])[0]), rows)
    if name == QUALITY:
        own = quality(store.get(str(result.assessment)), len(rows))
        return columns.shaded(replace(own, name="The item's own R_NX area", ends=None), rows)
    offered = ", ".join([*names[:40], QUALITY])
    raise BadInput(f"There is no column {name!r} to colour by. Choose one of: {offered}.")


def _colours(placed: DrawnMap) -> np.ndarray:
    """RGBA for each item."""
    if placed.scale.levels is None:
        colours = palette.ramp(columns.NO_VALUE)
    else:
        colours = [palette.style(shade)[0] for shade in range(columns.NO_VALUE)]
    return to_rgba_array([*colours, palette.MISSING])[placed.shades]


def _shuffled(count: int) -> np.ndarray:
    """So that no class covers the others."""
    return np.random.default_rng(0).permutation(count)


def _size(ax: Axes) -> np.ndarray:
    """Width and height, in points."""
    return np.array(ax.get_position().size) * ax.figure.bbox.size / ax.figure.dpi * 72


def draw_dots(ax: Axes, placed: DrawnMap, legend: bool) -> Axes:
    points, scale, order = placed.points, placed.scale, _shuffled(len(placed.points))
    order = order[np.argsort(placed.shades[order] != columns.NO_VALUE, kind="stable")]  # grey lies below
    levels = scale.levels or []
    marks = np.array([palette.SHAPES[palette.style(shade)[1]] for shade in range(columns.NO_VALUE)] + ["o"])
    markers = np.full(len(points), "o") if scale.levels is None else marks[placed.shades]
    width, _ = _size(ax)
    size, colours = float(np.clip(width**2 / 8 / len(points), 0.3, 28)), _colours(placed)
    if 0 < len(edges := links.links(placed.bank, placed.items)) <= room.LINKS:
        lines = LineCollection(list(points[edges]), color="0.4", lw=0.4, zorder=0)
        lines.set(alpha=links.opacity(len(edges)), rasterized=len(edges) > VECTOR_DOTS)
        ax.add_collection(lines)
    for marker in np.unique(markers).tolist():
        own = order[markers[order] == marker]
        x, y = points[own].T
        ax.scatter(x, y, size, colours[own], marker=marker, lw=0, rasterized=len(points) > VECTOR_DOTS)
    if len(points) <= NAMED_UP_TO and not placed.table.pictured:
        for text, point in zip(shortened(placed.table.ids(np.arange(len(points))), 24), points, strict=True):
            ax.annotate(
                text, point, (0, 4), textcoords="offset points", ha="center", size=7, parse_math=False
            )
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
    ax.spines[:].set_color("0.8")
    ax.set_title(placed.result.name, parse_math=False)
    ax.set_xlabel(placed.note, size=7, color="0.4")
    if legend and scale.levels is None:
        _add_scale(ax, scale)
    elif legend:
        listed = levels[: palette.STYLES]
        keys = [Line2D([], [], ls="", marker=marks[c], color=palette.style(c)[0]) for c in range(len(listed))]
        more = f": the first {len(listed)} of {len(levels)}" if listed != levels else ""
        add_legend(ax, keys, shortened(listed, 40), scale.name + more)
    return ax


def shortened(names: list[str], most: int) -> list[str]:
    """A name that is too long loses first the start and the end that all share, and then its middle."""
    start, end = (len(commonprefix([name[::step] for name in names])) if names[1:] else 0 for step in (1, -1))  # noqa: RUF071
    found = []
    for name in names:
        if len(name) > most and start:
            name = "…" + name[min(start, len(name) - most + 1) :]
        if len(name) > most and end:
            name = name[: max(len(name) - end, most - 1)] + "…"
        found.append(name if len(name) <= most else f"{name[: most // 2]}…{name[most // 2 + 1 - most :]}")
    return found


def _add_scale(ax: Axes, scale: columns.ColourScale) -> None:
    (low, high), (below, above) = scale.span, scale.beyond
    ramp = ax.scatter([], [], c=[], vmin=low, vmax=high, cmap="viridis")
    bar = ax.figure.colorbar(ramp, ax=ax, extend=("neither", "min", "max", "both")[below + 2 * above])
    bar.set_label(scale.name, parse_math=False)
    if scale.dated:
        bar.set_ticks(scale.span, labels=scale.ends)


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


def draw_thumbnails(ax: Axes, placed: DrawnMap, across: int) -> Axes:
    """One image in the map's own units, over the dots. A frame gives each thumbnail its item's colour."""
    height, width, _ = sprites.thumbnails(placed.bank, placed.items[:1]).shape[1:]
    frame = max(1, max(height, width) // 14)
    tile = np.array([width, height]) + 2 * frame
    low = placed.points.min(axis=0)
    unit = (np.ptp(placed.points, axis=0).max() or 1) / (across * tile.max())  # of the map, to a pixel
    corners = np.round((placed.points - low) / unit).astype(int)
    shown = np.sort(_uncrowded(corners / (tile + frame)))
    size = corners.max(axis=0) + tile
    sheet, frames = np.zeros((size[1], size[0], 4), np.uint8), 255 * _colours(placed)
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
