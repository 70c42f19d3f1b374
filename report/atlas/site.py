"""An atlas as a site: one page, and the files of its tiles."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from nearfar.errors import BadInput
from nearfar.report.atlas import catalogue, pyramid
from nearfar.report.atlas.packs import Pack
from nearfar.report.html.extras import Extras
from nearfar.report.html.pages import atlas_page
from nearfar.report.text.scores import short_name
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.records import Result, RunRecord, SourceRecord

PAGE, SUFFIX = "index.html", ".bin"
TILES_IN_VIEW = 24  # at most
CANDIDATES = 2400  # for a picture or a name, in view; no fewer than the top level has


@dataclass(frozen=True)
class Site:
    record: RunRecord
    source: SourceRecord
    catalogue: Artifact
    maps: list[tuple[Result, Artifact]]  # each with its tiles
    extras: Extras

    @cached_property
    def page(self) -> bytes:
        shared = self.catalogue.attrs
        manifest = {
            **{name: shared[name] for name in ("items", "block", "buckets", "labelled", "named", "sprites")},
            "folder": _folder(self.catalogue),
            "sizes": {
                "tile": pyramid.TILE,
                "shard": catalogue.SHARD,
                "stretch": catalogue.STRETCH,
                "columns": catalogue.COLUMNS,
                "inView": TILES_IN_VIEW,
                "candidates": CANDIDATES,
            },
            "columns": [scale.legend() for scale in catalogue.scales_of(self.catalogue)],
            "maps": [self._map(result, tiles) for result, tiles in self.maps],
        }
        return atlas_page(self.record, self.source, manifest).encode()

    def _map(self, result: Result, tiles: Artifact) -> dict[str, Any]:
        marks = [
            {"layer": m.layer, "text": m.text, "items": list(map(int, m.items))}
            for m in self.extras.marks_on(result)
        ]
        return {**tiles.attrs, "name": short_name(result), "folder": _folder(tiles), "marks": marks}

    @cached_property
    def folders(self) -> dict[str, Artifact]:
        return {_folder(one): one for one in (self.catalogue, *(tiles for _, tiles in self.maps))}

    @cached_property
    def _pack(self) -> Any:
        return lru_cache(1024)(lambda folder, pack: Pack(self.folders[folder], pack))

    def file(self, path: str) -> bytes | None:
        """None for any path that is not this atlas's. A path only ever picks from what the tiles list."""
        if path in ("", PAGE):
            return self.page
        if path.count("/") != 3 or not path.endswith(SUFFIX):
            return None
        folder, pack, name = path.removesuffix(SUFFIX).rsplit("/", 2)
        if folder not in self.folders or f"packs/{pack}/names" not in self.folders[folder]:
            return None
        return self._pack(folder, pack).get(name)

    def paths(self) -> Iterator[str]:
        """The page comes last, so that a site which has it is whole."""
        for folder, artifact in self.folders.items():
            for pack in artifact.names("packs"):
                yield from (f"{folder}/{pack}/{name}{SUFFIX}" for name in self._pack(folder, pack))
        yield PAGE


def _folder(artifact: Artifact) -> str:
    """Named by the content, so that a browser may keep its files for good."""
    return f"tiles/{artifact.content[:16]}"


def check_folder(folder: Path) -> None:
    """A site goes into a new or empty folder, or over an earlier site."""
    if folder.is_file():
        raise BadInput(f"{folder} is a file. Name a folder for the site.")
    names = {path.name for path in folder.glob("[!.]*")}
    if names and ("tiles" not in names or names - {"tiles", PAGE}):
        raise BadInput(f"{folder} holds other files. Name a new or empty folder for the site.")


def write_site(site: Site, folder: Path) -> None:
    try:
        for path in site.paths():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(site.file(path) or b"")
        for earlier in set(folder.glob("tiles/*")) - {folder / name for name in site.folders}:
            shutil.rmtree(earlier)
    except OSError as error:
        raise BadInput(f"Cannot write the site to {folder}: {error.strerror or error}.") from None
