"""The files of one map: dots, shades and sheets of pictures by seat, and places and neighbours by item.

One task lays the map out, and holds a few numbers an item. Pictures and shades then go from the order of
the items to that of the seats by one shuffle, so that the bank is read once.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from nearfar.errors import StoreError
from nearfar.report.atlas import pyramid
from nearfar.report.atlas.catalogue import SHARD, STRETCH, scales_of
from nearfar.report.atlas.nearest import map_search
from nearfar.report.atlas.packs import Receipt, blocks, pieces, records, write_pack
from nearfar.report.atlas.pyramid import EMPTY
from nearfar.report.drawing.picture import normalised, picture, turn
from nearfar.report.drawing.sprites import as_image, mosaic, thumbnails
from nearfar.report.html.columns import Colouring, ItemTable, shaded
from nearfar.report.html.neighbours import ROUNDING, neighbours_of
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import Result, SourceRecord
from nearfar.storage.core.runs import embedding_of
from nearfar.storage.core.segments import Map
from nearfar.storage.core.store import Store

DENSITY_SIDE = 512  # cells
WORST = 15
KEPT = "Nearest neighbours kept"


@dataclass(frozen=True)
class TileInputs:
    """All that one map's tiles are made from."""

    store: Store
    source: SourceRecord
    result: Result
    onto: Result  # the map that it is turned to match
    table: ItemTable
    catalogue: Artifact
    colourings: Sequence[Colouring]  # the map's own; the first is each item's quality

    @property
    def block(self) -> int:
        return self.catalogue.attrs["block"]

    @property
    def sheet(self) -> int:
        return (self.catalogue.attrs["sprites"] or {"across": 16})["across"] ** 2

    @property
    def item_blocks(self) -> list[range]:
        return blocks(self.source.items, self.block)

    @property
    def seat_blocks(self) -> list[range]:
        return blocks(pyramid.levels_of(self.source.items)[-1].seats.stop, self.block)


def build_tiles(draft: Draft, tiling: TileInputs, map_blocks: Map) -> dict[str, Any]:
    ((receipt, attrs),) = map_blocks(_lay_out, [tiling], draft)
    draft.add(receipt)
    if tiling.table.pictured or tiling.table.colourings:
        list(map_blocks(_deal, tiling.item_blocks, draft, tiling))
        for receipt in map_blocks(_collect, tiling.seat_blocks, draft, tiling):
            draft.add(receipt)
    return attrs


def _lay_out(tiling: TileInputs, draft: Draft) -> tuple[Receipt, dict[str, Any]]:
    table, rows = tiling.table, np.arange(tiling.source.items)
    coordinates, onto = (
        normalised(embedding_of(tiling.store, one).read("coordinates"))
        for one in (tiling.result, tiling.onto)
    )
    groups = None
    if table.labelled:
        labels, spans = scales_of(tiling.catalogue)[0], tiling.item_blocks
        groups = np.concatenate(
            [labels.shades(table.colourings[0].read(rows[s.start : s.stop])) for s in spans]
        )
    drawing = picture(coordinates, groups)
    onto = drawing.points if tiling.onto == tiling.result else picture(onto, groups).points
    points = (drawing.points @ turn(tiling.result, drawing.points, onto)).astype(np.float32)
    seated = pyramid.seating(points, tiling.sheet)
    quality = tiling.colourings[0].read(rows)

    receipt, kept = _write_places(draft, tiling, coordinates, points, seated, quality)
    own = list(tiling.colourings)
    # The first is shown where there are no labels, so it must be one that every item has.
    own.insert(
        0 if np.isnan(quality).any() else len(own), Colouring(KEPT, kept, span=(0, 1), ends=("none", "all"))
    )
    scales, shades = zip(*(shaded(colouring, rows) for colouring in own), strict=True)
    receipt |= _write_dots(draft, tiling, points, seated, shades)
    _save_seats(draft, tiling, seated)

    levels, bounds = (
        pyramid.levels_of(len(rows)),
        [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()],
    )
    index = {
        f"boxes-{at}": records(*pyramid.boxes(points[seated[level.start : level.seats.stop]]).T)
        for at, level in enumerate(levels)
    }
    receipt |= write_pack(draft, "index", {**index, "density": _density(points)})
    worst = np.argsort(quality, kind="stable")[: min(WORST, np.isfinite(quality).sum())]
    return receipt, {
        "dims": coordinates.shape[1],
        "note": drawing.note,
        "bounds": bounds,
        "levels": [[level.start, level.items] for level in levels],
        "columns": [scale.legend() for scale in scales],
        "worst": list(zip(worst.tolist(), quality[worst].tolist(), strict=True)),
    }


