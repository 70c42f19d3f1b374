"""The image files of a source as items: in folders, archives, manifests and Parquet columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from natsort import natsort_keygen, ns

from nearfar.errors import BadInput, unknown
from nearfar.storage.readers.images.entries import Entry, container_of, open_archive
from nearfar.storage.readers.images.pictures import SUFFIXES
from nearfar.storage.readers.items import TEXT, Items, as_text, distinct, listed
from nearfar.storage.readers.locations import File, absolute, find_file, is_hidden, printable, suffix_of
from nearfar.storage.readers.tables.features import described, dropped, id_column
from nearfar.storage.readers.tables.table import PARQUET, Table, frame_table
from nearfar.storage.reading import Reading

COIL_NAME = re.compile(r"(?:.*/)?obj(\d+)__(\d+)\.\w+", re.IGNORECASE)
SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
SYSTEM_FILES = ("thumbs.db", "desktop.ini")
# A table with this many columns of numbers beside its file names holds features of those files.
FEATURES_FROM = 20
_natural = natsort_keygen(alg=ns.IGNORECASE)


def holds_pictures(file: File) -> bool:
    if file.suffix in PARQUET:
        return bool(_picture_columns(file))
    return bool(container_of(file)) or suffix_of(file.name) in SUFFIXES


def natural_order(names: Any) -> list[str]:
    """img2 before img10, folder by folder, in any letter case."""
    return sorted(names, key=lambda name: ([_natural(part) for part in name.split("/")], name))


def picture_items(files: dict[str, File], reading: Reading) -> Items:
    """Loose image files if there are any; else those in the archives; else those in Parquet files."""
    names = natural_order(files)
    if any(suffix_of(name) in SUFFIXES for name in names):
        return _named([(name, Entry(files[name])) for name in names], reading)
    if archives := [files[name] for name in names if container_of(files[name])]:
        return _named([member for archive in archives for member in _members(archive)], reading)
    if shards := [
        files[name] for name in names if files[name].suffix in PARQUET and holds_pictures(files[name])
    ]:
        return _embedded(shards, reading)
    raise _no_pictures(reading, names)


def _no_pictures(reading: Reading, names: list[str]) -> BadInput:
    kinds = [
        f"{count} {suffix or 'without extension'}" for suffix, count in Counter(map(suffix_of, names)).items()
    ]
    return BadInput(
        f"{reading.path} holds no images; its files are: {listed(kinds, 6) or 'none'}. "
        "Name one file, or for a folder of documents give --input text."
    )


def _members(file: File) -> list[tuple[str, Entry]]:
    """Without a folder that holds them all, so that an archive has the ids of the folder it was made from."""
    found, total = {}, 0
    with file.open() as stream:
        for name, size, place in _listing(stream, container_of(file)):
            file.check_expansion(total := total + size)
            name = printable(
                "/".join(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))
            )
            if place and not is_hidden(name):
                found[name] = Entry(file, container_of(file), place)
    names = natural_order(found)
    pictures = [name for name in names if suffix_of(name) in SUFFIXES] or [""]
    top = ""
    for folder in pictures[0].split("/")[:-1]:
        if not pictures[-1].startswith(f"{top}{folder}/"):
            break
        top += f"{folder}/"
    return [(name.removeprefix(top), found[name]) for name in names]


def _listing(stream: Any, container: str) -> Iterator[tuple[str, int, tuple[int, ...]]]:
    """Each member's name, size and place. What is not a plain file has no place."""
    archive = open_archive(stream, container)
    if container == "zip":
        for at, member in enumerate(archive.filelist):
            yield member.filename, member.file_size, () if member.is_dir() else (at,)
        return
    places: dict[str, tuple[int, ...]] = {}
    for member in archive:
        own = (member.offset_data, member.size) if member.isreg() else ()
        places[member.name] = places.get(member.linkname, ()) if member.islnk() else own
        yield member.name, member.size + 512, places[member.name]


