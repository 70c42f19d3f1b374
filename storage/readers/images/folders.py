"""What describes image files: their folders, their names, and metadata files beside them."""

import re
from dataclasses import replace

import numpy as np

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT, Items, coded, each, listed, naming
from nearfar.storage.readers.locations import File, explained, printable
from nearfar.storage.readers.tables.features import described, labels_chosen
from nearfar.storage.readers.tables.frames import read_table
from nearfar.storage.readers.tables.table import LABEL_NAMES, Table
from nearfar.storage.reading import Reading

COIL_NAME = re.compile(r"(?:.*/)?obj(\d+)__(\d+)\.\w+", re.IGNORECASE)
SPLIT = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|pred|unlabell?ed)(set)?(?![a-z])",
    re.IGNORECASE,
)
# Folders that say what they hold, and so name no class.
HOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")


def with_folders(items: Items) -> Items:
    """With the labels and columns that the ids, which are paths, imply."""
    if all(map(COIL_NAME.fullmatch, each(items.ids))):
        things, poses = np.array([COIL_NAME.findall(name)[0] for name in each(items.ids)], TEXT).T
        note = Note("labels-from-names", "The labels are the objects in the file names.")
        return replace(items, labels=things, columns={"pose": poses.astype(np.int64)}).noting(note)
    paths, codes = coded(name.rpartition("/")[0] for name in each(items.ids))
    folders = [[part for part in path.split("/") if part and part.lower() not in HOLDERS] for path in paths]
    columns = {}
    for level in range(max(map(len, folders))):
        names = ["".join(parts[level : level + 1]) for parts in folders]
        if _are_splits(set(names) - {""}):
            if "split" not in columns:
                columns["split"] = np.array(names, TEXT)[codes]
        elif len(set(names)) > 1:
            if any(len(parts) > level + 1 for parts in folders):
                first = int("split" in columns and _are_splits({parts[0] for parts in folders if parts}))
                columns["folder"] = np.array(["/".join(parts[first:]) for parts in folders], TEXT)[codes]
            note = Note("labels-from-folders", "The labels are the subfolders.")
            return replace(items, labels=np.array(names, TEXT)[codes], columns=columns).noting(note)
    return replace(items, columns=columns)


def _are_splits(names: set[str]) -> bool:
    """train and test; or seg_train and seg_test, which differ in nothing else."""
    return all(map(SPLIT.search, names)) and len({SPLIT.sub("", name).lower() for name in names}) == 1


def with_metadata(items: Items, files: dict[str, File], reading: Reading) -> Items:
    """As in Hugging Face's image folders: `file_name` is a path from the metadata file's own folder."""
    places = {name: at for at, name in enumerate(each(items.ids))}
    cells: dict[str, np.ndarray] = {}
    absent = []
    for name, file in files.items():
        with explained(name):
            table = read_table(file)
        if (key := table.named(("file_name",))) is None:
            sentence = f"{name} was ignored, since it has no column file_name."
            items = items.warning(Note("metadata-ignored", sentence, name=name))
            continue
        folder = name.removesuffix(file.name)
        paths = [
            printable(folder + path.replace("\\", "/").removeprefix("./")) for path in each(table.text(key))
        ]
        rows = np.array([places.get(path, -1) for path in paths])
        absent += [path for path in paths if path not in places]
        for at, title in enumerate(table.titles):
            if at != key and title.partition("[")[0] not in table.vectors:
                column = cells.setdefault(title, np.zeros(len(places), TEXT))
                column[rows[rows >= 0]] = table.text(at)[rows >= 0]
        items = items.noting(*table.notes).warning(*table.warnings)
    if absent:
        items = items.warning(
            naming("metadata-unmatched", "The metadata names files that are not items", absent, 5)
        )
    if not cells:
        return items
    table = Table("the metadata", list(cells), list(cells.values()))
    columns = {title: table.colouring(at) for at, title in enumerate(table.titles)}
    items = replace(items, columns=items.columns | columns)
    items = items.noting(naming("metadata-read", "The images are described by", list(files), 3))
    if reading.label or (items.labels is not None and table.named(LABEL_NAMES) is None):
        return items
    found = described(table, reading, "images", None, list(range(len(cells))))
    if found.labels is None:
        return items
    (name,) = columns.keys() - found.columns.keys()
    return labelled_by(items, name).noting(labels_chosen(name))


def labelled_by(items: Items, column: str) -> Items:
    """With a column as the labels. Those that the paths gave become the column `folder`."""
    names = {name.lower(): name for name in items.columns}
    if (name := column if column in items.columns else names.get(column.lower())) is None:
        others = listed(list(items.columns)) or "their names"
        raise BadInput(f"{column} is not a file, and image files have no columns but {others}.")
    columns = {other: values for other, values in items.columns.items() if other != name}
    if any(note.code == "labels-from-folders" for note in items.notes) and items.labels is not None:
        columns.setdefault("folder", items.labels)
    notes = tuple(note for note in items.notes if not note.code.startswith("labels-from"))
    return replace(items, columns=columns, notes=notes).labelled(items.columns[name])
