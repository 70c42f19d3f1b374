"""The members of zip and tar archives. They are only ever read into memory, so none is written anywhere."""

import io
import re
import struct
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import IO, Any

import numpy as np

from nearfar.storage.readers.items import BATCH, TEXT, each, joined
from nearfar.storage.readers.locations import File, explained, is_hidden, printable
from nearfar.storage.readers.memory import Memory, recall, remember
from nearfar.storage.readers.ordering import in_natural_order

VERSION = 2  # of a remembered listing
TARS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
ARCHIVES = (".zip", *TARS)
LONGEST_CLASS = 200  # bytes
# The records of a zip, from PKWARE's APPNOTE, without the fields that are not needed.
_LOCAL = struct.Struct("<6x2H16x2H")  # flags, method; lengths of name and extra
_CENTRAL = struct.Struct("<4s4xH6x3L3H8xL")  # mark, flags, CRC, packed and full size, three lengths, offset
_END, _END64 = struct.Struct("<12x2L2x"), struct.Struct("<40x2Q")  # size and offset of the directory
_LOCATOR64 = 20  # bytes
_UTF8, _ENCRYPTED, _SEE_ZIP64 = 0x800, 0x1, 0xFFFFFFFF

Place = tuple[int, int, int, int]  # offset and size; in a zip also the packed size and the CRC


@dataclass(frozen=True)
class Members:
    """The plain files of an archive, in natural order."""

    names: np.ndarray
    places: np.ndarray
    classes: np.ndarray  # the name of each of WebDataset's .cls files, and after it what the file holds


def container_of(name: str) -> str:
    return "zip" if name.lower().endswith(".zip") else "tar" if name.lower().endswith(TARS) else ""


def is_stream(file: File) -> bool:
    """Whether it is a compressed tar, which is quick to read only from front to back."""
    return not file.name.lower().endswith((".zip", ".tar"))


def list_members(file: File, memory: Memory | None) -> Members:
    """A tar has no index, so listing it reads it all. That is done once."""
    memory = memory if container_of(file.name) == "tar" else None
    if memory and (found := recall(memory, "listings", [file.stamp, VERSION])):
        return Members(**found)
    with explained(file.name):
        members = _listed(file)
    if memory:
        remember(memory, "listings", [file.stamp, VERSION], **vars(members))
    return members


def member_bytes(file: File, place: tuple[int, ...]) -> bytes:
    """A failed read is BadInput. Any other error is a fault of this member."""
    offset, size, packed, crc = place
    if container_of(file.name) == "tar":
        return _read(file, offset, size)
    flags, method, *lengths = _LOCAL.unpack(_read(file, offset, _LOCAL.size))
    if flags & _ENCRYPTED:
        raise ValueError("it is encrypted")
    info = zipfile.ZipInfo("it")
    info.compress_type, info.compress_size, info.file_size, info.CRC = method, packed, size, crc
    data = _read(file, offset + _LOCAL.size + sum(lengths), packed)
    return zipfile.ZipExtFile(io.BytesIO(data), "r", info).read(size)


def _read(file: File, offset: int, size: int) -> bytes:
    with explained(file.url):
        try:
            stream = _stream(file, threading.get_ident())
            stream.seek(offset)
            if len(data := stream.read(size)) < size:
                raise EOFError("it is cut short")
        except BaseException:
            _stream.cache_clear()  # a stream that failed may have lost its place
            raise
    return data


@lru_cache(maxsize=8)
def _stream(file: File, thread: int) -> Any:
    """Kept open, so that a block does not unpack a tar from its start."""
    return tarfile.open(fileobj=file.open()).fileobj if is_stream(file) else file.open()


