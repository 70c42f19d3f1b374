"""Cell Ranger's counts, as a folder or as HDF5. Both hold genes by cells, and the cells are the items."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.storage.readers.arrays.annotated import Annotated
from nearfar.storage.readers.arrays.hierarchies import compressed, is_array
from nearfar.storage.readers.arrays.sparse_files import read_matrix_market
from nearfar.storage.readers.arrays.variables import Variable
from nearfar.storage.readers.items import TEXT, as_text, listed, naming
from nearfar.storage.readers.locations import File, find_file, is_web
from nearfar.storage.readers.tables.cells import decoded

GENES = "Gene Expression"
PARTS = ("data", "indices", "indptr")


def only_matrix(matrices: dict[str, File], source: str) -> File | None:
    """Of a folder's Matrix Market files, the one that has barcodes and features beside it."""
    found = {name: file for name, file in matrices.items() if _lists_beside(file)}
    if len(found) > 1:
        raise BadInput(
            f"{source} holds several of Cell Ranger's matrices. Name one: {listed(sorted(found))}."
        )
    return next(iter(found.values()), None)


def folder_counts(matrix: File) -> Annotated | None:
    """None unless barcodes and features stand beside the matrix, with the same start to their names."""
    if not (lists := _lists_beside(matrix)):
        return None
    barcodes, features = (
        [line.split("\t") for line in decoded(file.read(), file.name).splitlines() if line.strip()]
        for file in lists
    )
    names = [row[1] if len(row) > 1 else row[0] for row in features]
    kinds = [row[2] if len(row) > 2 else GENES for row in features]
    return _counts(
        lambda: read_matrix_market(matrix), [row[0] for row in barcodes], names, kinds, matrix.name
    )


def hdf5_counts(root: Any, file: File) -> Annotated | None:
    """From version 3 on the group is `matrix`. Before that it has the genome's name."""
    groups = [] if is_array(root) else [one for one in map(root.get, root) if one is not None]
    groups = [
        one for one in groups if not is_array(one) and all(n in one for n in ("barcodes", "shape", *PARTS))
    ]
    if not groups:
        return None
    if len(groups) > 1:
        raise BadInput(f"{file.name} holds counts for several genomes. Save them together as .h5ad.")
    (group,) = groups
    names = as_text(group["features/name" if "features" in group else "gene_names"][:])
    kinds = as_text(group["features/feature_type"][:]) if "features" in group else [GENES] * len(names)
    shape = tuple(map(int, group["shape"][:]))

    def load() -> Any:
        return compressed("csc", [group[name] for name in PARTS], shape, file)

    return _counts(load, as_text(group["barcodes"][:]), names, kinds, file.name)


def _counts(load: Callable[[], Any], barcodes: Any, names: Any, kinds: Any, source: str) -> Annotated:
    """Antibodies and guides are counted on other scales than genes, and are left out beside them."""
    import pandas as pd

    matrix, kinds = sparse.csr_array(load().T), np.array(kinds, TEXT)
    if matrix.shape != (len(barcodes), len(names)):
        raise BadInput(
            f"{source} has {matrix.shape[1]} rows and {matrix.shape[0]} columns, but there are {len(names)} "
            f"features and {len(barcodes)} barcodes."
        )
    kept = np.flatnonzero((kinds == GENES) | (GENES not in kinds))
    others = sorted(set(np.delete(kinds, kept).tolist()))
    notes = (naming("features-left-out", "Only genes are features. Left out", others),) if others else ()
    cells = pd.DataFrame(index=pd.Index(list(barcodes), dtype=object))
    return Annotated({"X": Variable.of(matrix[:, kept])}, cells, np.array(names, TEXT)[kept], notes)


def _lists_beside(matrix: File) -> tuple[File, File] | None:
    start, found, _ = matrix.url.rpartition("matrix.mtx")
    if not found or is_web(matrix.url):
        return None

    def beside(*names: str) -> File | None:
        urls = (f"{start}{name}.tsv{packed}" for name in names for packed in (".gz", ""))
        return next(filter(None, (find_file(url, matrix.options) for url in urls)), None)

    barcodes, features = beside("barcodes"), beside("features", "genes")
    return (barcodes, features) if barcodes and features else None
