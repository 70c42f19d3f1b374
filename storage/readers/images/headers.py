"""What is known of a picture before it is decoded."""

from typing import NamedTuple

from nearfar.errors import BadInput

MOST_PIXELS = 400_000_000
WHITE = {8: 255, 16: 65535, 32: 1}


class Header(NamedTuple):
    """Of the upright picture. 32 bits stands for any numbers without a fixed range."""

    width: int
    height: int
    channels: int
    bits: int
    transparent: bool
    photo: bool


class TooLarge(BadInput):
    """A picture past the limit, which is refused and never skipped."""


def upright_size(width: int, height: int, orientation: int, samples: int = 1) -> tuple[int, int]:
    """`orientation` is EXIF's. Each four samples of a pixel count as a pixel against the limit."""
    if (pixels := width * height * -(-samples // 4)) > MOST_PIXELS:
        raise TooLarge(f"has {pixels:,} pixels")
    return (height, width) if orientation in (5, 6, 7, 8) else (width, height)
