"""Rows into new segments: encoded images, or any rows that are computed as they are read."""

from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.encoders.encoder import BATCH, Encoder
from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.errors import BadInput
from nearfar.storage.core.bank import Bank, eight_bit
from nearfar.storage.core.segments import Index, obtain_segment, segment_items
from nearfar.storage.core.store import Store


def encoded(bank: Bank, encoder: Encoder, store: Store, executor: Executor) -> Index:
    """Segment by segment, so that a bank which grew has only its new segments encoded."""
    if bank.image_shape is None:
        raise BadInput(f"The encoder {encoder.name} takes images, and the source holds {bank.kind}.")
    index = bank.index
    refs = executor.map(encode_images, index.segments, bank, encoder, store)
    return Index(tuple(refs), index.segment, index.offset)


def encode_images(ref: str, bank: Bank, encoder: Encoder, store: Store) -> str:
    shape = bank.image_shape or ()

    def vectors() -> dict[str, np.ndarray]:
        pictures = Store(bank.artifact.files).get(ref).read("rows").reshape(-1, *shape)
        batches = (pictures[batch] for batch in row_blocks(len(pictures), BATCH))
        prepared = batches if encoder.any_depth else (eight_bit(batch, bank.levels) for batch in batches)
        return {"rows": np.concatenate([encoder(batch) for batch in prepared])}

    return obtain_segment(store, ["encoded", ref, shape, bank.levels, encoder.identity], vectors).ref


def written(rows: Rows, key: str, store: Store, executor: Executor) -> Index:
    """`key` decides the rows."""
    first = rows[: min(rows.shape[0], 16)]
    width = 2 * first.nnz / first.shape[0] if sparse.issparse(first) else rows.shape[1]
    blocks = row_blocks(rows.shape[0], segment_items(8 * width))
    refs = list(executor.map(write_rows, blocks, rows, key, store))
    return Index.whole(refs, [block.stop - block.start for block in blocks])


def write_rows(block: slice, rows: Any, key: str, store: Store) -> str:
    return obtain_segment(store, [key, block.start, block.stop], lambda: {"rows": rows[block]}).ref
