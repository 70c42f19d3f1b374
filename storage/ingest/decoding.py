"""The tasks that read image files: they survey them, decode them into segments, or do both at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import IO, Any

import numpy as np
import xxhash

from nearfar.errors import BadInput
from nearfar.storage.core.bank import THUMBNAIL_SIDE
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.segments import segment_items, write_segment
from nearfar.storage.core.store import Store, make_ref
from nearfar.storage.readers.images import pictures
from nearfar.storage.readers.images.entries import WHOLE_UP_TO, Entries
from nearfar.storage.readers.images.headers import MOST_PIXELS, TooLarge
from nearfar.storage.readers.images.pictures import DTYPES, Frame, Picture
from nearfar.storage.readers.listings import DIGEST

# A page of a file: the file's address, a digest of its bytes and of the page's number, and its Header.
PAGE = np.dtype(
    [
        *[("address", DIGEST), ("content", DIGEST), ("width", "u4"), ("height", "u4")],
        *[("channels", "u2"), ("bits", "u1"), ("transparent", "?"), ("photo", "?")],
    ]
)
MOST_ROWS = 2048  # of a segment


@dataclass(frozen=True)
class Segment:
    ref: str
    contents: np.ndarray  # of its rows
    faults: dict[str, str]  # by content in hex, why a row is black and unused


@dataclass(frozen=True)
class Surveyed:
    pages: np.ndarray
    faults: dict[bytes, str]  # by address, why a file has no pages
    segment: Segment | None


def segment_rows(frame: Frame) -> int:
    return min(segment_items(frame.width * frame.height * frame.channels * frame.bits / 8), MOST_ROWS)


def survey_files(block: tuple[Entries, list[str]], frame: Frame | None, store: Store) -> Surveyed:
    """With a frame, the pages are decoded too while a segment has room, so that files are fetched once."""
    (entries, names), pages, faults = block, [], dict[bytes, str]()
    sheet = _Sheet(frame) if frame else None
    for at, address in enumerate(entries.addresses().tolist()):
        with _noting_fault(faults, address, names[at]), entries[at].open() as stream:
            digest, picture = _digest(stream), pictures.opened(stream)
            found = [(address, _content(digest, n), *picture.header(n)) for n in range(len(picture))]
            pages += found
            if sheet and len(sheet.contents) + len(found) <= segment_rows(sheet.frame):
                for number, page in enumerate(found):
                    sheet.add(page[1], picture, number)
    segment = None
    if sheet and sheet.contents:
        contents = np.array(sheet.contents, DIGEST)
        artifact = store.obtain(_segment_ref(contents, sheet.frame), sheet.write)[0]
        segment = Segment(artifact.ref, contents, artifact.attrs["faults"])
    return Surveyed(np.array(pages, PAGE), faults, segment)


def decode_images(block: tuple[Entries, np.ndarray, np.ndarray], frame: Frame, store: Store) -> Segment:
    """The block has an entry, a page's number and a content for each row."""
    entries, numbers, contents = block

    def build(draft: Draft) -> dict[str, Any]:
        sheet, addresses = _Sheet(frame), entries.addresses().tolist()
        for _, group in groupby(range(len(entries)), addresses.__getitem__):
            rows = list(group)
            entry = entries[rows[0]]
            with entry.open() as stream:
                whole = entry.place or entry.file.size <= WHOLE_UP_TO
                if whole and _content(_digest(stream), numbers[rows[0]]) != contents[rows[0]].tobytes():
                    raise BadInput(f"{entry.file.url} changed while it was being read. Repeat the run.")
                picture = pictures.opened(stream)
                for row in rows:
                    sheet.add(contents[row].tobytes(), picture, int(numbers[row]))
        return sheet.write(draft)

    artifact = store.obtain(_segment_ref(contents, frame), build)[0]
    return Segment(artifact.ref, contents, artifact.attrs["faults"])


@dataclass
class _Sheet:
    """The rows of a segment, as they are decoded."""

    frame: Frame
    contents: list[bytes] = field(default_factory=list)
    decoded: dict[int, Any] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def add(self, content: bytes, picture: Picture, page: int) -> None:
        with _noting_fault(self.faults, content.hex(), "An image"):
            self.decoded[len(self.contents)] = pictures.decode(picture, page, self.frame)
        self.contents.append(content)

    def write(self, draft: Draft) -> dict[str, Any]:
        frame, count = self.frame, len(self.contents)
        rows = np.zeros((count, frame.height, frame.width, frame.channels), DTYPES[frame.bits])
        arrays: dict[str, np.ndarray] = {"rows": rows.reshape(count, -1)}
        if frame.thumbnail:
            shape = (count, THUMBNAIL_SIDE, THUMBNAIL_SIDE, frame.thumbnail_channels)
            arrays["thumbnails"] = np.zeros(shape, np.uint8)
        for at, (pixels, thumbnail) in self.decoded.items():
            rows[at] = pixels
            if frame.thumbnail:
                arrays["thumbnails"][at] = thumbnail
        return write_segment(draft, arrays) | {"faults": self.faults}


@contextmanager
def _noting_fault(faults: dict[Any, str], key: Any, name: str) -> Iterator[None]:
    """Only bytes that were read and will not decode are a fault of the image. A failed read ends the run."""
    try:
        yield
    except TooLarge as error:
        raise BadInput(f"{name} {error}. The limit for an image is {MOST_PIXELS:,}.") from None
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # each decoder has its own errors for a broken file
        faults[key] = str(error).partition(" (")[0] or type(error).__name__


def _segment_ref(contents: np.ndarray, frame: Frame) -> str:
    return make_ref(
        "segments", [xxhash.xxh3_128_hexdigest(contents.tobytes()), asdict(frame), pictures.VERSION]
    )


def _digest(stream: IO[bytes]) -> bytes:
    found = xxhash.xxh3_128()
    while part := stream.read(2**20):
        found.update(part)
    return found.digest()


def _content(digest: bytes, page: int) -> bytes:
    return xxhash.xxh3_128_digest(digest, seed=int(page))
