"""Files of one picture, by Pillow. Of an animation, only the first picture counts."""

import struct
from functools import cache
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from nearfar.storage.readers.images.headers import WHITE, Header, TooLarge, upright_size
from nearfar.storage.readers.libraries import library

# Whatever a file is called, no other decoder sees it.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "AVIF")
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
PNG_ORIENTATIONS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")


class Flat:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._image = stream, _identified(stream)
        image = self._image
        upright_size(*image.size, 1)  # refuses before anything is decoded
        raw_mode = _raw_mode(image)
        grey = Image.getmodebase(image.mode) == "L" or raw_mode.startswith("LA;16") or _grey_palette(image)
        bits, photo = _bits(image, raw_mode), image.format in ("JPEG", "MPO", "HEIF", "AVIF", "WEBP")
        self._orientation = _orientation(image, stream)
        size = upright_size(*image.size, self._orientation)
        self._header = Header(*size, 1 if grey else 3, bits, image.has_transparency_data, photo)

    def __len__(self) -> int:
        return 1

    def header(self, number: int) -> Header:
        return self._header

    def pixels(self, number: int, side: int) -> tuple[np.ndarray | Image.Image, int]:
        """On white, and the orientation that is still to be applied. It may be reduced, as far as `side`."""
        image, header = self._image, self._header
        if header.bits == 8:
            image.draft(None, (side, side))
            if header.transparent:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return image, self._orientation
        if len(image.getbands()) == 1:
            grey = np.asarray(image, np.float32)[..., None]
            clear = grey == image.info.get("transparency")
            return np.where(clear, np.float32(WHITE[16]), grey), self._orientation
        import imagecodecs  # Pillow keeps only 8 bits of a PNG with several bands

        self._stream.seek(0)
        values = imagecodecs.png_decode(self._stream.read())
        colours = values[..., : header.channels].astype(np.float32)
        if header.transparent:
            colours += (WHITE[16] - colours) * (1 - values[..., -1:].astype(np.float32) / WHITE[16])
        return colours, self._orientation


def _identified(stream: IO[bytes]) -> Image.Image:
    """By each format's own class. `Image.open` applies a limit that only a process-wide setting lifts."""
    stream.seek(0)
    start = stream.read(16)
    for factory, accepts in _plugins():
        if accepts(start) is True and (image := _opened(factory, stream)):
            return image
    is_heif = start[4:8] == b"ftyp" and start[8:12] in HEIF_BRANDS
    if is_heif and (image := _opened(library("pillow_heif", "HEIC images").HeifImageFile, stream)):
        return image
    raise ValueError("not a known image format")


@cache
def _plugins() -> list[Any]:
    Image.init()
    return [Image.OPEN[name] for name in FORMATS if name in Image.OPEN]


def _opened(factory: Any, stream: IO[bytes]) -> Image.Image | None:
    stream.seek(0)
    try:
        return factory(stream)
    except Image.DecompressionBombError:  # some formats apply the host's limit themselves
        raise TooLarge("has more pixels than PIL.Image.MAX_IMAGE_PIXELS allows in its format") from None
    except (SyntaxError, IndexError, TypeError, struct.error):  # how a plugin says that it is not its format
        return None


def _orientation(image: Image.Image, stream: IO[bytes]) -> int:
    """EXIF's number, from EXIF or XMP. Metadata that cannot be parsed does not spoil the picture."""
    if image.format == "PNG":
        stream.seek(0)
        if not any(map(stream.read().__contains__, PNG_ORIENTATIONS)):
            return 1
        image.load()  # it may stand after the pixels
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1


def _grey_palette(image: Image.Image) -> bool:
    mode, data = image.palette.getdata() if image.mode == "P" and image.palette else ("", b"")
    return mode == "RGB" and data[0::3] == data[1::3] == data[2::3]


def _raw_mode(image: Image.Image) -> str:
    details = image.tile[0].args if getattr(image, "tile", None) else ""  # type: ignore[attr-defined]
    return str(details[0] if isinstance(details, tuple) else details)


def _bits(image: Image.Image, raw_mode: str) -> int:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return 16
    if image.mode in ("I", "F"):
        return 32
    return 16 if image.format == "PNG" and ";16" in raw_mode else 8
