"""The one size, colour space and depth that a source's images are brought to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nearfar.storage.core.bank import Bank
from nearfar.storage.readers.images.pictures import Frame, Header

DEFAULT_SIDE = 64
KEPT_UP_TO = 128 * 128  # pixels


@dataclass(frozen=True)
class Need:
    """The first step of an encoder's own preprocessing: a resize, to `side` if it is to be cut to `crop`."""

    side: int
    crop: int = 0
    resample: int = Frame.resample


def choose_frame(
    headers: Sequence[Header], size: tuple[int, int] | None, need: Need | None, like: Bank | None
) -> Frame:
    """It depends on what most images are like, so a few more files seldom change it."""
    if like and like.artifact.attrs["frame"]:
        return Frame(**like.artifact.attrs["frame"])
    if like and like.image_shape:
        height, width, channels = like.image_shape
        return Frame(width, height, channels, {"u1": 8, "u2": 16}.get(like.rows.dtype.str[1:], 32))
    usual, count = Counter(header[:2] for header in headers).most_common(1)[0]
    frame = Frame(*usual, max(h.channels for h in headers), max(h.bits for h in headers))
    if size:
        return replace(frame, width=size[0], height=size[1], thumbnail=size != usual)
    if need:
        if count == len(headers) and usual[0] * usual[1] <= need.side**2:
            return frame
        return Frame(need.side, need.side, frame.channels, frame.bits, need.crop, need.resample, True)
    if 2 * count > len(headers) and usual[0] * usual[1] <= KEPT_UP_TO:
        return frame
    width, height = (min(DEFAULT_SIDE, max(header[axis] for header in headers)) for axis in (0, 1))
    return replace(frame, width=width, height=height, thumbnail=True)


def frame_remarks(headers: Sequence[Header], frame: Frame, need: Need | None) -> tuple[list[str], list[str]]:
    """Warnings and notes."""
    sizes, size = Counter(header[:2] for header in headers), f"{frame.width}x{frame.height}"
    warnings, notes = [], []
    how = "scaled and cut as the encoder does," if frame.crop else "brought"
    if len(sizes) > 1:
        warnings.append(f"The images have {len(sizes)} sizes, and were {how} to {size}. --size chooses.")
    elif (frame.width, frame.height) not in sizes:
        notes.append(
            "The images were {} from {}x{} to {}. --size chooses.".format(how, *headers[0][:2], size)
        )
    if need and min(frame.width, frame.height) < min(need.side, max(min(own) for own in sizes)):
        warnings.append(
            f"At {size}, the images are smaller than the {need.side} pixels that the encoder takes."
        )
    depth = "32-bit floating-point" if frame.bits == 32 else f"{frame.bits}-bit"
    note = f"Pixels are {depth} {'grey' if frame.channels == 1 else 'RGB'}"
    note += ", with all depths on one scale" * any(header.bits != frame.bits for header in headers)
    note += "; transparent parts are white" * any(header.transparent for header in headers)
    return warnings, [*notes, f"{note}."]


def are_photos(headers: Sequence[Header]) -> bool:
    """As opposed to small, aligned images such as digits, whose pixels can be compared."""
    return 2 * sum(h.width * h.height > KEPT_UP_TO or (h.photo and h.channels == 3) for h in headers) > len(
        headers
    )
