import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from natsort import natsort_keygen, ns
from sources import saved

from nearfar.storage.readers.listings import files_under
from nearfar.storage.readers.ordering import in_natural_order


@given(st.lists(st.text("aAbé09 1._-/", max_size=8), max_size=12))
def test_natural_order_is_natsorts_folder_by_folder(names):
    key = natsort_keygen(alg=ns.IGNORECASE)
    rows = [(name, -at) for at, name in enumerate(names)]
    expected = sorted(rows, key=lambda row: ([key(part) for part in row[0].split("/")], row[0]))
    assert list(in_natural_order(rows)) == expected


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("trip [2024]", ["a.png", "b/c.png"]),
        ("trip [2024]/*.png", ["a.png"]),
        ("trip [2-3]", ["trip 2/d.png"]),
        ("*/b", ["trip [2024]/b/c.png"]),
        ("**/c.png", ["trip [2024]/b/c.png"]),
    ],
)
def test_brackets_are_no_glob_where_the_path_exists(tmp_path, source, names):
    for name in ("trip [2024]/a.png", "trip [2024]/b/c.png", "trip [2024]/.hidden", "trip 2/d.png"):
        saved(tmp_path / name, "")
    assert files_under(f"{tmp_path}/{source}").names.tolist() == names


def test_names_that_are_printed_alike_stay_two_files(tmp_path):
    for at, name in enumerate(("\u00e9", "e\u0301")):
        saved(tmp_path / name, str(at))
    files = files_under(str(tmp_path)).take(np.array([1, 0]))
    assert {files.file(at).read() for at in range(2)} == {b"0", b"1"}
