"""From a file, or a folder's files, to the reader of their format."""

import re
from dataclasses import replace
from functools import partial

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers import parts, texts
from nearfar.storage.readers.arrays import cell_ranger, hierarchies, sparse_files, word_vectors
from nearfar.storage.readers.arrays.annotated import is_annotated, stored_annotated
from nearfar.storage.readers.arrays.arrays import is_idx, open_plain_array
from nearfar.storage.readers.arrays.matlab import matlab_variables
from nearfar.storage.readers.arrays.npz import npz_variables
from nearfar.storage.readers.arrays.safetensors import tensor_variables
from nearfar.storage.readers.images import embedded, galleries
from nearfar.storage.readers.images.manifests import thumbnails_note
from nearfar.storage.readers.inputs import (
    MATRICES,
    from_annotated,
    from_array,
    from_grid,
    from_table,
    from_variables,
    with_hints,
)
from nearfar.storage.readers.items import Items, naming
from nearfar.storage.readers.listings import Listing
from nearfar.storage.readers.locations import ZARR_MARKS, File
from nearfar.storage.readers.memory import Memory
from nearfar.storage.readers.pairs import graphs, phylip
from nearfar.storage.readers.tables.cells import SPREADSHEETS, decoded, read_grid, sheet_names
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.readers.tables.frames import PARQUET, TYPED_TABLES, read_table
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


def file_items(file: File, reading: Reading, known: Known | None, memory: Memory | None) -> Items:
    alone = Listing.of([file], f"{file.folder}/")
    if galleries.holds_pictures(alone):
        return galleries.picture_items(alone, reading, memory)
    if file.suffix in PARQUET and not file.gzipped and embedded.picture_columns(file):
        return _with_pictures(alone, reading, known)
    if file.suffix == ".safetensors":  # its first bytes are a length, which may look like anything
        return from_variables(tensor_variables(file), file.name, reading, known)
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
        opener, self_contained = hierarchies.hdf5_opener(file)
        return replace(_tree(file, opener, reading, known), self_contained=self_contained)
    if file.suffix in TYPED_TABLES:
        return from_table(read_table(file), reading, known, {file.name: file})
    if file.suffix in SPREADSHEETS:
        return _spreadsheet(file, reading, known)
    return _text_file(file, head, reading, known)


def folder_items(
    url: str, files: Listing, reading: Reading, known: Known | None, memory: Memory | None
) -> Items:
    if any(mark in files for mark in ZARR_MARKS):
        whole = File.at(url, int(files.sizes.sum()), files.digest, files.options)
        return _tree(whole, partial(hierarchies.open_zarr, whole), reading, known)
    tables = files.having(parts.PARTS, gzipped=True)
    if reading.input == "text":
        named = files.by_name()
        if sum(map(texts.is_document, named.values())) > tables.sum() or not tables.any():
            reading.only(f"{reading.path}, which is a folder of documents", "input")
            return texts.folder_texts(named, reading, known)
    matrices = files.take(files.having([".mtx"], gzipped=True)).by_name()
    if counts := cell_ranger.only_matrix(matrices, reading.path):
        return file_items(counts, reading, known, memory)
    if not tables.any() or (reading.input == "features" and galleries.holds_pictures(files)):
        return galleries.picture_items(files, reading, memory)
    pictured = files.having(PARQUET)
    pictured[pictured] = [
        bool(embedded.picture_columns(files.file(at))) for at in pictured.nonzero()[0].tolist()
    ]
    if shards := files.take(pictured):
        items, read = _with_pictures(shards, reading, known), pictured
    else:
        items, read = (
            _parts(parts.find_parts(files.take(tables).by_name(), reading.path), reading, known),
            tables,
        )
    # Spark and Dask leave files such as _SUCCESS.
    others = [name for name in sorted(files.names[~read].tolist()) if name.rpartition("/")[2][0] != "_"]
    return items.noting(naming("files-ignored", "Files that were not read", others, 5)) if others else items


