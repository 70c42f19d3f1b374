import hashlib
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sources import read

from nearfar.storage.datasets.classic_tables import SPECIES
from nearfar.storage.datasets.named import NAMED, NamedSet, fetch


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def served(data, tmp_path, monkeypatch):
    """A folder behind a local web server, its URL, and an empty NEARFAR_DATA."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.setenv("NEARFAR_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "file", "features", "classes"),
    [("thyroid", "new-thyroid.data", slice(1, 6), 3), ("glass", "glass.data", slice(1, 10), 6)],
)
def test_a_table_holds_its_files_features_without_id_or_class(data, name, file, features, classes):
    items = read(name)
    np.testing.assert_allclose(items.rows, np.loadtxt(data / "tables" / file, delimiter=",")[:, features])
    assert len(set(items.labels)) == classes


def test_the_digits_are_those_that_scikit_learn_loads():
    items, expected = read("digits"), load_digits()
    np.testing.assert_array_equal(np.reshape(items.rows, (-1, 8, 8)), expected.images)
    assert items.labels.tolist() == [str(digit) for digit in expected.target]


def test_glass_has_the_ids_of_its_file(data):
    assert read("glass").ids.tolist() == [str(number) for number in range(1, 215)]


def test_the_two_fish_without_a_usable_weight_have_none(data):
    assert np.flatnonzero(pd.read_csv(fetch(NAMED["fish"])[0])["weight"].isna()).tolist() == [13, 46]


def test_the_fish_table_is_downloaded_in_the_archives_layout(data, served):
    fish = pd.read_csv(data / "tables/fishcatch.csv")
    fish.insert(0, "code", fish.pop("Species").map(SPECIES.index) + 1)
    lines = fish.assign(sex=np.nan).to_string(header=False, na_rep="NA")
    (served[0] / "fishcatch.dat.txt").write_text(lines)
    table = pd.read_csv(fetch(replace(NAMED["fish"], url=served[1]))[0])
    assert (table.shape, table["class"].value_counts()["Perch"]) == ((159, 7), 56)


def test_a_download_with_one_wrong_value_is_discarded(data, served, tmp_path):
    glass = replace(NAMED["glass"], url=served[1])
    (served[0] / "glass.data").write_text(
        (data / "tables/glass.data").read_text().replace("13.64", "13.65", 1)
    )
    with pytest.raises(ValueError, match="does not match its checksum"):
        fetch(glass)
    assert list((tmp_path / "data/tables").iterdir()) == []
    shutil.copy(served[0] / "glass.data", tmp_path / "data/tables")
    with pytest.raises(ValueError, match="does not hold the expected values"):
        fetch(glass)


def test_a_file_is_downloaded_once_and_only_kept_if_it_matches_its_checksum(served, tmp_path):
    (served[0] / "a.bin").write_bytes(b"numbers")
    with pytest.raises(ValueError, match="does not match its checksum"):
        fetch(NamedSet(served[1], "set", {"a.bin": "0" * 64}))
    assert list((tmp_path / "data/set").iterdir()) == []
    with pytest.raises(ValueError, match=r"Cannot download .*404.*Save it yourself"):
        fetch(NamedSet(served[1], "set", {"absent.bin": "0" * 64}))
    named = NamedSet(served[1], "set", {"a.bin": hashlib.sha256(b"numbers").hexdigest()})
    assert fetch(named)[0].read_bytes() == b"numbers"
    (served[0] / "a.bin").unlink()
    assert fetch(named)[0].read_bytes() == b"numbers"
