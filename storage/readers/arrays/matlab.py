"""MATLAB files: up to v7 by SciPy, and v7.3, which is HDF5 with the axes reversed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.storage.readers.arrays.hierarchies import compressed, is_array, nodes, open_hdf5
from nearfar.storage.readers.arrays.variables import Variable
from nearfar.storage.readers.items import TEXT, LazyRows, as_text
from nearfar.storage.readers.locations import File

NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")


@contextmanager
def matlab_variables(file: File) -> Iterator[dict[str, Variable]]:
    """A struct's fields are named struct/field."""
    from scipy.io import matlab

    with file.seekable() as stream:
        if matlab.matfile_version(stream)[0] < 2:
            full = [math.prod(shape) for _, shape, kind in matlab.whosmat(stream) if kind != "sparse"]
            file.check_expansion(sum(full))
            yield dict(_fields(matlab.loadmat(stream, simplify_cells=True), ""))
            return
    with open_hdf5(file) as root:
        found = ((path, _variable(node, path, file)) for path, node in nodes(root) if path[0] != "#")
        yield {path: variable for path, variable in found if variable}


def _item_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """MATLAB stacks pictures along the last axis: height x width x items."""
    axes = tuple(range(len(shape)))
    return (axes[-1], *axes[:-1]) if len(shape) > 2 and shape[-1] > max(shape[0], 4) else axes


def _fields(struct: dict[str, Any], prefix: str) -> Iterator[tuple[str, Variable]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}/")
        elif sparse.issparse(value):
            yield prefix + name, Variable.of(value)
        elif isinstance(value, np.ndarray) and not name.startswith("__"):
            if value.dtype.kind in "OU" and all(isinstance(cell, str) for cell in value.flat):
                value = np.strings.rstrip(value.astype(TEXT))  # rows of characters are padded
            yield prefix + name, Variable.of(value.transpose(_item_axes(value.shape)))


def _variable(node: Any, path: str, file: File) -> Variable | None:
    kind = as_text([node.attrs.get("MATLAB_class", "")])[0]
    if "MATLAB_sparse" in node.attrs and "data" in node:
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        parts = [node[name] for name in ("data", "ir", "jc")]
        return Variable(shape, parts[0].dtype, partial(compressed, "csc", parts, shape, file))
    if not is_array(node) or node.attrs.get("MATLAB_empty") or node.external or node.is_virtual:
        return None
    shape = node.shape[::-1]
    if kind == "char":
        return Variable(shape[:1], TEXT, lambda: np.array([_word(row) for row in node[...].T], TEXT))
    if kind == "cell":
        first = node.file[node[(0,) * node.ndim]]
        if as_text([first.attrs.get("MATLAB_class", "")])[0] != "char":
            return None
        return Variable(shape, TEXT, partial(_words, node))
    if not kind.startswith(NUMERIC_CLASSES):
        return None
    axes = _item_axes(shape)
    rows = LazyRows(tuple(shape[axis] for axis in axes), node.dtype, partial(_open_turned, file, path, axes))

    def load() -> LazyRows:
        file.check_expansion(node.nbytes)
        return rows

    return Variable(rows.shape, rows.dtype, load)


def _word(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip("\0 ")


def _words(cells: Any) -> np.ndarray:
    return np.array([_word(cells.file[cell][...]) for cell in cells[...].flat], TEXT)


@dataclass(frozen=True)
class _Turned:
    dataset: Any
    axes: tuple[int, ...]

    def __getitem__(self, rows: slice) -> np.ndarray:
        stored = self.dataset[rows] if self.axes[0] else self.dataset[..., rows]
        return np.ascontiguousarray(stored.T.transpose(self.axes))


@contextmanager
def _open_turned(file: File, path: str, axes: tuple[int, ...]) -> Iterator[_Turned]:
    with open_hdf5(file) as root:
        yield _Turned(root[path], axes)
