"""The schema against docs/schema.md and against `verify`. Run this file to write that page again."""

from pathlib import Path

import numpy as np
import pytest
import zarr

from nearfar.storage.core import schema, upkeep
from nearfar.storage.core.store import Store, make_ref

PAGE = Path(__file__).parents[3] / "docs/schema.md"
TYPES = {
    schema.FLOAT: "float",
    schema.INTEGER: "integer",
    schema.NUMBER: "number",
    schema.TEXT: "text",
    schema.ANY: "any",
}
INTRODUCTION = """# What each artifact holds

An artifact is the zarr group `KIND/KEY` in [the store](store.md). Within one artifact, axes of one name have
one length. A name with `*` stands for any number of arrays. A sparse array is a group of `data`, `indices`,
`indptr` and `shape`, in CSR form.

These tables are written from `storage/core/schema.py` by `python tests/storage/core/test_schema.py`.
"""


def page():
    lines = [INTRODUCTION]
    for name, kind in schema.KINDS.items():
        lines += [f"## `{name}`", "", f"{kind.meaning}.", "", "| Name | Is | Holds |", "| --- | --- | --- |"]
        for own, entry in [*kind.arrays.items(), *kind.attributes.items()]:
            if isinstance(entry, schema.Array):
                axes = f" ({', '.join(entry.axes)})" if entry.axes else ""
                what = f"{TYPES.get(entry.types, 'any')} array{axes}"
            else:
                what = "attribute"
            lines.append(f"| `{own}` | {what}{', optional' if entry.optional else ''} | {entry.meaning} |")
        lines.append("")
    return "\n".join(lines)


def test_the_docs_show_the_schema():
    assert PAGE.read_text() == page(), f"run: python {__file__}"


def stored(folder, kind, attrs, **arrays):
    def build(draft):
        for name, values in arrays.items():
            draft.write(name, values)
        return attrs

    store = Store.open(folder, create=True)
    return store, store.obtain(make_ref(kind, 0), build)[0]


MAP = {"recipe": {}, "loss": None, "facts": {}, "warnings": [], "seconds": 1.0}


def test_writers_and_readers_follow_the_schema(tmp_path):
    store, artifact = stored(tmp_path, "embeddings", MAP, coordinates=np.ones((3, 2)), history=np.ones(1))
    plain = zarr.open_array(tmp_path / artifact.ref / "coordinates")
    assert plain.metadata.dimension_names == ("item", "dimension")
    assert (artifact.attribute("origin"), artifact.optional("model/axes")) == (None, None)
    with pytest.raises(KeyError, match="no array 'labels'"):
        artifact.optional("labels")
    assert upkeep.verify(store) == (1, [])


@pytest.mark.parametrize(
    ("arrays", "fault"),
    [
        ({"segments": None}, "lacks the array segments"),
        ({"ids": np.arange(3)}, "ids has the type int64"),
        ({"offset": np.zeros((3, 1), int)}, "offset has the shape (3, 1)"),
        ({"columns/0": np.ones(2)}, "the axis item is 3 long in ids, and 2 elsewhere"),
        ({}, "lacks the attribute content"),
    ],
)
def test_verify_names_a_departure_from_the_schema(tmp_path, arrays, fault):
    sound = {"segments": ["a"], "segment": [0, 0, 0], "offset": [0, 1, 2], "ids": ["a", "b", "c"]}
    attrs = {name: None for name in schema.KINDS["banks"].attributes if arrays or name != "content"}
    given = {name: values for name, values in (sound | arrays).items() if values is not None}
    assert fault in upkeep.verify(stored(tmp_path, "banks", attrs, **given)[0])[1][0]


if __name__ == "__main__":
    PAGE.write_text(page())
