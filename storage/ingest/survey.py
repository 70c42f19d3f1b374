"""The digests and headers of a source's image files, read once and then remembered."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import xxhash

from nearfar.errors import BadInput
from nearfar.storage.core.segments import Map
from nearfar.storage.core.store import Store
from nearfar.storage.readers.images import pictures
from nearfar.storage.readers.images.entries import Entry
from nearfar.storage.readers.images.pictures import MOST_PIXELS, Header, TooLarge

BLOCK_FILES = 512


@dataclass(frozen=True, slots=True)
class Finding:
    digest: str
    pages: tuple[Header, ...]
    fault: str = ""  # why it has no pages


class Survey:
    """An unchanged file is known by its size and time, or its ETag, and is not read again."""

    def __init__(self, store: Store, url: str, everything: Sequence[Entry], map_blocks: Map) -> None:
        self._store, self._url, self._map = store, url, map_blocks
        noted = recalled(store, "files", [url, pictures.VERSION])
        keys = (key for key in map(_key, everything) if key in noted)
        self._found = {key: Finding(noted[key][0], tuple(Header(*h) for h in noted[key][1])) for key in keys}

    @property
    def digests(self) -> set[str]:
        return {finding.digest for finding in self._found.values()}

    def of(self, entries: Sequence[Entry], names: Sequence[str], heif: bool) -> list[Finding]:
        unread = {_key(entry): (entry, name) for entry, name in zip(entries, names, strict=True)}
        unread = {key: value for key, value in unread.items() if key not in self._found}
        if unread:
            order = sorted(unread.values(), key=lambda found: (found[0].file.url, found[0].place))
            size = min(BLOCK_FILES, -(-len(order) // 16))
            blocks = [order[at : at + size] for at in range(0, len(order), size)]
            for block, findings in zip(blocks, self._map(survey_files, blocks, heif), strict=True):
                self._found |= {_key(entry): one for (entry, _), one in zip(block, findings, strict=True)}
            # A fault may pass, as a network's does, so such a file is tried again.
            note = {key: [one.digest, one.pages] for key, one in self._found.items() if one.pages}
            self._store.remember("files", [self._url, pictures.VERSION], json.dumps(note).encode())
        return [self._found[_key(entry)] for entry in entries]


def recalled(store: Store, topic: str, about: object) -> dict:
    try:
        return json.loads(store.recall(topic, about) or "{}")
    except ValueError:  # a note only saves work
        return {}


def reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).partition(" (")[0] or type(error).__name__


def _key(entry: Entry) -> str:
    return xxhash.xxh3_128_hexdigest(entry.address.encode(errors="surrogateescape"))


def survey_files(block: list[tuple[Entry, str]], heif: bool) -> list[Finding]:
    return [_finding(entry, name, heif) for entry, name in block]


def _finding(entry: Entry, name: str, heif: bool) -> Finding:
    try:
        with entry.open() as stream:
            with pictures.opened(stream, heif) as image:
                pages = tuple(pictures.headers(image))
            stream.seek(0)
            digest = xxhash.xxh3_128()
            while part := stream.read(2**20):
                digest.update(part)
        return Finding(digest.hexdigest(), pages)
    except TooLarge as error:
        raise BadInput(f"{name} {error}. The limit for an image is {MOST_PIXELS:,}.") from None
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # each decoder has its own errors for a broken file
        return Finding("", (), reason(error))
