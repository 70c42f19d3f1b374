"""TIFF files by tifffile, which reads every type of number and any count of channels."""

from typing import IO, Any

import numpy as np
from PIL import Image

from nearfar.storage.readers.images.headers import WHITE, Header, upright_size

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Values of the tags PhotometricInterpretation, Compression and ExtraSamples.
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, YCBCR = 0, 1, 2, 3, 6
JPEG = 7
PREMULTIPLIED_ALPHA, ALPHA = 1, 2


class Tiff:
    """Its pictures are the pages, without masks and without the reduced levels of a pyramid."""

    def __init__(self, stream: IO[bytes]) -> None:
        import tifffile

        self._stream = stream
        file = tifffile.TiffFile(stream, is_lsm=False, is_scanimage=False)
        # A slide scanner's later pages are levels, labels and overviews, and are not all marked as such.
        slide = file.is_svs or file.is_ndpi or file.is_philips
        pages = [page.aspage() for page in (file.pages[:1] if slide else file.pages)]
        self._pages: list[Any] = [
            page for page in pages if not page.is_reduced and not page.is_mask
        ] or pages[:1]
        if not self._pages:
            raise ValueError("it has no page")

    def __len__(self) -> int:
        return len(self._pages)

    def header(self, number: int) -> Header:
        page = self._pages[number]
        if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1:
            raise ValueError("it holds no flat picture of real numbers")
        size = upright_size(page.imagewidth, page.imagelength, _orientation(page), page.samplesperpixel)
        if not _is_plain(page):
            return Header(*size, 3, 8, False, False)
        if page.photometric == PALETTE:
            return Header(*size, _palette(page).shape[1], 8, False, False)
        alpha = _alpha(page)
        return Header(*size, page.samplesperpixel - bool(alpha), _bits(page), bool(alpha), False)

    def pixels(self, number: int, side: int) -> tuple[np.ndarray | Image.Image, int]:
        """On white, and the orientation that is still to be applied."""
        page = self._pages[number]
        if not _is_plain(page):
            return self._converted(page), 1
        values = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, 2)
        values = values.reshape(page.imagelength, page.imagewidth, -1)
        if page.photometric == PALETTE:
            return _palette(page)[values[..., 0].astype(np.uint16)], _orientation(page)
        bits, alpha = _bits(page), _alpha(page)
        if bits == 8:
            values = values.astype(np.uint8, copy=False) * np.uint8(255 // (2**page.bitspersample - 1))
        colours = values[..., :-1] if alpha else values
        if page.photometric == WHITE_IS_ZERO and page.dtype.kind in "bu":
            colours = (255 if bits == 8 else 2**page.bitspersample - 1) - colours
        if alpha:
            opacity = values[..., -1:] / np.float32(WHITE[bits])
            colours = (colours * opacity if alpha == ALPHA else colours) + WHITE[bits] * (1 - opacity)
        return colours, _orientation(page)

    def _converted(self, page: Any) -> Image.Image:
        """CMYK, Lab and YCbCr by Pillow, which also turns the picture upright."""
        from PIL.TiffImagePlugin import TiffImageFile

        self._stream.seek(0)
        image = TiffImageFile(self._stream)
        image.seek(page.index)
        return image.convert("RGB")


def _is_plain(page: Any) -> bool:
    """Whether tifffile gives its values as grey, RGB, a palette's places or separate channels."""
    if page.photometric == YCBCR:
        return page.compression == JPEG
    return page.photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE)


def _bits(page: Any) -> int:
    return 8 * page.dtype.itemsize if page.dtype.kind in "bu" and page.dtype.itemsize <= 2 else 32


def _alpha(page: Any) -> int:
    """The kind of the last sample, if it is opacity. Among numbers without a range it is a channel."""
    colours = 3 if page.photometric == RGB else 1
    if page.samplesperpixel != colours + 1 or _bits(page) == 32:
        return 0
    return int(page.extrasamples[0]) if page.extrasamples else ALPHA if colours == 3 else 0


def _palette(page: Any) -> np.ndarray:
    """uint8, with one column if all its colours are grey. Some writers give 8 bits where 16 are due."""
    colours = page.colormap.T
    colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    return colours[:, :1] if (colours == colours[:, :1]).all() else colours


def _orientation(page: Any) -> int:
    value = page.tags.valueof("Orientation", 1)
    return int(value) if isinstance(value, int) else 1
