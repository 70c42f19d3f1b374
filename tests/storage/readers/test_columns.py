"""Columns of vectors, and the types of the columns that are kept for colouring."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from banks import bank_of, store_in
from sources import read, saved

from nearfar.errors import BadInput
from nearfar.storage.exports import export_table

X = np.random.default_rng(0).normal(size=(20, 25)).round(5)
FRAME = pd.DataFrame({"text": [f"note {at}" for at in range(20)], "topic": ["cat", "dog"] * 10})
STARS = FRAME.assign(stars=np.arange(20) % 5, embedding=X.tolist())


@pytest.mark.parametrize(
    "cells",
    [X.tolist(), list(X), [list(row) for row in X], [str(row).replace(" ", "") for row in X.tolist()]],
    ids=["lists", "arrays", "lists of NumPy's floats", "pgvector"],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_vectors_written_as_text_are_features(tmp_path, cells, separator):
    FRAME.assign(embedding=cells).to_csv(tmp_path / "a.csv", index=False, sep=separator)
    items = read(tmp_path / "a.csv")
    np.testing.assert_array_equal(items.rows, X)
    assert (items.labels.tolist(), items.warnings) == (list(FRAME["topic"]), ())


def test_a_column_of_vectors_is_chosen_or_dropped_alike_in_every_format(tmp_path):
    STARS.to_csv(tmp_path / "a.csv", index=False)
    STARS.to_parquet(tmp_path / "a.parquet")
    STARS.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in (STARS, *tmp_path.iterdir()):
        chosen, both = read(source, variable="Embedding"), read(source)
        np.testing.assert_array_equal(chosen.rows, X)
        assert (chosen.columns["stars"].tolist(), chosen.warnings) == (list(STARS["stars"]), ())
        assert both.rows.shape == (20, 26) and "--variable embedding" in both.warnings[0]
        assert read(source, drop="embedding").feature_names == ["stars"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.5, 1.5]", "line 5, column 'embedding', holds 2 numbers, and the rows before it 25"),
        (str(np.arange(2000.0)), "shortened to '...'"),
        ("[1, 2, x]", "not a vector of numbers"),
        ("", "line 5, column 'embedding\\[0\\]', has no value"),
    ],
    ids=range(4),
)
def test_a_broken_vector_is_refused_by_its_line(tmp_path, cell, message):
    STARS.assign(embedding=[*X.tolist()[:3], cell, *X.tolist()[4:]]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(BadInput, match=message):
        read(tmp_path / "a.csv", variable="embedding")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("rows", [X * 1e-7, X.astype(np.float32), (X > 0).astype(np.uint8), X[:, :1]])
def test_an_exported_column_of_vectors_is_read_back(tmp_path, name, rows):
    ids, labels = np.arange(5, 25).astype(str), np.array(["1", "2"] * 10)
    export_table(tmp_path / name, [{"id": ids, "label": labels, "year": np.arange(20) % 7, "vector": rows}])
    items = read(tmp_path / name, variable="vector")
    np.testing.assert_array_equal(items.rows, rows)
    assert (items.ids.tolist(), items.labels.tolist()) == (ids.tolist(), labels.tolist())


def test_columns_keep_their_types_in_the_store(tmp_path):
    columns = {
        "serial": np.arange(4) + 2**60 + 1,
        "share": np.array([0.1, 0.2, 0.3, 0.7], np.float32),
        "sold": np.array([True, False, True, True]),
        "day": np.array(["2024-01-31", "NaT", "2024-01-31", "1999-12-01"], "M8[D]"),
        "time": np.array(["2024-01-31T10:00:00.25"] * 4, "M8[ms]"),
    }
    frame = pd.DataFrame({"x": [1.5, 2, 4, 3], **columns})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    store = store_in(tmp_path)
    for source, names in (
        (frame, columns),
        (tmp_path / "a.parquet", columns),
        (tmp_path / "a.csv", ["serial", "day", "time"]),
    ):
        found = bank_of(store, source, drop=["serial", "share", "sold"]).columns
        for name in names:
            np.testing.assert_array_equal(found[name], columns[name], strict=True)


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["31.01.2024", "01.02.2024"], ["2024-01-31", "2024-02-01"]),
        (["2024/01/31", "2024/02/01"], ["2024-01-31", "2024-02-01"]),
        (["31 Jan 2024", "1 Feb 2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/2024", "2/1/2024"], ["2024-01-31", "2024-02-01"]),
        (
            ["2024-01-31T23:30:00-01:00", "2024-02-01T00:00:00Z"],
            ["2024-02-01T00:30:00", "2024-02-01T00:00:00"],
        ),
        (["01/02/2024", "03/02/2024"], None),
        (["2024-01-31", "soon"], None),
    ],
)
def test_text_becomes_dates_only_where_it_has_one_meaning(tmp_path, cells, dates):
    path = saved(
        tmp_path / "a.csv", "id,x,when\n" + "".join(f"r{n},{n}.5,{c}\n" for n, c in enumerate(cells))
    )
    found = read(path).columns["when"]
    assert (found.dtype.kind, list(map(str, found))) == (("M", dates) if dates else ("T", cells))


def repeated(path, column, groups):
    table = pyarrow.table({"x": column})
    with pyarrow.parquet.ParquetWriter(path, table.schema, compression="zstd", store_schema=False) as writer:
        for _ in range(groups):
            writer.write_table(table)
    assert path.stat().st_size < 2**20
    return path


def test_parquet_that_expands_past_the_limit_is_refused_before_it_is_read(tmp_path):
    text = pyarrow.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["word " * 200_000])
    vectors = pyarrow.FixedSizeListArray.from_arrays(np.zeros(10**6, bool), 1000)
    for column, groups in ((text, 1), (vectors, 140)):
        with pytest.raises(BadInput, match="expands to over"):
            read(repeated(tmp_path / "a.parquet", column, groups))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_parquet_that_memory_cannot_hold_is_refused_before_it_is_read(tmp_path):
    path = repeated(tmp_path / "a.parquet", np.zeros(10**6, bool), 25)
    program = f"""
import psutil, pyarrow.parquet
from nearfar.storage.readers.locations import require_file
from nearfar.storage.readers.tables.frames import read_table
psutil.Process().rlimit(psutil.RLIMIT_AS, (psutil.Process().memory_info().vms + 1500 * 10**6,) * 2)
read_table(require_file({str(path)!r}))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "BadInput: a.parquet expands to about 3.0 GB" in done.stderr
