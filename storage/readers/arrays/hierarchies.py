"""HDF5 files and zarr folders: trees of arrays, whose rows the workers read for themselves."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.storage.core.files import S3_OPTIONS
from nearfar.storage.readers.arrays.variables import Variable
from nearfar.storage.readers.items import TEXT, LazyRows, as_text, library
from nearfar.storage.readers.locations import File

Opener = Callable[[], AbstractContextManager[Any]]


@contextmanager
def open_hdf5(file: File) -> Iterator[Any]:
    h5py = library("h5py", "nearfar[formats]", "HDF5")
    with file.seekable() as stream, h5py.File(stream, "r") as root:
        yield root


@contextmanager
def open_zarr(folder: File) -> Iterator[Any]:
    import zarr

    options = S3_OPTIONS if folder.url.startswith("s3://") else None
    yield zarr.open(folder.url, mode="r", storage_options=options)


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def nodes(group: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every array and group below, by its path. Links, which may lead to other files, are not followed."""
    if is_array(group):
        yield path, group
    elif hasattr(group, "visititems"):
        found: list[tuple[str, Any]] = []
        group.visititems(lambda name, node: found.append((name, node)))
        yield from found
    else:
        yield from sorted(group.members(max_depth=None), key=lambda member: member[0])


def tree_variables(root: Any, file: File, opener: Opener) -> dict[str, Variable]:
    """A group that holds a compressed sparse matrix, as AnnData and h5sparse write it, is one variable."""
    variables: dict[str, Variable] = {}
    for path, node in nodes(root):
        if path.rpartition("/")[0] in variables:
            continue
        if is_array(node):
            _check_plain(node, path, file)
            dtype = TEXT if node.dtype.kind == "O" else node.dtype
            variables[path] = Variable(node.shape or (), dtype, partial(_rows, node, path, file, opener))
        elif layout := _sparse_layout(node):
            for name, part in nodes(node):
                _check_plain(part, f"{path}/{name}", file)
            shape = tuple(map(int, node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"]))
            parts = [node[name] for name in ("data", "indices", "indptr")]
            variables[path] = Variable(shape, parts[0].dtype, partial(compressed, layout, parts, shape, file))
    return variables


def compressed(layout: str, parts: list[Any], shape: tuple[int, ...], file: File) -> Any:
    """From the values, their indices, and where each row (csr) or column (csc) starts."""
    file.check_expansion(8 * shape[0] + sum(8 * math.prod(part.shape) for part in parts))
    build = sparse.csr_array if layout == "csr" else sparse.csc_array
    matrix = build(tuple(np.asarray(part[:]) for part in parts), shape=shape)
    matrix.check_format()  # SciPy's loops trust the indices
    return matrix


def _sparse_layout(group: Any) -> str | None:
    named = as_text([group.attrs.get("encoding-type", group.attrs.get("h5sparse_format", ""))])[0]
    return named[:3] if named in ("csr", "csc", "csr_matrix", "csc_matrix") else None


def _check_plain(array: Any, path: str, file: File) -> None:
    if hasattr(array, "metadata"):
        described = array.metadata.to_dict()
        if any("pickle" in str(described.get(key)).lower() for key in ("filters", "compressor", "codecs")):
            raise BadInput(f"{file.name}/{path} holds pickled objects, which are never loaded.")
    elif is_array(array) and array.external:
        raise BadInput(f"{file.name} keeps {path!r} in other files. Save it as one file.")


def _rows(array: Any, path: str, file: File, opener: Opener) -> Any:
    shape = tuple(array.shape or ())
    file.check_expansion(math.prod(shape) * array.dtype.itemsize)
    if len(shape) < 2 or array.dtype.kind not in "biuf":
        return np.asarray(array[...])
    return LazyRows(shape, array.dtype, partial(_open_node, opener, path))


@contextmanager
def _open_node(opener: Opener, path: str) -> Iterator[Any]:
    with opener() as root:
        yield root[path] if path else root
