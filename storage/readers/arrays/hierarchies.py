"""HDF5 files and zarr folders: trees of arrays, whose rows the workers read for themselves."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.storage.readers import remote
from nearfar.storage.readers.arrays.variables import Variable
from nearfar.storage.readers.items import TEXT, LazyRows, as_text
from nearfar.storage.readers.libraries import library
from nearfar.storage.readers.locations import File, local_file

Opener = Callable[[], AbstractContextManager[Any]]


@contextmanager
def open_hdf5(file: File, by_path: bool = False) -> Iterator[Any]:
    """From a stream it takes no lock, but HDF5 then looks for any other file in that same stream."""
    h5py = library("h5py", "HDF5")
    with nullcontext(file.url) if by_path else file.seekable() as source, h5py.File(source, "r") as root:
        yield root


def hdf5_opener(file: File) -> tuple[Opener, bool]:
    """How to open it, and whether all its arrays lie in the file itself."""
    with open_hdf5(file) as root:
        outward = [*_external_links(root), *(path for path, node in nodes(root) if _is_virtual(node))]
    if outward and (file.gzipped or not file.is_local):
        raise BadInput(
            f"{file.name} keeps {outward[0]!r} in other files, which are found only beside a plain local "
            "file. Copy them all to one folder, or save one file."
        )
    return partial(open_hdf5, file, bool(outward)), not outward


@contextmanager
def open_zarr(folder: File) -> Iterator[Any]:
    import zarr

    options = remote.settings(folder.url, folder.options) if remote.is_remote(folder.url) else None
    yield zarr.open(folder.url, mode="r", storage_options=options)


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def nodes(group: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every array and group below, by its path. Links are not followed."""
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
    for path, node in [*nodes(root), *_linked_nodes(root, file)]:
        _check_plain(node, path, file)
        if path.rpartition("/")[0] in variables:
            continue
        if is_array(node):
            dtype = TEXT if node.dtype.kind == "O" else node.dtype
            variables[path] = Variable(node.shape or (), dtype, partial(_rows, node, path, file, opener))
        elif layout := _sparse_layout(node):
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
        raise BadInput(f"{file.name} keeps {path!r} in other files, as raw bytes. Save it as one file.")
    elif _is_virtual(array):
        _check_sources(array, f"{path!r} in {file.name}")


def _is_virtual(node: Any) -> bool:
    return getattr(node, "is_virtual", False)


def _check_sources(array: Any, name: str) -> None:
    """HDF5 gives zeros, and no error, for any part of a virtual dataset that it cannot find."""
    h5py, own = library("h5py", "HDF5"), Path(array.file.filename)
    filled, layout = 0, array.id.get_create_plist()
    for at in range(layout.get_virtual_count()):
        given, inner = layout.get_virtual_filename(at), layout.get_virtual_dsetname(at)
        # HDF5 tries a whole path, and then the name alone beside the file.
        paths = [own] if given == "." else [own.parent / given, own.parent / Path(given).name]
        path = paths[0] if paths[0].is_file() or not Path(given).is_absolute() else paths[-1]
        if not path.is_file():
            raise BadInput(f"Rows of {name} lie in {given}, which is not there.")
        with h5py.File(path, "r") as other:
            source = other.get(inner)
            if not is_array(source) or source.is_virtual or source.external:
                raise BadInput(f"Rows of {name} should lie in {given}, which has no plain dataset {inner!r}.")
            wanted, count = (
                layout.get_virtual_srcspace(at),
                layout.get_virtual_vspace(at).get_select_npoints(),
            )
            whole = wanted.get_select_type() == h5py.h5s.SEL_ALL
            if source.size < count or (
                not whole and any(np.greater_equal(wanted.get_select_bounds()[1], source.shape))
            ):
                raise BadInput(f"Rows of {name} should lie in {given}, whose {inner!r} is too small.")
        filled += count
    if filled < array.size:
        raise BadInput(
            f"{name} is a virtual dataset, and {array.size - filled} of its values lie in no file."
        )


def _external_links(root: Any) -> dict[str, str]:
    """By its path, the file to which each link leads."""
    found: dict[str, str] = {}

    def visit(path: str, link: Any) -> None:
        if hasattr(link, "filename"):
            found[path] = link.filename

    if hasattr(root, "visititems_links"):
        root.visititems_links(visit)
    return found


def _linked_nodes(root: Any, file: File) -> Iterator[tuple[str, Any]]:
    for path, target in _external_links(root).items():
        if (node := root.get(path)) is None:
            raise BadInput(f"{path!r} in {file.name} is a link to {target}, where it is not to be found.")
        if not is_array(node):
            yield path, node
        yield from ((f"{path}/{name}".rstrip("/"), below) for name, below in nodes(node))


def _rows(array: Any, path: str, file: File, opener: Opener) -> Any:
    shape = tuple(array.shape or ())
    _holder(array, file).check_expansion(0 if _is_virtual(array) else math.prod(shape) * array.dtype.itemsize)
    if len(shape) < 2 or array.dtype.kind not in "biuf":
        return np.asarray(array[...])
    return LazyRows(shape, array.dtype, partial(_open_node, opener, path))


def _holder(array: Any, file: File) -> File:
    """The file in which the array lies, which is another where a link led to it."""
    return (hasattr(array, "file") and local_file(array.file.filename)) or file


@contextmanager
def _open_node(opener: Opener, path: str) -> Iterator[Any]:
    with opener() as root:
        yield root[path] if path else root
