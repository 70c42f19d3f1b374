import gzip
import io
import re
import zipfile

import dask.dataframe
import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sources import read, said, saved

from nearfar.errors import BadInput
from nearfar.storage.readers.tables.cells import MOST_COLUMNS
from nearfar.storage.readers.tables.features import Known
from nearfar.storage.readers.tables.numbers import readings

CLEAN = """name,mass,length,change,kind
Zoë,1200.5,3,-0.25,cat
Ann Lee,80.25,4,1.5,dog
Bo,7,1,-2,cat
Cy,2500,8,0.125,dog
Di,0.5,2,3,cat
"""
FRAME = pd.read_csv(io.StringIO(CLEAN))
HEAD, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
SEMICOLONS = CLEAN.replace(",", ";")

SAVED_AGAIN = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom and no last line end": "\ufeff" + CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200").replace("2500", "2.500"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("2500", '"2,500"'),
    "thousands spaces": CLEAN.replace("1200", "1\u00a0200"),
    "accountants": CLEAN.replace("-0.25", "(0.25)").replace("-2", "2-").replace("80.25", "$80.25"),
    "typographic": CLEAN.replace("-", "\u2212").replace("80", "\uff18\uff10").replace("0.125", "12.5%"),
    "blanks": CLEAN.replace("Ann Lee", '"Ann Lee"').replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "pandas index": FRAME.set_index("name").rename_axis(None).to_csv(),
    "r without a corner": CLEAN.removeprefix("name,"),
    "title and footer": f"Pets, 2020\n\n{CLEAN}\nSource: a survey\n",
    "comments": f"# Exported: 2015-07-16\n# Rows: 5\n{HEAD}# first batch\n{BODY}",
    "sep line": f"sep=;\n{SEMICOLONS}",
    "fence": f"```csv\n{CLEAN}```\n",
    "markdown": "".join(
        f"| {line.strip().replace(',', ' | ')} |\n" for line in [HEAD, "-,--:,--,:-,---", *LINES]
    ),
    "units": f"{HEAD},kg,m,%,\n{BODY}",
    "dashes for units": f"{HEAD},-,-,-,\n{BODY}",
    "groups": f"Who,Size,,Other,\n{CLEAN}",
    "total": f"{CLEAN}Total,3788.25,18,2.375,\n",
    "repeated header": HEAD + "".join(LINES[:2]) + HEAD + "".join(LINES[2:]),
    "empty margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()) + ",,,,,,,\n  \n",
    "accents apart": CLEAN.replace("ë", "e\u0308"),
    "padded with nul": CLEAN.replace("Bo", "Bo\0\0"),
}


def assert_is_clean(items):
    assert items.feature_names == ["mass", "length", "change"]
    np.testing.assert_array_equal(items.rows, FRAME[items.feature_names])
    assert (items.ids.tolist(), items.labels.tolist()) == (list(FRAME["name"]), list(FRAME["kind"]))


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_a_table_saved_in_another_way_gives_the_same_items(tmp_path, way):
    assert_is_clean(read(saved(tmp_path / "pets.CSV", SAVED_AGAIN[way])))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_encodings_of_spreadsheets_are_read(tmp_path, encoding):
    assert_is_clean(read(saved(tmp_path / "pets.txt", CLEAN, encoding)))


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    rows = [
        f"{name},{at}.25,\u22120.{at}32,2024-01-1{at}\n"
        for at, name in enumerate(["Zoë", "Ann Lee", *"abcdefgh"])
    ]
    items = read(saved(tmp_path / "a.csv", "name,mass,len,day\n" + "".join(rows)))
    assert (items.ids[0], items.rows[0].tolist()) == ("Zoë", [0.25, -0.032])


def test_typed_files_and_frames_give_the_same_items(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.set_index("name").to_parquet(tmp_path / "indexed.parquet")
    FRAME.to_feather(tmp_path / "a.feather")
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    records = FRAME.to_records(index=False, column_dtypes={"name": "U9", "kind": "U3"})
    np.save(tmp_path / "records.npy", records)
    frames = [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.to_dict("list"),
    ]
    for source in [*tmp_path.iterdir(), *frames, pyarrow.table(FRAME), dask.dataframe.from_pandas(FRAME, 2)]:
        assert_is_clean(read(source))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_parts_of_a_table_are_one_source(tmp_path, suffix):
    for number, part in ((2, FRAME[:2]), (10, FRAME[2:][FRAME.columns[::-1]])):
        getattr(part, f"to_{suffix}")(tmp_path / f"part{number}.{suffix}", index=False)
    saved(tmp_path / "_SUCCESS", "")
    assert_is_clean(read(tmp_path))
    assert read(tmp_path).columns["file"][2] == f"part10.{suffix}"
    getattr(FRAME[["mass", "length"]], f"to_{suffix}")(tmp_path / f"other.{suffix}", index=False)
    with pytest.raises(BadInput, match="must have the same columns"):
        read(tmp_path)
    assert_is_clean(read(tmp_path / "part*"))


def test_of_several_sheets_one_must_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME[:1].to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Pets", index=False)
    with pytest.raises(BadInput, match="--variable: Notes, Pets"):
        read(tmp_path / "a.xlsx")
    assert_is_clean(read(tmp_path / "a.xlsx", variable="Pets"))


def test_vectors_become_features_and_categories_do_not():
    vectors = np.arange(10.0).reshape(5, 2) ** 2
    items = read(pd.DataFrame({"v": vectors.tolist(), "batch": pd.Categorical([1, 2, 1, 2, 1])}))
    assert (items.rows.tolist(), items.feature_names) == (vectors.tolist(), ["v[0]", "v[1]"])
    assert items.labels.tolist() == list("12121")


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("0,1,2,3", True),
        ("1990,1995,2005,2020", True),
        ("a,b,c,d", True),
        ("5,1.5,7,2", False),
        ("1,2,3,4", False),
    ],
)
def test_a_first_row_of_numbers_is_a_header_only_if_it_is_a_scale(tmp_path, first, is_header):
    path = saved(tmp_path / "a.csv", f"{first}\n9,2.5,4,1\n3,8.5,1,6\n7,0.5,2,2\n")
    assert len(read(path).ids) == 4 - is_header
    assert len(read(path, header="yes").ids) == 3


