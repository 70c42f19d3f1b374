"""The files that all maps of a source share: ids, names and columns by item, and the index of ids."""

import zlib
from dataclasses import asdict
from typing import Any

import numpy as np

from nearfar.report.atlas.packs import Receipt, blocks, pieces, records, write_pack, zipped
from nearfar.report.drawing.sprites import thumbnails
from nearfar.report.html.columns import ColourScale, ColumnSurvey, ItemTable, scale_of, worth_naming
from nearfar.report.html.packing import exact
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.segments import Map

SHARD = 1024  # items of a file
COLUMNS = 16  # of a file
STRETCH = 16_384  # seats of a file of shades; a block is a multiple of it
BLOCK_BYTES = 64 * 2**20
BUCKET = 4096  # ids in a file of the index, on average
SHEET_BYTES = 2**18  # of a sheet's pixels, at most, so that one picture is cheap to fetch


def build_catalogue(draft: Draft, table: ItemTable, map_blocks: Map) -> dict[str, Any]:
    items, first = table.space.items, np.arange(min(table.space.items, SHARD))
    shape = thumbnails(table.bank, first[:1]).shape[1:] if table.pictured else (0, 0, 0)
    row_bytes = max(256, int(np.prod(shape)) + 16 * len(table.colourings))
    block = STRETCH * max(1, BLOCK_BYTES // (STRETCH * row_bytes))
    hashes: list[np.ndarray] = []
    surveys: list[ColumnSurvey] = []
    for receipt, own_hashes, own in map_blocks(_catalogue_block, blocks(items, block), draft, table, block):
        draft.add(receipt)
        hashes.append(own_hashes)
        surveys = [one + other for one, other in zip(surveys, own, strict=True)] if surveys else own
    buckets = -(-items // BUCKET)
    draft.add(*map_blocks(_index, [np.concatenate(hashes)], draft, buckets))
    across = 16 if 16**2 * np.prod(shape) <= SHEET_BYTES else 8
    return {
        "items": items,
        "block": block,
        "buckets": buckets,
        "labelled": table.labelled,
        "named": worth_naming(table.ids(first), table.excerpts(first)),
        "sprites": {"height": shape[0], "width": shape[1], "across": across} if table.pictured else None,
        "scales": [asdict(scale_of(*both)) for both in zip(table.colourings, surveys, strict=True)],
    }


def scales_of(catalogue: Artifact) -> list[ColourScale]:
    return [ColourScale(**fields) for fields in catalogue.attrs["scales"]]


def _catalogue_block(
    span: range, draft: Draft, table: ItemTable, block: int
) -> tuple[Receipt, np.ndarray, list[ColumnSurvey]]:
    rows = np.arange(span.start, span.stop)
    ids, columns = table.ids(rows), table.read(rows)
    tags = {"ids": ids, "names": table.excerpts(rows), "labels": table.labels(rows)}
    files = {}
    for shard, own in pieces(span, SHARD):
        files[f"tags-{shard}"] = zipped({kind: texts and texts[own] for kind, texts in tags.items()})
        for group, some in pieces(range(len(columns)), COLUMNS):
            files[f"values-{shard}-{group}"] = zipped([exact(values[own]) for values in columns[some]])
    hashes = np.array([zlib.crc32(name.encode()) for name in ids], np.uint32)
    surveys = [ColumnSurvey.of(values, table.space.items) for values in columns]
    return write_pack(draft, f"items-{span.start // block}", files), hashes, surveys


def _index(hashes: np.ndarray, draft: Draft, buckets: int) -> Receipt:
    """The hash and the item of each id, in the bucket that the hash names."""
    order = np.argsort(hashes % buckets, kind="stable")
    groups = np.split(order, np.searchsorted(hashes[order] % buckets, np.arange(1, buckets)))
    files = {f"ids-{bucket}": records(hashes[items], items) for bucket, items in enumerate(groups)}
    return write_pack(draft, "index", files)