def _named(members: list[tuple[str, Entry]], reading: Reading) -> Items:
    pictures = [(name, entry) for name, entry in members if suffix_of(name) in SUFFIXES]
    if not pictures:
        raise _no_pictures(reading, [name for name, _ in members])
    names = [name for name, _ in pictures]
    labels, columns, notes = _from_names(names)
    if (classes := _sidecar_classes(members, pictures)) is not None:
        labels, notes = classes, ["The labels are those of the .cls files."]
    if reading.drop or (reading.label and reading.label not in columns):
        what = f"{reading.label} is not a file" if reading.label else "--drop does not apply"
        raise BadInput(
            f"{what}, and image files have no columns but {listed(list(columns)) or 'their names'}."
        )
    if reading.label:
        labels, notes = as_text(columns[reading.label]), []
    entries = [entry for _, entry in pictures]
    items = Items("images", entries, distinct(np.array(names, TEXT)), labels, columns, notes=tuple(notes))
    others = {suffix_of(name) for name, _ in members if not name.lower().endswith(SYSTEM_FILES)}
    if others := others - {*SUFFIXES, ".cls", ""}:
        return items.noting(f"Ignored for not being images: files ending in {listed(sorted(others))}.")
    return items


def _from_names(names: list[str]) -> tuple[np.ndarray | None, dict[str, np.ndarray], list[str]]:
    if all(map(COIL_NAME.fullmatch, names)):
        things, poses = np.array([COIL_NAME.findall(name)[0] for name in names], TEXT).T
        return things, {"pose": poses.astype(np.float64)}, ["The labels are the objects in the file names."]
    folders, columns = [name.split("/")[:-1] for name in names], {}
    if any(folders) and all(parts[0].lower() in SPLITS for parts in folders if parts):
        columns["split"] = np.array(["".join(parts[:1]) for parts in folders], TEXT)
        folders = [parts[1:] for parts in folders]
    for level in range(max(map(len, folders))):
        labels = np.array(["".join(parts[level : level + 1]) for parts in folders], TEXT)
        if (labels != labels[0]).any():
            if any(len(parts) > level + 1 for parts in folders):
                columns["folder"] = np.array(["/".join(parts) for parts in folders], TEXT)
            return labels, columns, ["The labels are the subfolders."]
    return None, columns, []


def _sidecar_classes(
    members: list[tuple[str, Entry]], pictures: list[tuple[str, Entry]]
) -> np.ndarray | None:
    """WebDataset keeps the class of KEY.jpg in KEY.cls."""
    sidecars = [(name, entry) for name, entry in members if entry.container and suffix_of(name) == ".cls"]
    classes = {
        (entry.file, name.removesuffix(".cls")): entry.open().read(200).decode(errors="replace").strip()
        for name, entry in sorted(sidecars, key=lambda found: (found[1].file.url, found[1].place))
    }
    keys = ((entry.file, name.rpartition(".")[0]) for name, entry in pictures)
    return np.array([classes.get(key, "") for key in keys], TEXT) if classes else None


def manifest_items(table: Table, file: File, reading: Reading) -> Items | None:
    """None unless a column names image files, which are taken from the table's own folder."""
    aside = {*dropped(table, reading), *([table.require(reading.label)] if reading.label else [])}
    asked = table.find(reading.variable) if reading.variable else None
    columns = [at for at in range(len(table.names)) if at not in aside and _names_pictures(table, at)]
    columns = [at for at in columns if asked in (None, at)]
    if not columns:
        return None
    numeric = sum(table.numbers(at).is_numeric for at in range(min(len(table.names), 4 * FEATURES_FROM)))
    if asked is None and numeric >= FEATURES_FROM:
        return None
    folder = file.url.rpartition("/")[0]
    there = [
        at for at in columns if any(find_file(_url(n, folder)) for n in table.text(at)[:50].tolist() if n)
    ]
    if not there:
        if asked is None and numeric >= 2:
            return None
        first = _url(table.text(columns[0])[0], folder)
        raise BadInput(f"{file.name} lists images that are not there, such as {first}.")
    if len(there) > 1:
        titles = [table.titles[at] for at in there]
        raise BadInput(
            f"{file.name} has several columns of images. Choose one with --variable: {listed(titles)}."
        )
    (column,) = there
    urls = [_url(name, folder) for name in table.text(column).tolist()]
    entries = [Entry(find_file(url) or File(url, 0, "absent")) for url in urls]
    ids = id_column(table, [])
    items = described(table, reading, "images", column if ids is None else ids, list(range(len(table.names))))
    title = table.titles[column]
    advice = f" To map the table's numbers instead: --drop {title}" if numeric >= 2 else ""
    return replace(items, rows=entries).noting(f"The items are the images that {title!r} names.{advice}")