def _listed(file: File) -> Members:
    parts: list[list[np.ndarray]] = [[np.empty(0, TEXT)], [np.empty((0, 4), np.int64)], [np.empty(0, TEXT)]]
    links: dict[int, str] = {}
    with file.open() as stream:
        members = in_natural_order(_visible(file, stream, links))
        while batch := list(islice(members, BATCH)):
            parts[0].append(np.array([name for name, _, _ in batch], TEXT))
            parts[1].append(np.array([place for _, place, _ in batch], np.int64))
            parts[2].append(
                np.array([cell for name, _, text in batch if text for cell in (name, text)], TEXT)
            )
    names, places, classes = map(joined, parts)
    _follow_links(names, places, links)
    if (repeated := np.flatnonzero(names[1:] == names[:-1])).size:  # the last copy counts, as when unpacked
        names, places = np.delete(names, repeated), np.delete(places, repeated, axis=0)
    return Members(names, places, classes)


def _follow_links(names: np.ndarray, places: np.ndarray, links: dict[int, str]) -> None:
    """Gives each hard link its target's place. `links` has the targets' names by the links' offsets."""
    wanted, linked = set(links.values()), np.isin(places[:, 0], list(links))
    targets = {name: at for at, name in enumerate(each(names)) if name in wanted and not linked[at]}
    for at in np.flatnonzero(linked):
        places[at] = places[targets.get(links[places[at, 0]], at)]


def _visible(file: File, stream: IO[bytes], links: dict[int, str]) -> Iterator[tuple[str, Place, str]]:
    """Each member's name, place and class. The targets of hard links are added to `links`."""
    zipped, total = container_of(file.name) == "zip", 0
    for path, place, link in _zip_members(stream) if zipped else _tar_members(stream):
        file.check_expansion(total := total + place[1] + (0 if zipped else tarfile.BLOCKSIZE))
        if link is None or is_hidden(name := _plain(path)):
            continue
        if link:
            links[place[0]] = _plain(link)
        text = member_bytes(file, place)[:LONGEST_CLASS] if name.endswith(".cls") else b""
        yield name, place, text.decode(errors="replace").strip()


def _plain(path: str) -> str:
    return printable("/".join(part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")))


def _tar_members(stream: IO[bytes]) -> Iterator[tuple[str, Place, str | None]]:
    """Path, place, and a hard link's target. That is empty for a plain file, and None for anything else."""
    with tarfile.open(fileobj=stream) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
            link = member.linkname if member.islnk() else "" if member.isreg() else None
            yield member.name, (member.offset_data, member.size, 0, 0), link


def _zip_members(stream: IO[bytes]) -> Iterator[tuple[str, Place, str | None]]:
    """As `_tar_members`. zipfile would hold an object for every member, here and on each worker."""
    start, stop, shift = _zip_directory(stream)
    stream.seek(start)
    while stream.tell() < stop:
        mark, flags, crc, packed, size, *lengths, offset = _CENTRAL.unpack(stream.read(_CENTRAL.size))
        if mark != b"PK\x01\x02":
            raise ValueError("its list of members is damaged")
        name, extra, _ = (stream.read(length) for length in lengths)
        wide = _zip64_values(extra)
        size, packed, offset = (next(wide, n) if n == _SEE_ZIP64 else n for n in (size, packed, offset))
        path = name.decode("utf-8" if flags & _UTF8 else "cp437")
        yield path, (offset + shift, size, packed, crc), None if path.endswith("/") else ""


def _zip_directory(stream: IO[bytes]) -> tuple[int, int, int]:
    """Where the list of members starts and stops, and how many bytes stand before the archive."""
    first = stream.seek(max(stream.seek(0, io.SEEK_END) - 2**17, 0))  # a comment may follow the last record
    tail = stream.read()
    if (end := tail.rfind(b"PK\x05\x06")) < 0:
        raise ValueError("it is not a zip file, or is cut short")
    size, offset = _END.unpack_from(tail, end)
    if end >= _LOCATOR64 and tail.startswith(b"PK\x06\x07", end - _LOCATOR64):
        end = tail.rfind(b"PK\x06\x06", 0, end)
        size, offset = _END64.unpack_from(tail, end)
    return first + end - size, first + end, first + end - size - offset


def _zip64_values(extra: bytes) -> Iterator[int]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<2H", extra)
        if kind == 1:
            yield from struct.unpack_from(f"<{length // 8}Q", extra, 4)
        extra = extra[4 + length :]