def _parts(found: dict[str, File], reading: Reading, known: Known | None) -> Items:
    (name, first), *_ = found.items()
    if len(found) == 1:
        note = Note("file-chosen", f"The file that was read is {name}.", name=name)
        return file_items(first, reading, known, None).noting(note)
    if first.suffix != ".npy":
        used = () if first.suffix in TYPED_TABLES else ("header", "decimal")
        table = parts.joined_table(found, reading.path, reading)
        items, names = from_table(table, reading, known, found, *used), table.files
    else:
        rows, names, note = parts.joined_array(found)
        items = from_array(rows, reading.path, reading, known).noting(note)
    if names is None or reading.input not in ("features", "text"):
        return items
    if len(names) == len(found) and first.suffix == ".npy":
        return replace(items, ids=names)
    return replace(items, columns={"file": names, **items.columns})


def _with_pictures(shards: Listing, reading: Reading, known: Known | None) -> Items:
    """Parquet with images. They are the items, unless the options or a map's features name other columns."""
    every = embedded.picture_columns(shards.file(0))
    columns, reading = embedded.without_dropped(every, reading)
    if reading.variable in every and reading.variable not in columns:
        raise BadInput(f"--variable and --drop both name the column {reading.variable}.")
    shown = bool(columns) and reading.input == "features" and not known
    if shown and reading.variable in (None, *columns):
        reading.only(f"{reading.path}, which holds images", "label", "drop", "variable")
        return embedded.embedded_items(shards, columns, reading)
    items = from_table(embedded.table_beside(shards, every[0], vectors=True), reading, known)
    if not shown:
        return items
    entries = embedded.embedded_entries(shards, columns[0])
    return replace(items, thumbnails=entries).noting(thumbnails_note(columns[0]))


def _refuse_foreign(file: File, head: bytes) -> None:
    if file.suffix in PICKLES or re.match(rb"\x80[\x02-\x05]", head):
        raise BadInput(
            f"{file.name} is a pickle, which can run code and is never loaded. "
            "Save the array with numpy.save or safetensors, or the table as Parquet or CSV."
        )
    for suffixes, advice in ADVICE.items():
        if file.suffix in suffixes:
            raise BadInput(f"nearfar does not read {file.suffix} files, such as {file.name}. {advice}")


def _tree(file: File, opener: hierarchies.Opener, reading: Reading, known: Known | None) -> Items:
    with opener() as root:
        variables = hierarchies.tree_variables(root, file, opener)
        if is_annotated(root):
            return from_annotated(stored_annotated(root, variables, file), file.name, reading, known)
        if counts := cell_ranger.hdf5_counts(root, file):
            return from_annotated(counts, file.name, reading, known)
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
        if counts := cell_ranger.folder_counts(file):
            return replace(from_annotated(counts, file.name, reading, known), self_contained=False)
        return from_array(sparse_files.read_matrix_market(file), file.name, reading, known)
    if sparse_files.is_svmlight(file, head):
        reading.only(f"{file.name}, which is in svmlight's format", inputs=("text",))
        items = sparse_files.svmlight_items(file, known)
        if reading.input == "text":
            return texts.count_items(items, file.name, reading.strict)
        return items if known else with_hints(items, file.name)
    if file.suffix in graphs.NETWORKS:
        return graphs.network_items(graphs.read_network(file), file.name, reading)
    if reading.input == "features" and word_vectors.is_word2vec(file, head):
        reading.only(f"{file.name}, which is in word2vec's format")
        return word_vectors.word_items(file)
    if reading.input in MATRICES and not known and (matrix := phylip.phylip_items(file, head, reading.input)):
        reading.only(f"{file.name}, which is in PHYLIP's format", "input")
        return matrix
    tabbed = all(b"\t" in line.strip() for line in head.splitlines()[:-1] or [head])
    tabular = file.suffix in DELIMITED or tabbed or reading.variable or reading.label
    if reading.input == "text" and not tabular:
        reading.only(f"{file.name}, which has a document on each line", "input")
        return texts.line_texts(re.split(r"[\r\n]+", decoded(file.read(), file.name)), reading, known)
    return from_grid(read_grid(file, blanks=reading.input != "text"), file, reading, known)
