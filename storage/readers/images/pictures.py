"""One image file, and its pixels in a bank's frame."""

from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from nearfar.storage.core.bank import THUMBNAIL_SIDE
from nearfar.storage.readers.images.flat import Flat
from nearfar.storage.readers.images.headers import WHITE, Header
from nearfar.storage.readers.images.tiffs import MAGIC, Tiff

VERSION = 2  # of the decoding
HEIF = (".heic", ".heif", ".hif")
TIFF = (".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm")
SUFFIXES += (".avif", *TIFF, *HEIF)  # type: ignore[assignment]
DTYPES = {8: np.uint8, 16: np.uint16, 32: np.float32}
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
# What turns a picture of each EXIF orientation upright.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Picture = Flat | Tiff


@dataclass(frozen=True)
class Frame:
    """What all the pictures of a bank are brought to."""

    width: int
    height: int
    channels: int
    bits: int
    # 0: stretch. Otherwise keep the shape, and cut a square that a model will cut to this side.
    crop: int = 0
    resample: int = Image.Resampling.BICUBIC.value
    thumbnail: bool = False  # whether one is kept beside rows that would distort it

    @property
    def thumbnail_channels(self) -> int:
        return 1 if self.channels == 1 else 3


def opened(stream: IO[bytes]) -> Picture:
    """The format is told by the first bytes."""
    stream.seek(0)
    is_tiff = stream.read(4) in MAGIC
    stream.seek(0)
    return Tiff(stream) if is_tiff else Flat(stream)


def decode(picture: Picture, page: int, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
    """The page as (height, width, channels), and its thumbnail if the frame keeps one."""
    header = picture.header(page)
    # A JPEG decodes several times faster at a fraction of its size. Twice the frame keeps the detail.
    found, orientation = picture.pixels(page, 2 * max(frame.width, frame.height, THUMBNAIL_SIDE))
    bands = _bands(found, header, frame)
    if orientation in TURNS:
        bands = [band.transpose(TURNS[orientation]) for band in bands]
    pixels = _stacked(
        [_framed(band, frame, header) for band in bands], header.bits, frame.bits, frame.channels
    )
    if not frame.thumbnail:
        return pixels, None
    small = [ImageOps.fit(band, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)) for band in bands[:3]]
    return pixels, _stacked(small, header.bits, 8, frame.thumbnail_channels, own_range=header.bits == 32)


def resized(pictures: np.ndarray, width: int, height: int) -> np.ndarray:
    """From (items, height, width, channels) of any type, to the same type."""
    out = np.empty((len(pictures), height, width, pictures.shape[3]), np.float32)
    for at, channel in np.ndindex(len(pictures), pictures.shape[3]):
        band = Image.fromarray(pictures[at, ..., channel].astype(np.float32))
        out[at, ..., channel] = np.asarray(band.resize((width, height), Image.Resampling.BICUBIC))
    return _as_type(out, pictures.dtype)


def _bands(found: np.ndarray | Image.Image, header: Header, frame: Frame) -> list[Image.Image]:
    """One 8-bit image, or else a float32 image for each channel, as Pillow can resize them."""
    if isinstance(found, np.ndarray) and found.dtype == np.uint8 and header.channels in (1, 3):
        found = Image.fromarray(found if header.channels == 3 else found[..., 0])
    if isinstance(found, Image.Image):
        mode = "L" if 1 in (frame.channels, header.channels) else "RGB"
        return [found if found.mode == mode else found.convert(mode)]
    if frame.channels == 1 and header.channels == 3:
        found = found @ LUMA
    with np.errstate(over="ignore"):  # an infinity is refused by name when a space is made
        return [Image.fromarray(np.ascontiguousarray(band, np.float32)) for band in np.moveaxis(found, 2, 0)]


def _framed(image: Image.Image, frame: Frame, original: Header) -> Image.Image:
    resample = Image.Resampling(frame.resample)
    if not frame.crop:
        return image.resize((frame.width, frame.height), resample, reducing_gap=3)
    side, shorter = frame.width, min(original.width, original.height)
    box = []
    for length, decoded in zip(original[:2], image.size, strict=True):
        # The model's own centre crop then lands on the pixels that it would take from the original.
        scaled = int(side * length / shorter)
        start = min(max(round((scaled - frame.crop) / 2) - round((side - frame.crop) / 2), 0), scaled - side)
        box.append((start * decoded / scaled, min((start + side) * decoded / scaled, decoded)))
    return image.resize((side, side), resample, (box[0][0], box[1][0], box[0][1], box[1][1]))


def _stacked(
    bands: list[Image.Image], bits: int, to: int, channels: int, own_range: bool = False
) -> np.ndarray:
    """Grey fills every channel. The channels that any other picture lacks are 0."""
    values = np.dstack([np.asarray(band) for band in bands])
    if own_range:
        values = np.nan_to_num(values, posinf=0, neginf=0)
        values = (values - values.min()) / (np.ptp(values) or 1)
    if bits != to:
        values = values.astype(np.float32) * (WHITE[to] / WHITE[bits])
    if 1 < values.shape[2] < channels:
        values = np.pad(values, ((0, 0), (0, 0), (0, channels - values.shape[2])))
    values = _as_type(values[..., :channels], np.dtype(DTYPES[to]))
    return np.broadcast_to(values, (*values.shape[:2], channels))


def _as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype.kind == "f" and dtype.kind != "f":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)
