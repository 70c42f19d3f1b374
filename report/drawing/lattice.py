"""A self-organising map's nodes, laid out flat."""

import numpy as np
from PIL import Image

from nearfar.report.drawing.sprites import as_image
from nearfar.storage.core.artifact import Artifact

CODEBOOK_SIDE = 1400  # pixels, at most
NODE_SIDE = 64
BARS = NODE_SIDE - 8  # features that a node can show


def is_lattice(embedding: Artifact) -> bool:
    return all(f"model/{name}" in embedding for name in ("positions", "umatrix", "hits", "codebook"))


def cells(embedding: Artifact) -> tuple[np.ndarray, np.ndarray]:
    """Each node's row, and its column in half nodes, so that hexagonal rows can be offset.

    The layers of a grid of more than two dimensions stand side by side.
    """
    positions = embedding.read("model/positions")
    positions = np.pad(positions, [(0, 0), (0, max(0, 3 - positions.shape[1]))])
    rows = np.unique(positions[:, 1], return_inverse=True)[1]
    layers = np.unique(positions[:, 2:], axis=0, return_inverse=True)[1].ravel()
    columns = np.round(2 * positions[:, 0]).astype(int)
    return rows, columns + layers * (columns.max() + 3)


def node_values(embedding: Artifact, name: str) -> np.ndarray:
    """`umatrix` or `hits` as a matrix, bottom row first. A node is two cells wide; NaN is no node."""
    rows, columns = cells(embedding)
    matrix = np.full((rows.max() + 1, columns.max() + 2), np.nan)
    matrix[rows, columns] = matrix[rows, columns + 1] = embedding.read(f"model/{name}")
    return matrix


def codebook_legend(embedding: Artifact, image_shape: tuple[int, ...] | None) -> str:
    features = embedding.array("model/codebook").shape[1]
    if image_shape:
        return "What each node stands for, as an image."
    if features <= BARS:
        return "What each node stands for: a bar for each feature."
    return f"What each node stands for: bars for the {BARS} of its {features:,} features that vary most."


def codebook_image(embedding: Artifact, image_shape: tuple[int, ...] | None) -> Image.Image:
    """Each node as an image, or as bars."""
    codebook = embedding.array("model/codebook")
    tiles = _images(codebook[:], image_shape) if image_shape else _bars(codebook[:])
    rows, columns = cells(embedding)
    height, width = tiles.shape[1:3]
    scale = min(
        NODE_SIDE / max(height, width),
        CODEBOOK_SIDE / max(height * (rows.max() + 1), width * (columns.max() / 2 + 1)),
    )
    down, half = max(4, round(height * scale)), max(2, round(width * scale / 2))
    sheet = Image.new("RGB", (int(half * (columns.max() + 2)), int(down * (rows.max() + 1))), "white")
    for tile, row, column in zip(tiles, (rows.max() - rows).tolist(), columns.tolist(), strict=True):
        sheet.paste(as_image(tile).resize((2 * half - 2, down - 2)), (column * half + 1, row * down + 1))
    return sheet


def _images(codebook: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    levels = (codebook - codebook.min()) / (np.ptp(codebook) or 1)
    images = (255 * levels).round().astype(np.uint8).reshape(len(codebook), *shape[:2], -1)
    return images[..., : 3 if images.shape[-1] >= 3 else 1]


def _bars(codebook: np.ndarray) -> np.ndarray:
    """Each feature runs from its least value among the nodes to its greatest."""
    codebook = codebook[:, np.sort(np.argsort(-codebook.std(axis=0), kind="stable")[:BARS])]
    features, spread = codebook.shape[1], np.ptp(codebook, axis=0)
    heights = 2 + (BARS - 2) * (codebook - codebook.min(axis=0)) / np.where(spread > 0, spread, 1)
    width = BARS // features
    across = np.repeat(heights, width, axis=1)
    if width > 3:
        across[:, ::width] = 0
    filled = np.arange(BARS)[::-1, None] < across[:, None, :]
    filled = np.pad(filled, [(0, 0), (4, 4), (4, 4)])
    return np.where(filled[..., None], [0, 114, 178], [236, 239, 244]).astype(np.uint8)