def _names_pictures(table: Table, at: int) -> bool:
    cells = table.columns[at][:50]
    pictures = [
        suffix_of(cell.partition("?")[0]) in SUFFIXES for cell in cells.tolist() if isinstance(cell, str)
    ]
    return 2 * sum(pictures) > len(cells)


def _url(path: str, folder: str) -> str:
    path = path.replace("\\", "/").removeprefix("./")
    return absolute(path if "://" in path or re.match(r"[/~]|\w:/", path) else f"{folder}/{path}")


def _picture_columns(file: File) -> list[str]:
    import pyarrow.parquet
    from pyarrow import types

    with file.open() as stream:
        schema = pyarrow.parquet.read_schema(stream)
    structs = [f.name for f in schema if types.is_struct(f.type) and f.type.get_field_index("bytes") >= 0]
    binaries = [f.name for f in schema if types.is_binary(f.type) or types.is_large_binary(f.type)]
    return structs or [
        name for name in binaries if re.search(r"im(a?g)|jpe?g|png|photo|picture", name.lower())
    ]


def _embedded(files: list[File], reading: Reading) -> Items:
    """As Hugging Face writes them: a column of {bytes, path}, and the names of classes in the metadata."""
    import pandas as pd
    import pyarrow.parquet

    columns = _picture_columns(files[0])
    if reading.variable and reading.variable not in columns:
        raise unknown("column of images", reading.variable, columns)
    if not reading.variable and len(columns) > 1:
        raise BadInput(
            f"{files[0].name} has several columns of images. Choose one with --variable: {listed(columns)}."
        )
    column, entries, frames = reading.variable or columns[0], [], []
    for file in files:
        with file.open() as stream:
            parquet = pyarrow.parquet.ParquetFile(stream)
            schema, counts = parquet.schema_arrow, parquet.metadata
            plain = [f.name for f in schema if f.name not in columns and not pyarrow.types.is_nested(f.type)]
            frame = parquet.read(plain).to_pandas().reset_index(drop=True).reindex(range(counts.num_rows))
            if f"{column}.path" in [parquet.schema.column(at).path for at in range(counts.num_columns)]:
                paths = parquet.read([f"{column}.path"]).flatten().column(0)
                frame = frame if paths.null_count or "id" in frame else frame.assign(id=paths.to_pylist())
        features = (
            json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        )
        for name in plain:
            if isinstance(features.get(name), dict) and (classes := features[name].get("names")):
                frame[name] = frame[name].map(dict(enumerate(classes)))
        frames.append(frame)
        for group in range(counts.num_row_groups):
            file.check_expansion(counts.row_group(group).total_byte_size)
            entries += [
                Entry(file, "parquet", (group, row, column))
                for row in range(counts.row_group(group).num_rows)
            ]
    joined = pd.concat(frames, ignore_index=True)
    table = frame_table(joined if len(joined.columns) else joined.assign(id=joined.index), files[0].name)
    items = described(table, reading, "images", id_column(table, []), list(range(len(table.names))))
    return replace(items, rows=entries)
