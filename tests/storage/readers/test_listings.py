import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from natsort import natsort_keygen, ns
from sources import saved

from nearfar.storage.readers.items import TEXT
from nearfar.storage.readers.listings import files_under, natural_order


@given(st.lists(st.text("aAbé09 1._-/", max_size=8), max_size=12))
def test_natural_order_is_natsorts_folder_by_folder(names):
    key = natsort_keygen(alg=ns.IGNORECASE)
    expected = sorted(names, key=lambda name: ([key(part) for part in name.split("/")], name))
    assert [names[at] for at in natural_order(np.array(names, TEXT))] == expected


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
    assert sorted(files_under(f"{tmp_path}/{source}").names.tolist()) == names


def test_names_that_are_printed_alike_stay_two_files(tmp_path):
    for at, name in enumerate(("\u00e9", "e\u0301")):
        saved(tmp_path / name, str(at))
    files = files_under(str(tmp_path)).take(np.array([1, 0]))
    assert {files.file(at).read() for at in range(2)} == {b"0", b"1"}
