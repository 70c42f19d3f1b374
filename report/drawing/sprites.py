"""Many small pictures, laid out as one image."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from nearfar.storage.core.bank import Bank
from nearfar.storage.core.segments import Map, in_line

ACROSS = 40  # tiles, on each side of a sheet


def mosaic(tiles: np.ndarray, across: int) -> np.ndarray:
    """Tiles (count, height, width, channels) in rows of `across`, the last row padded with black."""
    count, height, width, channels = tiles.shape
    rows = -(-count // across)
    padded = np.zeros((rows * across, height, width, channels), np.uint8)
    padded[:count] = tiles
    grid = padded.reshape(rows, across, height, width, channels).swapaxes(1, 2)
    return grid.reshape(rows * height, across * width, channels)


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def data_url(image: Image.Image, quality: int) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=quality, method=1)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def thumbnails(bank: Bank, items: np.ndarray) -> np.ndarray:
    found = bank.thumbnails(items)
    assert found is not None, "the bank has no pictures"
    return found


def sheets(bank: Bank, items: np.ndarray, pixels: int, on_workers: Map) -> dict[str, Any]:
    """The items' thumbnails in order, shrunk to so many pixels in all."""
    height, width, channels = thumbnails(bank, items[:1]).shape[1:]
    scale = min(1, (pixels / (len(items) * height * width * (2 if channels > 1 else 1))) ** 0.5)
    width, height = max(2, int(width * scale)), max(2, int(height * scale))
    blocks = [items[first : first + ACROSS**2] for first in range(0, len(items), ACROSS**2)]
    # A sample touches every chunk of its bank, so the workers share the reading.
    each = on_workers if len(items) < bank.items and len(blocks) > 1 else in_line
    urls = list(each(_sheet, blocks, bank, width, height, 85 if len(items) < 5000 else 55))
    return {"width": width, "height": height, "across": ACROSS, "sheets": urls}


def _sheet(items: np.ndarray, bank: Bank, width: int, height: int, quality: int) -> str:
    image = as_image(mosaic(thumbnails(bank, items), ACROSS))
    size = ACROSS * width, -(-len(items) // ACROSS) * height
    return data_url(image.resize(size, Image.Resampling.BOX), quality)
