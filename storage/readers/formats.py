"""From a file, or a folder's files, to the reader of their format."""

import re
from dataclasses import replace
from functools import partial

from nearfar.errors import BadInput
from nearfar.storage.readers import parts, texts
from nearfar.storage.readers.arrays import hierarchies, sparse_files
from nearfar.storage.readers.arrays.annotated import is_annotated, stored_annotated
from nearfar.storage.readers.arrays.arrays import is_idx, open_plain_array
from nearfar.storage.readers.arrays.matlab import matlab_variables
from nearfar.storage.readers.arrays.npz import npz_variables
from nearfar.storage.readers.images import galleries
from nearfar.storage.readers.inputs import (
    from_annotated,
    from_array,
    from_grid,
    from_table,
    from_variables,
    with_hints,
)
from nearfar.storage.readers.items import Items
from nearfar.storage.readers.locations import ZARR_MARKS, File
from nearfar.storage.readers.pairs import graphs
from nearfar.storage.readers.tables.cells import SPREADSHEETS, decoded, read_grid, sheet_names
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.readers.tables.table import TYPED_TABLES, read_table
from nearfar.storage.reading import Reading

HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".h5ad")
PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".ckpt", ".joblib", ".dill")
DELIMITED = (".csv", ".tsv", ".tab")
ADVICE = {
    (".xls", ".xlsb", ".ods", ".numbers"): "Save it as .xlsx or CSV.",
    (".rds", ".rda", ".rdata", ".sav", ".dta", ".sas7bdat", ".json", ".arff"): "Save it as CSV or Parquet.",
    (".bz2", ".xz", ".zst", ".7z", ".rar"): "Unpack it first.",
    (".pdf", ".doc", ".docx"): "Save it as plain text.",
}


def file_items(file: File, reading: Reading, known: Known | None) -> Items:
    if galleries.holds_pictures(file):
        return _pictures({file.name: file}, reading)
    head = file.head(4096)
    _refuse_foreign(file, head)
    if file.suffix == ".npy" or is_idx(file):
        return from_array(open_plain_array(file), file.name, reading, known)
    if file.suffix == ".npz":
        return from_variables(npz_variables(file), file.name, reading, known)
    if head.startswith(b"MATLAB") or (file.suffix == ".mat" and b"\0" in head):
        with matlab_variables(file) as variables:
            return from_variables(variables, file.name, reading, known)
    if file.suffix in HDF5 or head.startswith(b"\x89HDF"):
        return _tree(file, partial(hierarchies.open_hdf5, file), reading, known)
    if file.suffix in TYPED_TABLES:
        return from_table(read_table(file), reading, known, file)
    if file.suffix in SPREADSHEETS:
        return _spreadsheet(file, reading, known)
    return _text_file(file, head, reading, known)


def folder_items(url: str, files: dict[str, File], reading: Reading, known: Known | None) -> Items:
    if any(mark in files for mark in ZARR_MARKS):
        whole = File(url, sum(file.size for file in files.values()), "")
        return _tree(whole, partial(hierarchies.open_zarr, whole), reading, known)
    documents = [name for name, file in files.items() if texts.is_document(file)]
    tables = [file for file in files.values() if file.suffix in parts.PARTS]
    if reading.input == "text" and (len(documents) > len(tables) or not tables):
        reading.only(f"{reading.path}, which is a folder of documents", "input")
        return texts.folder_texts(files, reading, known)
    if not tables or (reading.input == "features" and any(map(galleries.holds_pictures, files.values()))):
        return _pictures(files, reading)
    found = parts.find_parts(files, reading.path)
    if len(found) == 1:
        return file_items(tables[0], reading, known).noting(f"The file that was read is {next(iter(found))}.")
    if tables[0].suffix != ".npy":
        used = () if tables[0].suffix in TYPED_TABLES else ("header", "decimal")
        table = parts.joined_table(found, reading.path, reading)
        items, names = from_table(table, reading, known, tables[0], *used), table.files
    else:
        rows, names, note = parts.joined_array(found)
        items = from_array(rows, reading.path, reading, known).noting(note)
    if names is None or reading.input not in ("features", "text"):
        return items
    if len(names) == len(found) and tables[0].suffix == ".npy":
        return replace(items, ids=names)
    return replace(items, columns={"file": names, **items.columns})


def _pictures(files: dict[str, File], reading: Reading) -> Items:
    if reading.input == "text":
        raise BadInput(
            f"Documents are read from a folder or a table. If {reading.path} holds some, unpack it."
        )
    items = galleries.picture_items(files, reading)
    in_columns = any(file.suffix in TYPED_TABLES for file in files.values())
    reading.only(f"{reading.path}, which holds images", "label", "drop", *["variable"] * in_columns)
    return items


def _refuse_foreign(file: File, head: bytes) -> None:
    if file.suffix in PICKLES or re.match(rb"\x80[\x02-\x05]", head):
        raise BadInput(
            f"{file.name} is a pickle, which can run code and is never loaded. "
            "Save the array with numpy.save, or the table as Parquet or CSV."
        )
    for suffixes, advice in ADVICE.items():
        if file.suffix in suffixes:
            raise BadInput(f"nearfar does not read {file.suffix} files, such as {file.name}. {advice}")


def _tree(file: File, opener: hierarchies.Opener, reading: Reading, known: Known | None) -> Items:
    with opener() as root:
        variables = hierarchies.tree_variables(root, file, opener)
        if is_annotated(root):
            return from_annotated(stored_annotated(root, variables, file), file.name, reading, known)
        return from_variables(variables, file.name, reading, known)


def _spreadsheet(file: File, reading: Reading, known: Known | None) -> Items:
    """`--variable` names a sheet, or a column, or both as SHEET/COLUMN."""
    sheet, column = reading.variable, None
    if sheet and sheet not in (sheets := sheet_names(file)):
        before, _, after = sheet.partition("/")
        if before in sheets:
            sheet, column = before, after
        elif len(sheets) == 1:
            sheet, column = None, sheet
    return from_grid(read_grid(file, sheet), file, reading.model_copy(update={"variable": column}), known)


def _text_file(file: File, head: bytes, reading: Reading, known: Known | None) -> Items:
    if sparse_files.is_matrix_market(head) or file.suffix == ".mtx":
        return from_array(sparse_files.read_matrix_market(file), file.name, reading, known)
    if sparse_files.is_svmlight(file, head):
        reading.only(f"{file.name}, which is in svmlight's format", *["input"] * (reading.input == "text"))
        items = sparse_files.svmlight_items(file, known)
        if reading.input == "text":
            return texts.count_items(items, file.name, reading.strict)
        return items if known else with_hints(items, file.name)
    if file.suffix in graphs.NETWORKS:
        return graphs.network_items(graphs.read_network(file), file.name, reading)
    tabbed = all(b"\t" in line.strip() for line in head.splitlines()[:-1] or [head])
    tabular = file.suffix in DELIMITED or tabbed or reading.variable or reading.label
    if reading.input == "text" and not tabular:
        reading.only(f"{file.name}, which has a document on each line", "input")
        return texts.line_texts(re.split(r"[\r\n]+", decoded(file.read(), file.name)), reading, known)
    return from_grid(read_grid(file, blanks=reading.input != "text"), file, reading, known)
