"""Files that hold several arrays: which one holds the items, and which their labels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfar.errors import BadInput, unknown
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import in_memory
from nearfar.storage.readers.items import Items, as_column, as_text, distinct, listed
from nearfar.storage.readers.labels import with_labels
from nearfar.storage.readers.tables.features import ids_chosen, labels_chosen
from nearfar.storage.readers.tables.numbers import has_fractions
from nearfar.storage.readers.tables.table import LABEL_NAMES

DATA_NAMES = ("x", "data", "fea", "features", "images", "embeddings")
CLASS_NAMES = (*LABEL_NAMES, "targets", "y", "gnd")
NAME_NAMES = ("ids", "id", "names")


@dataclass(frozen=True)
class Variable:
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], Any]  # gives an array, a sparse matrix or LazyRows

    @classmethod
    def of(cls, array: Any) -> "Variable":
        return cls(tuple(array.shape), array.dtype, lambda: array)

    @property
    def length(self) -> int | None:
        """Of a vector, whether it lies as a row or as a column."""
        size = math.prod(self.shape)
        return size if size > 1 and size in self.shape else None

    @property
    def is_matrix(self) -> bool:
        return self.dtype.kind in "biuf" and self.length is None and math.prod(self.shape) > 1

    def vector(self) -> np.ndarray:
        values = in_memory(self.load())
        return (values.toarray() if hasattr(values, "toarray") else values).ravel()


Variables = Mapping[str, Variable]


def find_variable(variables: Variables, wanted: str) -> str:
    """By its path, in any letter case, or by the path's last part."""
    for spell in (str, str.lower, _stem):
        matches = [name for name in variables if spell(name) == spell(wanted.strip("/"))]
        if len(matches) == 1 and (spell is not _stem or "/" not in wanted.strip("/")):
            return matches[0]
    raise unknown("variable", wanted, list(variables)[:40])


def choose_variable(variables: Variables, source: str, wanted: str | None, square: bool) -> str:
    """`square`: whether the array should hold a value for each pair of items."""
    if wanted:
        return find_variable(variables, wanted)
    matrices = [name for name, found in variables.items() if found.is_matrix] or list(variables)
    squares = [name for name in matrices if variables[name].shape[:1] == variables[name].shape[1:]]
    usual = [name for name in matrices if name.lower() in DATA_NAMES]
    for candidates in (matrices, squares if square else usual):
        if len(candidates) == 1:
            return candidates[0]
    if not matrices:
        raise BadInput(f"{source} holds no array.")
    choices = [f"{name} ({sides(variables[name].shape)})" for name in matrices]
    raise BadInput(f"{source} holds several arrays. Choose one with --variable: {listed(choices, 30)}.")


def with_vectors(items: Items, variables: Variables, chosen: str, label: str | None) -> Items:
    """The vectors with a value for each item become its label, its id, or columns for colouring."""
    count, folder = len(items.ids), chosen.rpartition("/")[0]
    plain = {name: found for name, found in variables.items() if found.dtype.kind in "biufMSUT"}
    vectors = [name for name, found in plain.items() if found.length == count and name != chosen]
    vectors = [name for name in vectors if name.rpartition("/")[0] == folder] or vectors
    if label:
        label = find_variable(variables, label)
    elif label := _obvious_label(variables, vectors, chosen):
        items = items.noting(labels_chosen(label))
    if label:
        found = variables[label]
        items = with_labels(items, found.vector() if found.length else in_memory(found.load()), repr(label))
    elif turned := [
        n for n in plain if _stem(n) in CLASS_NAMES and plain[n].length == plain[chosen].shape[-1]
    ]:
        sentence = (
            f"The items are the {count} rows of {chosen!r}, but {turned[0]!r} has a value for each column. "
            "If the items are the columns, save the array transposed."
        )
        items = items.warning(Note("like-transposed", sentence, name=turned[0]))
    columns = {name: variables[name].vector() for name in vectors if name != label}
    if names := next((name for name in columns if _stem(name) in NAME_NAMES), None):
        items = replace(items, ids=distinct(as_text(columns.pop(names)))).noting(ids_chosen(names))
    return replace(items, columns={name: as_column(values) for name, values in columns.items()})


def sides(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _stem(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _obvious_label(variables: Variables, vectors: list[str], chosen: str) -> str | None:
    """One named as labels are, also beside the data's name (x_train, y_train), that holds classes."""
    part = _stem(chosen)
    for word in DATA_NAMES:
        part = "_".join("{}" if piece == word else piece for piece in part.split("_"))
    names = [part.replace("{}", word) for word in CLASS_NAMES]
    for wanted in (names, CLASS_NAMES):
        found = [name for name in vectors if _stem(name) in wanted]
        if len(found) == 1:
            values = variables[found[0]].vector()
            fractions = values.dtype.kind == "f" and has_fractions(values)
            return None if fractions else found[0]
    return None