def _write_places(
    draft: Draft,
    tiling: TileInputs,
    coordinates: np.ndarray,
    points: np.ndarray,
    seated: np.ndarray,
    quality: np.ndarray,
) -> tuple[Receipt, np.ndarray]:
    """Each item's place and neighbours. Also gives the share of its neighbours that the map keeps."""
    items, assessment = len(points), tiling.store.get(str(tiling.result.assessment))
    search = map_search(coordinates) if assessment.array("queries").shape[0] < items else None
    seats, kept = np.empty(items, np.int32), np.empty(items, np.float32)
    receipt: Receipt = {}
    seats[seated[:items]] = np.arange(items)
    for span in tiling.item_blocks:
        rows = np.arange(span.start, span.stop)
        near = neighbours_of(tiling.store, tiling.source, assessment, rows, search(rows) if search else None)
        with np.errstate(invalid="ignore"):  # a lone node has no true neighbour
            kept[rows] = near.kept.sum(axis=1) / (near.real != rows[:, None]).sum(axis=1)
        real_gaps, last = (
            np.square(coordinates[others] - coordinates[rows, None]).sum(axis=2)
            for others in (near.real, near.given[:, -1:])
        )
        # In the map, too, a tie is no fault: `close` marks the true neighbours as near as its last.
        bits = 1 << np.arange(near.real.shape[1])
        tied, close = near.tied @ bits, (real_gaps <= last * (1 + ROUNDING)) @ bits
        places = [*points[rows].T, seats[rows]]
        lists = [quality[rows], tied, close, near.unsure, near.real, near.given]
        files = {
            f"{kind}-{shard}": records(*(field[own] for field in fields))
            for shard, own in pieces(span, SHARD)
            for kind, fields in (("places", places), ("near", lists))
        }
        receipt |= write_pack(draft, f"items-{span.start // tiling.block}", files)
    return receipt, kept


def _write_dots(
    draft: Draft, tiling: TileInputs, points: np.ndarray, seated: np.ndarray, shades: Sequence[np.ndarray]
) -> Receipt:
    receipt: Receipt = {}
    for span in tiling.seat_blocks:
        items, files = seated[span.start : span.stop], {}
        for tile, own in pieces(span, pyramid.TILE):
            present = items[own][items[own] != EMPTY]
            files[f"dots-{tile}"] = records(*points[present].T, present)
        for stretch, own in pieces(span, STRETCH):
            files |= {f"shades-{at}-{stretch}": one[items[own]].tobytes() for at, one in enumerate(shades)}
        receipt |= write_pack(draft, f"dots-{span.start // tiling.block}", files)
    return receipt


def _density(points: np.ndarray) -> bytes:
    """A PNG of all items over their bounds, darker where they are more. Even one item shows."""
    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    across, up = ((points - low) / np.where(extent > 0, extent, 1) * (DENSITY_SIDE - 1)).round().astype(int).T
    counts = np.bincount((DENSITY_SIDE - 1 - up) * DENSITY_SIDE + across, minlength=DENSITY_SIDE**2)
    depth = np.minimum(np.sqrt(counts / np.quantile(counts[counts > 0], 0.99)), 1)
    greys = np.where(counts > 0, 225 - 130 * depth, 255).astype(np.uint8)
    Image.fromarray(greys.reshape(DENSITY_SIDE, -1)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def _save_seats(draft: Draft, tiling: TileInputs, seated: np.ndarray) -> None:
    """For each block of items, the seats that they take, in order, and who takes each."""
    seats = np.flatnonzero(seated != EMPTY)
    owners = seated[seats] // tiling.block
    groups = np.split(seats[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1])
    for span, own in zip(tiling.item_blocks, groups, strict=True):
        draft.parts.save("seats", str(span.start), {"seats": own, "items": seated[own]})


def _deal(span: range, draft: Draft, tiling: TileInputs) -> None:
    """Send a block of items' pictures and shades to the blocks of their seats."""
    table, rows = tiling.table, np.arange(span.start, span.stop)
    shades = [scale.shades(v) for scale, v in zip(scales_of(tiling.catalogue), table.read(rows), strict=True)]
    cargo = {"shades": np.array(shades, np.uint8).reshape(len(shades), len(rows)).T}
    if table.pictured:
        cargo["pictures"] = thumbnails(table.bank, table.space.kept_at(rows))
    taken = _part(draft, "seats", str(span.start))
    for target in tiling.seat_blocks:
        own = slice(*np.searchsorted(taken["seats"], [target.start, target.stop]))
        share = {name: values[taken["items"][own] - span.start] for name, values in cargo.items()}
        draft.parts.save(f"to-{target.start}", str(span.start), {"seats": taken["seats"][own], **share})


def _collect(span: range, draft: Draft, tiling: TileInputs) -> Receipt:
    cargo: dict[str, np.ndarray] = {}
    taken = np.zeros(len(span), bool)
    for sender in tiling.item_blocks:
        part = _part(draft, f"to-{span.start}", str(sender.start))
        seats = part.pop("seats") - span.start
        taken[seats] = True
        for name, values in part.items():
            if name not in cargo:
                cargo[name] = np.zeros((len(span), *values.shape[1:]), np.uint8)
            cargo[name][seats] = values
    files = {
        f"shades-{at}-{stretch}": shades[own].tobytes()
        for at, shades in enumerate(cargo["shades"].T)
        for stretch, own in pieces(span, STRETCH)
    }
    if "pictures" in cargo:
        for sheet, own in pieces(span, tiling.sheet):
            if taken[own].any():
                files[f"sheet-{sheet}"] = _jpeg(
                    cargo["pictures"][own], tiling.catalogue.attrs["sprites"]["across"]
                )
    return write_pack(draft, f"looks-{span.start // tiling.block}", files)


def _part(draft: Draft, step: str, name: str) -> dict[str, np.ndarray]:
    if (found := draft.parts.load(step, name)) is None:
        raise StoreError(f"Part of {draft.ref} was removed while it was being built. Repeat the command.")
    return found


def _jpeg(pictures: np.ndarray, across: int) -> bytes:
    """JPEG, because it is written several times faster than WebP. Tiny pictures are shown enlarged."""
    quality = 75 if max(pictures.shape[1:3]) > 16 else 95
    as_image(mosaic(pictures, across)).save(data := io.BytesIO(), "JPEG", quality=quality)
    return data.getvalue()
