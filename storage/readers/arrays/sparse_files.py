"""Sparse matrices in text files: Matrix Market and svmlight."""

import io
import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import array_items
from nearfar.storage.readers.items import Items, as_text, naming
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.tables.cells import MOST_COLUMNS
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.readers.tables.numbers import has_fractions

SVMLIGHT = (".svmlight", ".svm", ".libsvm")
_SVMLIGHT_LINE = re.compile(rb"[-+\d.e]+([ \t]+qid:\d+)?([ \t]+\d+:[-+\d.eE]+){2}")


def is_matrix_market(head: bytes) -> bool:
    return head.lower().startswith(b"%%matrixmarket")


def is_svmlight(file: File, head: bytes) -> bool:
    first = next((line for line in head.splitlines() if line.strip() and not line.startswith(b"#")), b"")
    return file.suffix in SVMLIGHT or bool(_SVMLIGHT_LINE.match(first))


def read_matrix_market(file: File) -> Any:
    from scipy.io import mminfo, mmread

    data = file.read()
    rows, _, entries, *_ = mminfo(io.BytesIO(data))
    file.check_expansion(8 * (rows + entries))
    matrix = mmread(io.BytesIO(data))
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix


def svmlight_items(file: File, known: Known | None) -> Items:
    """The features are named by their indices, since a file does not say where these start or end."""
    from sklearn.datasets import load_svmlight_file

    data = file.read()
    try:
        matrix, classes = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except ValueError as error:
        raise BadInput(
            f"{file.name} must have lines of LABEL INDEX:VALUE ..., in rising order: {error}"
        ) from None
    matrix, warnings = sparse.csr_array(matrix), []
    first, stop = int(not (matrix.indices == 0).any()), matrix.shape[1]
    if known and known.names[0] in ("0", "1"):
        first, stop = int(known.names[0]), int(known.names[0]) + len(known.names)
        if extra := ((matrix.indices < first) | (matrix.indices >= stop)).sum():
            sentence = f"Values of features that the map does not have were left out ({extra})."
            warnings.append(Note("features-unknown", sentence, count=int(extra)))
        matrix.resize((matrix.shape[0], stop))
    items = array_items(matrix[:, first:], file.name).warning(*warnings)
    lines = enumerate(io.BytesIO(data), 1)
    if remarks := [f"line {number}" for number, line in lines if line.lstrip().startswith(b"#")]:
        items = items.noting(naming("lines-skipped", "Skipped as a title or a remark", remarks))
    names = np.arange(first, stop).astype(str).tolist() if stop <= MOST_COLUMNS else None
    if has_fractions(classes):  # the targets of a regression
        return replace(items, columns={"target": classes}, feature_names=names)
    return replace(items, labels=as_text(classes) if np.ptp(classes) else None, feature_names=names)