@given(st.floats(-1e12, 1e12), st.integers(1, 6))
def test_a_number_is_read_in_either_convention(value, places):
    english = f"{value:,.{places}f}"
    german = english.translate(str.maketrans(",.", ".,"))
    assert readings(english)[0] == readings(german)[1] == float(english.replace(",", ""))


def test_a_mark_that_could_be_either_is_refused_until_it_is_given(tmp_path):
    path = saved(tmp_path / "a.csv", "a;b\n1,250;3\n2,500;4\n")
    with pytest.raises(BadInput, match=r"line 2, column 'a', holds '1,250'.*--decimal"):
        read(path)
    assert (read(path, decimal="point").rows[0, 0], read(path, decimal="comma").rows[0, 0]) == (1250, 1.25)


@pytest.mark.parametrize("gap", ["", "NA", "?", "#DIV/0!", "inf", "about 7"])
def test_a_gap_is_refused_by_line_and_column_or_dropped_or_imputed(tmp_path, gap):
    path = saved(tmp_path / "a.csv", CLEAN.replace("Bo,7", f"Bo,{gap}"))
    with pytest.raises(BadInput, match=r"line 4, column 'mass'.*--missing"):
        read(path)
    assert read(path, missing="drop").skipped.tolist() == [False, False, True, False, False]
    assert read(path, missing="impute").rows[2, 0] == (80.25 + 1200.5) / 2


def test_new_items_take_the_map_s_columns_and_medians():
    items = read(FRAME.assign(mass=np.nan), Known(["change", "Mass"], np.array([0, 42])), missing="impute")
    assert items.rows.tolist() == [[change, 42] for change in FRAME["change"]]
    with pytest.raises(BadInput, match="lacks features that the map was made from: age"):
        read(FRAME, Known(["mass", "age"], None))


def test_columns_are_chosen_by_name_or_number_and_kept_for_colouring():
    items = read(FRAME, label="3", drop="MASS")
    assert (items.feature_names, items.labels.tolist()) == (["change"], list("34182"))
    assert list(items.columns) == ["mass", "kind"]
    with pytest.raises(BadInput, match="Did you mean 'kind'"):
        read(FRAME, label="knid")


def test_a_fractional_index_is_a_measurement_and_not_an_id():
    assert read(FRAME.rename(columns={"change": "Index", "name": "who"})).rows.shape == (5, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEAD, "a header and no rows"),
        (CLEAN.replace("Ann Lee", "Lee, Ann"), "line 3, has 6 fields, and the header has 5"),
        (CLEAN.replace("Bo,", '"Bo,'), "line 4"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("".join(map(chr, range(128))) * 9, "neither in a format that nearfar reads"),
        (("1," * MOST_COLUMNS + "1\n") * 2, "the limit for a table"),
    ],
    ids=range(7),
)
def test_a_broken_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(saved(tmp_path / "a.csv", text))


def test_a_spreadsheet_that_declares_a_vast_size_is_refused(tmp_path):
    openpyxl.Workbook().save(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "a") as archive:
        archive.writestr("padding", "0")
        archive.getinfo("padding").file_size = 2**40
    with pytest.raises(BadInput, match="The limit is 200 times"):
        read(tmp_path / "a.xlsx")


def test_the_published_tables_agree_with_pandas(data):
    folder = data / "tables"
    glass, swiss = read(folder / "glass.data", drop=1, label=11), read(folder / "swiss.csv")
    np.testing.assert_array_equal(glass.rows, np.loadtxt(folder / "glass.data", delimiter=",")[:, 1:10])
    np.testing.assert_array_equal(swiss.rows, pd.read_csv(folder / "swiss.csv", index_col=0))
    assert (set(glass.labels), swiss.ids[0], glass.warnings) == (set("123567"), "Courtelary", ())
    assert all(flag in said(read(folder / "glass.data")) for flag in ("--drop 1", "--label 11"))
    assert "--label 1" in said(read(folder / "new-thyroid.data"))
    assert len(set(read(folder / "iris.data").labels)) == 3
    assert np.flatnonzero(read(folder / "fishcatch.csv", missing="drop").skipped).tolist() == [13]
