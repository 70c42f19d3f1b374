"""The files of a folder or a glob, held in arrays so that millions of them take little memory."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import xxhash
from fsspec.utils import glob_translate

from nearfar.storage.readers import remote
from nearfar.storage.readers.items import BATCH, TEXT, coded, each, joined
from nearfar.storage.readers.locations import (
    ABSENT,
    File,
    explained,
    find_file,
    is_hidden,
    local_file,
    printable,
    remote_file,
    suffix_of,
)
from nearfar.storage.readers.ordering import in_natural_order
from nearfar.storage.readers.remote import Options

DIGEST = np.dtype("V16")
# Listing a bucket gives 1000 objects a request. It pays for up to so many objects for each one wanted.
LISTED_PER_WANTED = 50


@dataclass(frozen=True, eq=False)
class Listing:
    root: str  # what stands before a name in its file's URL
    names: np.ndarray
    sizes: np.ndarray
    stamps: np.ndarray
    options: Options = ()
    # By stamp, the URLs that are not root + name, as where a name was made printable.
    urls: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[File], root: str = "") -> "Listing":
        names, sizes, stamps = [np.empty(0, TEXT)], [np.empty(0, np.int64)], [np.empty(0, DIGEST)]
        rest, urls, options = iter(files), dict[str, str](), Options()
        while batch := list(islice(rest, BATCH)):
            found = [printable(file.path[len(root) :]) for file in batch]
            urls |= {f.stamp: f.url for f, name in zip(batch, found, strict=True) if f.url != root + name}
            names.append(np.array(found, TEXT))
            sizes.append(np.array([file.size for file in batch], np.int64))
            stamps.append(np.frombuffer(bytes.fromhex("".join(file.stamp for file in batch)), DIGEST))
            options = max(options, *(file.options for file in batch), key=len)  # anonymous, if any is
        return cls(root, joined(names), joined(sizes), joined(stamps), options, urls)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: str) -> bool:
        return bool((self.names == name).any())

    def file(self, at: int) -> File:
        stamp = self.stamps[at].tobytes().hex()
        return File(
            self.urls.get(stamp, self.root + self.names[at]), int(self.sizes[at]), stamp, self.options
        )

    def take(self, chosen: np.ndarray) -> "Listing":
        """By places or by a mask."""
        stamps = self.stamps[chosen]
        wanted = (stamp.hex() for stamp in each(stamps)) if self.urls else ()
        urls = {stamp: self.urls[stamp] for stamp in wanted if stamp in self.urls}
        return replace(self, names=self.names[chosen], sizes=self.sizes[chosen], stamps=stamps, urls=urls)

    def by_name(self) -> dict[str, File]:
        return {name: self.file(at) for at, name in enumerate(each(self.names))}

    @cached_property
    def suffixes(self) -> tuple[list[str], np.ndarray]:
        """The distinct suffixes, with any .gz (".csv.gz"), and each file's place among them."""
        return coded(map(_whole_suffix, each(self.names)))

    def having(self, suffixes: Iterable[str], gzipped: bool = False) -> np.ndarray:
        """Which files have one of these suffixes; with `gzipped`, also before a .gz."""
        (found, codes), wanted = self.suffixes, set(suffixes)
        matches = [one in wanted or (gzipped and one.removesuffix(".gz") in wanted) for one in found]
        return np.array(matches, bool)[codes]

    @property
    def digest(self) -> str:
        """Changes when any file does, or when one comes or goes."""
        return xxhash.xxh3_128_hexdigest(np.sort(self.stamps).tobytes())


def _whole_suffix(name: str) -> str:
    suffix = suffix_of(name)
    return suffix_of(name[: -len(suffix)]) + suffix if suffix in (".gz", ".bz2", ".xz") else suffix


def files_under(url: str, options: Options = ()) -> Listing:
    """The files in a folder, or that a glob matches or that lie in a folder it matches, in natural order."""
    with explained(url):
        if remote.is_remote(url):
            return remote.with_access(options, partial(_listing, url))
        return _listing(url, ())


def _listing(url: str, options: Options) -> Listing:
    folder, pattern = _split_glob(url, options)
    files = (
        _remote_files(folder, pattern, options) if remote.is_remote(url) else _local_files(folder, pattern)
    )
    root = f"{folder.rstrip('/')}/"
    rows = (
        (printable(file.path[len(root) :]), file.url, file.size, file.stamp)
        for file in files
        if not is_hidden(file.url[len(root) :])
    )
    return Listing.of((File(*row[1:], options) for row in in_natural_order(rows)), root)


def _split_glob(url: str, options: Options) -> tuple[str, str]:
    """A folder, and the pattern below it. A name such as `trip [2024]` is no pattern where it exists."""
    parts = url.split("/")
    for at, part in enumerate(parts):
        if glob.has_magic(part) and not _is_folder("/".join(parts[: at + 1]), options):
            return "/".join(parts[:at]) or "/", "/".join(parts[at:])
    return url, ""


def _is_folder(url: str, options: Options) -> bool:
    return any(remote.objects(url, options)) if remote.is_remote(url) else os.path.isdir(url)  # noqa: PTH112


def _remote_files(folder: str, pattern: str, options: Options) -> Iterator[File]:
    matches = re.compile(glob_translate(pattern)).match if pattern else bool
    for path, size, version in remote.objects(folder, options, re.split(r"[*?[]", pattern)[0]):
        ends = [len(path)]
        if pattern and "**" not in pattern:
            ends += [at for at, mark in enumerate(path) if mark == "/"]
        if any(matches(path[:end]) for end in ends):
            yield remote_file(f"{folder}/{path}", size, version, options)


def _local_files(folder: str, pattern: str) -> Iterator[File]:
    if not pattern:
        yield from _walk(folder, set())
        return
    for match in glob.iglob(f"{glob.escape(folder.rstrip('/'))}/{pattern}", recursive=True):  # noqa: PTH207
        if file := local_file(match):
            yield file
        elif "**" not in pattern:
            yield from _walk(match, set())


def _walk(folder: str, above: set[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in above or not os.path.isdir(folder):  # noqa: PTH112  (a link back up, or to nothing)
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(f"{folder}/{entry.name}", above | {real})
            elif file := local_file(f"{folder}/{entry.name}"):
                yield file


def common_folder(paths: list[str]) -> str:
    """The start that they share, up to and with its last slash."""
    start = os.path.commonprefix(paths)  # noqa: RUF071  (commonpath would spoil a URL)
    return start[: start.rfind("/") + 1]


def files_at(urls: list[str], options: Options) -> Listing:
    """A file for each URL, in order. One that does not exist has the size ABSENT."""
    buckets, listed = defaultdict(list), dict[str, File]()
    for url in filter(remote.is_remote, urls):
        buckets[remote.bucket_of(url)].append(url)
    for wanted in buckets.values():
        folder = common_folder(wanted).rstrip("/")
        with explained(folder), suppress(PermissionError):  # a bucket may allow reading but not listing
            listed |= remote.with_access(options, partial(_among, folder, set(wanted)))
    return Listing.of(listed.get(url) or find_file(url, options) or File.at(url, ABSENT, "") for url in urls)


def _among(folder: str, wanted: set[str], options: Options) -> dict[str, File]:
    files = islice(_remote_files(folder, "", options), 1000 + LISTED_PER_WANTED * len(wanted))
    return {file.url: file for file in files if file.url in wanted}
