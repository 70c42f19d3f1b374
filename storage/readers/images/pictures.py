"""One image file: what its header says, and its pixels in a bank's frame."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nearfar.errors import BadInput
from nearfar.storage.core.bank import THUMBNAIL_SIDE
from nearfar.storage.readers.items import library

VERSION = 1  # of the decoding
HEIF = (".heic", ".heif", ".hif")
TIFF = (".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm")
SUFFIXES += (".avif", *TIFF, *HEIF)  # type: ignore[assignment]
# Whatever a file is called, no other decoder sees it.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "HEIF")
MOST_PIXELS = 400_000_000
DTYPES = {8: np.uint8, 16: np.uint16, 32: np.float32}
WHITE = {8: 255, 16: 65535, 32: 1}


class Header(NamedTuple):
    """Of the upright picture. 32 bits stands for any numbers without a fixed range."""

    width: int
    height: int
    channels: int
    bits: int
    transparent: bool
    photo: bool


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


class TooLarge(BadInput):
    """A picture past the limit, which is refused and never skipped."""


def opened(stream: IO[bytes], heif: bool) -> Image.Image:
    try:
        return Image.open(stream, formats=_formats(heif))
    except Image.DecompressionBombError:
        raise TooLarge(f"has over {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise ValueError("not a known image format") from None


@cache
def _formats(heif: bool) -> tuple[str, ...]:
    if heif:
        library("pillow_heif", "pillow-heif", "HEIC images").register_heif_opener()
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and of sizes that are checked here
    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def headers(image: Image.Image) -> list[Header]:
    """One for each page of a TIFF. Of an animation, only the first picture counts."""
    found = []
    for page in range(getattr(image, "n_frames", 1) if image.format == "TIFF" else 1):
        image.seek(page)
        found.append(_header(image))
    return found


def _header(image: Image.Image) -> Header:
    width, height = image.size
    if width * height > MOST_PIXELS:
        raise TooLarge(f"has {width * height:,} pixels")
    # Pillow gives a TIFF's size upright, and would decode a whole PNG to look for EXIF.
    if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    grey = Image.getmodebase(image.mode) == "L" or _raw_mode(image).startswith("LA;16")
    photo = image.format in ("JPEG", "MPO", "HEIF", "AVIF", "WEBP")
    return Header(width, height, 1 if grey else 3, _bits(image), image.has_transparency_data, photo)


def _raw_mode(image: Image.Image) -> str:
    details = image.tile[0].args if getattr(image, "tile", None) else ""  # type: ignore[attr-defined]
    return str(details[0] if isinstance(details, tuple) else details)


def _bits(image: Image.Image) -> int:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return 16
    if image.mode in ("I", "F"):
        return 32
    deep = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA")
    if deep and image.format == "TIFF":
        return 16 if 16 in image.tag_v2[ExifTags.Base.BitsPerSample] else 8  # type: ignore[attr-defined]
    return 16 if deep and ";16" in _raw_mode(image) else 8


def decode(image: Image.Image, stream: IO[bytes], frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
    """The open page as (height, width, channels), and its thumbnail if the frame keeps one."""
    header = _header(image)
    if header.bits == 8:
        # A JPEG decodes several times faster at a fraction of its size. Twice the frame keeps the detail.
        side = 2 * max(frame.width, frame.height, THUMBNAIL_SIDE)
        image.draft(None, (side, side))
        ImageOps.exif_transpose(image, in_place=True)
        bands = [_opaque(image).convert("L" if frame.channels == 1 else "RGB")]
    else:
        bands = [Image.fromarray(band) for band in _deep_bands(image, stream, header, frame.channels)]
    pixels = _stacked([_framed(band, frame, header) for band in bands], header.bits, frame.bits, frame)
    if not frame.thumbnail:
        return pixels, None
    small = [ImageOps.fit(band, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)) for band in bands]
    return pixels, _stacked(small, header.bits, 8, frame, own_range=header.bits == 32)


def resized(pictures: np.ndarray, width: int, height: int) -> np.ndarray:
    """From (items, height, width, channels) of any type, to the same type."""
    out = np.empty((len(pictures), height, width, pictures.shape[3]), np.float32)
    for at, channel in np.ndindex(len(pictures), pictures.shape[3]):
        band = Image.fromarray(pictures[at, ..., channel].astype(np.float32))
        out[at, ..., channel] = np.asarray(band.resize((width, height), Image.Resampling.BICUBIC))
    return _as_type(out, pictures.dtype)


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _deep_bands(image: Image.Image, stream: IO[bytes], header: Header, channels: int) -> list[np.ndarray]:
    """float32, upright and on white. Pillow itself keeps only 8 bits of a picture with several bands."""
    if len(image.getbands()) == 1:
        grey = np.asarray(ImageOps.exif_transpose(image), np.float32)
        return [np.where(grey == image.info.get("transparency"), np.float32(WHITE[16]), grey)]
    import imagecodecs

    exif = image.getexif().tobytes() if image.format == "TIFF" or "exif" in image.info else b""
    stream.seek(0)
    if image.format == "PNG":
        values = imagecodecs.png_decode(stream.read())
    else:
        values = imagecodecs.tiff_decode(stream.read(), index=image.tell())
        planar = image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2  # type: ignore[attr-defined]
        values = np.moveaxis(values, 0, 2) if planar else values
    colours = values[..., : header.channels].astype(np.float32)
    if header.transparent:
        colours += (WHITE[16] - colours) * (1 - values[..., -1:].astype(np.float32) / WHITE[16])
    if channels < header.channels:
        colours = colours @ np.array([[0.299], [0.587], [0.114]], np.float32)
    bands = [Image.fromarray(np.ascontiguousarray(band)) for band in np.moveaxis(colours, 2, 0)]
    for band in bands:
        band.info["exif"] = exif
    return [np.asarray(ImageOps.exif_transpose(band)) for band in bands]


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
    bands: list[Image.Image], bits: int, to: int, frame: Frame, own_range: bool = False
) -> np.ndarray:
    values = np.dstack([np.asarray(band) for band in bands])
    if own_range:
        values = np.nan_to_num(values, posinf=0, neginf=0)
        values = (values - values.min()) / (np.ptp(values) or 1)
    if bits != to:
        values = values.astype(np.float32) * (WHITE[to] / WHITE[bits])
    return np.broadcast_to(_as_type(values, np.dtype(DTYPES[to])), (*values.shape[:2], frame.channels))


def _as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype.kind == "f" and dtype.kind != "f":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)
