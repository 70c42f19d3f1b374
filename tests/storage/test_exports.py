import csv
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from nearfar.storage import exports
from nearfar.storage.exports import csv_line, export_rows, export_table, spreadsheet_text

# Each text, and what a spreadsheet must be given for it. The page's guard is tested on the same file.
CASES = json.loads(Path(__file__).with_name("formula_cases.json").read_text())
TEXTS, GUARDED = map(list, zip(*CASES, strict=True))


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe():
    assert list(map(spreadsheet_text, TEXTS)) == GUARDED
    assert csv_line([-1.5, None, "a;b", "-x"]) == '-1.5,,"a;b",\'-x\n'


def test_ids_labels_and_names_stay_text_and_stay_in_their_cells(tmp_path):
    texts, rows = np.array(TEXTS, object), -np.eye(len(TEXTS))
    export_rows(tmp_path / "x.csv", rows, texts, texts, TEXTS)
    header, *lines = read_csv(tmp_path / "x.csv")
    assert header == ["id", "label", *GUARDED]
    assert [line[:2] for line in lines] == [[text, text] for text in GUARDED]
    np.testing.assert_array_equal(np.array([line[2:] for line in lines], float), rows)
    export_rows(tmp_path / "x.parquet", rows, texts, None)
    assert pq.read_table(tmp_path / "x.parquet")["id"].to_pylist() == TEXTS


class Sliced:
    """Refuses to give more than three values at once."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def __getitem__(self, span):
        assert span.stop - span.start <= 3
        return self.values[span]


@pytest.mark.parametrize("layout", [np.asfortranarray, sparse.csr_array])
def test_every_format_is_written_by_blocks(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(exports, "BLOCK_ROWS", 3)
    rows, ids = np.random.default_rng(0).random((8, 2), np.float32), np.array(list("abcdefgh"))
    for suffix in exports.SUFFIXES:
        export_rows(tmp_path / f"x{suffix}", Sliced(layout(rows)), Sliced(ids), None)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), rows, strict=True)
    np.testing.assert_array_equal(np.array(read_csv(tmp_path / "x.csv"))[1:, 1:].astype(np.float32), rows)
    table = pq.read_table(tmp_path / "x.parquet").to_pydict()
    assert table == {"id": ids.tolist(), "dim1": rows[:, 0].tolist(), "dim2": rows[:, 1].tolist()}


def test_a_table_keeps_its_types_and_gaps_over_blocks(tmp_path):
    blocks = [
        {"copy_of": np.array([text], object), "day": np.array([day], "M8[D]"), "new": np.array([True])}
        for text, day in ((None, "NaT"), ("a", "2024-05-01"))
    ]
    export_table(tmp_path / "x.csv", blocks)
    assert (tmp_path / "x.csv").read_text() == "copy_of,day,new\n,,True\na,2024-05-01,True\n"
    export_table(tmp_path / "x.parquet", blocks)
    table = pq.read_table(tmp_path / "x.parquet")
    assert [str(one.type) for one in table.schema] == ["string", "date32[day]", "bool"]
    assert [column.null_count for column in table.columns] == [1, 1, 0]
