"""AnnData: a matrix of cells by genes, with a table that describes the cells."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.arrays.hierarchies import is_array
from nearfar.storage.readers.arrays.variables import Variable, Variables
from nearfar.storage.readers.items import Items, as_text, distinct, naming
from nearfar.storage.readers.libraries import library
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.tables.features import LABELS_CHOSEN, described
from nearfar.storage.readers.tables.frames import frame_table
from nearfar.storage.reading import Reading

SLOTS = ("layers", "obsm", "obsp")


@dataclass(frozen=True)
class Annotated:
    variables: Variables  # X, raw/X, and those of the slots
    obs: Any  # a pandas data frame
    genes: np.ndarray  # the columns of X and of the layers
    notes: tuple[Note, ...] = ()

    def feature_names(self, variable: str) -> list[str] | None:
        named = variable == "X" or variable.startswith("layers/")
        return distinct(self.genes).tolist() if named else None


def is_annotated(root: Any) -> bool:
    return not is_array(root) and "obs" in root and "var" in root


def stored_annotated(root: Any, variables: Variables, file: File) -> Annotated:
    anndata = library("anndata", "AnnData")
    with warnings.catch_warnings(action="ignore"):  # that the layout is an old one
        if is_array(root["obs"]):  # before 0.7, and known only to the reader of whole files
            with file.seekable() as stream:
                return annotated(anndata.read_h5ad(stream))
        obs, var = (anndata.io.read_elem(root[name]) for name in ("obs", "var"))
    slots = [name for name in variables if name.rpartition("/")[0] in SLOTS or name in ("X", "raw/X")]
    return Annotated({name: variables[name] for name in slots}, obs, as_text(var.index.to_numpy()))


def annotated(data: Any) -> Annotated:
    """From an AnnData object."""
    arrays = {"X": data.X, "raw/X": None if data.raw is None else data.raw.X}
    arrays |= {f"{slot}/{name}": array for slot in SLOTS for name, array in getattr(data, slot).items()}
    variables = {
        name: Variable(array.shape, array.dtype, lambda array=array: _loaded(array))  # type: ignore[misc]
        for name, array in arrays.items()
        if is_array(array)
    }
    return Annotated(variables, data.obs, as_text(data.var_names.to_numpy()))


def with_cells(items: Items, obs: Any, source: str, reading: Reading) -> Items:
    if len(obs) != len(items.ids):
        raise BadInput(f"{source} describes {len(obs)} cells, but the array has {len(items.ids)} rows.")
    table = frame_table(obs.rename_axis("obs_names"), source)
    label = reading.label and reading.label.removeprefix("obs/")
    cells = described(
        table, reading.model_copy(update={"label": label}), "", 0, list(range(len(table.names)))
    )
    items = replace(items, ids=cells.ids, labels=cells.labels, columns=cells.columns)
    items = items.warning(*cells.warnings).noting(
        *(note for note in cells.notes if note.code == LABELS_CHOSEN)
    )
    advice = " --label makes one of them the labels." if items.labels is None else ""
    kept = naming("columns-kept", "Kept for colouring", list(items.columns), end=advice)
    return items.noting(kept) if items.columns else items


def _loaded(array: Any) -> Any:
    return array if sparse.issparse(array) or hasattr(array, "dask") else array[:]
