"""The memory that listing very many files takes, beside the standard library. It needs Linux."""

import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from measuring import Row, program, resident

from nearfar.storage.readers.sources import locate, read_source
from nearfar.storage.reading import Reading

FILES, FOLDERS = 1_000_000, 1000


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for work, peer, path in (
            ("a zip", "`zipfile`", _zip(Path(name, "all.zip"))),
            ("a folder", "`os.scandir` with each file's status", _folder(Path(name, "all"))),
        ):
            ours, theirs = (int(program(__file__, who, path).result) / FILES for who in ("ours", "theirs"))
            text = f"{ours / theirs:.2f}x the memory of {peer} ({ours:.0f} and {theirs:.0f} bytes a file)"
            yield Row(f"Listing {work} of {FILES:,} files, with ids and labels", text)


def _names() -> Iterator[str]:
    """Of 31 characters, like ImageNet's."""
    return (f"n{at % FOLDERS:08}/n{at % FOLDERS:08}_{at:07}.jpg" for at in range(FILES))


def _zip(path: Path) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for name in _names():
            archive.writestr(name, b"")
    return path


def _folder(path: Path) -> Path:
    for at in range(FOLDERS):
        (path / f"n{at:08}").mkdir(parents=True)
    for name in _names():
        os.mknod(f"{path}/{name}")
    return path


def _listed(who: str, path: str) -> list:
    if who == "ours":
        return read_source(locate(Reading(path=path), False), None).ids
    if path.endswith(".zip"):
        return zipfile.ZipFile(path).infolist()
    return [(file.path, file.stat()) for folder in os.scandir(path) for file in os.scandir(folder)]


if __name__ == "__main__":
    before = resident("VmRSS", os.getpid())
    assert len(_listed(*sys.argv[1:])) == FILES
    print(resident("VmHWM", os.getpid()) - before)
