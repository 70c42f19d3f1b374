import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from nearfar.storage.datasets.classic_tables import SPECIES
from nearfar.storage.datasets.named import NAMED, fetch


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
    table = pd.read_csv(fetch(NAMED[name])[0])
    np.testing.assert_allclose(
        table.iloc[:, :-1], np.loadtxt(data / "tables" / file, delimiter=",")[:, features]
    )
    assert table["class"].nunique() == classes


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
