"""The one size, colour space and depth that a source's images are brought to."""

from dataclasses import dataclass, replace

import numpy as np

from nearfar.notes import Note
from nearfar.storage.core.bank import Bank
from nearfar.storage.readers.images.pictures import Frame

DEFAULT_SIDE = 64
KEPT_UP_TO = 128 * 128  # pixels


@dataclass(frozen=True)
class Need:
    """The first step of an encoder's own preprocessing: a resize, to `side` if it is to be cut to `crop`."""

    side: int
    crop: int = 0
    resample: int = Frame.resample
    height: int = 0  # where it stretches to something other than a square; `side` is then the width


def choose_frame(
    headers: np.ndarray, size: tuple[int, int] | None, need: Need | None, like: Bank | None
) -> Frame:
    """It depends on what most images are like, so a few more files seldom change it.

    `headers` has the fields of a Header for each image.
    """
    if like and like.image_shape and like.artifact.attrs["frame"]:
        return Frame(**like.artifact.attrs["frame"])
    if like and like.image_shape:
        height, width, channels = like.image_shape
        return Frame(width, height, channels, {"u1": 8, "u2": 16}.get(like.rows.dtype.str[1:], 32))
    sizes, counts = _sizes(headers)
    usual, count = tuple(sizes[counts.argmax()].tolist()), counts.max()
    channels, bits = int(headers["channels"].max()), int(headers["bits"].max())
    # Only grey and RGB rows can stand in for thumbnails.
    frame = Frame(usual[0], usual[1], channels, bits, thumbnail=channels not in (1, 3))
    if size:
        return replace(frame, width=size[0], height=size[1], thumbnail=frame.thumbnail or size != usual)
    if need:
        if count == len(headers) and usual[0] * usual[1] <= need.side**2:
            return frame
        return Frame(need.side, need.height or need.side, channels, bits, need.crop, need.resample, True)
    if 2 * count > len(headers) and usual[0] * usual[1] <= KEPT_UP_TO:
        return frame
    width, height = np.minimum(DEFAULT_SIDE, sizes.max(axis=0)).tolist()
    return replace(frame, width=width, height=height, thumbnail=True)


def frame_remarks(headers: np.ndarray, frame: Frame, need: Need | None) -> tuple[list[Note], list[Note]]:
    """Warnings and notes."""
    sizes, size = _sizes(headers)[0], f"{frame.width}x{frame.height}"
    warnings, notes = [], []
    how = "scaled and cut as the encoder does," if frame.crop else "brought"
    if len(sizes) > 1:
        sentence = f"The images have {len(sizes)} sizes, and were {how} to {size}. --size chooses."
        warnings.append(Note("sizes-differ", sentence, count=len(sizes), size=size))
    elif (own := "{}x{}".format(*sizes[0])) != size:
        sentence = f"The images were {how} from {own} to {size}. --size chooses."
        notes.append(Note("images-resized", sentence, original=own, size=size))
    if need and min(frame.width, frame.height) < min(need.side, need.height or need.side, sizes.min(1).max()):
        sentence = f"At {size}, the images are smaller than the {need.side} pixels that the encoder takes."
        warnings.append(Note("images-small", sentence, size=size, side=need.side))
    if ((headers["channels"] != 1) & (headers["channels"] != frame.channels)).any() and frame.channels > 1:
        sentence = f"The images differ in their channels, and were cut or filled with 0 to {frame.channels}."
        warnings.append(Note("channels-differ", sentence, channels=frame.channels))
    return warnings, [*notes, _pixels_note(headers, frame)]


def are_photos(headers: np.ndarray) -> bool:
    """As opposed to small, aligned images such as digits, whose pixels can be compared."""
    large = pixel_counts(headers) > KEPT_UP_TO
    return bool(2 * (large | (headers["photo"] & (headers["channels"] == 3))).sum() > len(headers))


def pixel_counts(headers: np.ndarray) -> np.ndarray:
    return headers["width"].astype(np.int64) * headers["height"]


def _sizes(headers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (width, height) in the order in which they first occur, and how many have each."""
    both = headers["width"].astype(np.int64) << 32 | headers["height"]
    sizes, firsts, counts = np.unique(both, return_index=True, return_counts=True)
    order = np.argsort(firsts)
    return np.stack(np.divmod(sizes[order], 2**32), axis=1), counts[order]


def _pixels_note(headers: np.ndarray, frame: Frame) -> Note:
    mixed, transparent = bool((headers["bits"] != frame.bits).any()), bool(headers["transparent"].any())
    depth = "32-bit floating-point" if frame.bits == 32 else f"{frame.bits}-bit"
    colours = {1: "grey", 3: "RGB"}.get(frame.channels, f"in {frame.channels} channels")
    sentence = f"Pixels are {depth} {colours}"
    if mixed:
        sentence += ", with all depths on one scale"
    if transparent:
        sentence += "; transparent parts are white"
    return Note("pixels", f"{sentence}.", mixed_depths=mixed, transparent=transparent)
