"""A store that an earlier release wrote opens whole. The archives are never written again.

format-1.zip holds, without its report, the run of

    nearfar compare swiss-roll:n=40 --preprocess z -m pca -m som:grid=3x3 -m tsne:perplexity=5
"""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from commands import nearfar as command

import nearfar
from nearfar.storage.core import upkeep


@pytest.fixture
def store(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "store")
    return tmp_path / "store"


def test_a_store_of_format_1_gives_its_maps_scores_and_rows(store, tmp_path):
    run, plain = nearfar.open_store(store).run(), zarr.open_group(store, mode="r")
    assert upkeep.verify(run.store) == (len(list(store.glob("[!r]*/*/zarr.json"))), [])
    command("export", "last", "--data", "-o", tmp_path / "rows.npy", "--store", store)
    rows = np.load(tmp_path / "rows.npy")
    assert np.allclose(rows.std(axis=0), 1)
    assert [result["name"] for result in run.results] == ["pca", "som", "tsne"]
    for result in run.results:
        coordinates = run.coordinates(result["name"])
        assert np.array_equal(coordinates, plain[result["embedding"]]["coordinates"][:])
        assert nearfar.assess(rows, coordinates).scores["rnx_auc"] == pytest.approx(
            result["scores"]["rnx_auc"]
        )


def test_a_store_of_format_1_places_items_and_draws_its_report(store):
    run = nearfar.open_store(store).run()
    for name in ("pca", "som", "tsne"):
        assert np.allclose(run.place("swiss-roll:n=40", name), run.coordinates(name))
    command("report", "last", "--store", store)
    assert "tsne" in Path(run.report).read_text()


def test_a_store_of_format_1_takes_new_runs_and_loses_nothing_to_them_or_to_gc(store, shared, tmp_path):
    old = nearfar.open_store(store).run()
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    # The old bank is the source, so the new stages read what the old release wrote.
    new = nearfar.compare(old.record.sources[0].bank, "pca", preprocess=["z"], store=store)
    np.testing.assert_allclose(new.coordinates(), old.coordinates("pca"), atol=1e-9)
    assert upkeep.collect(new.store).artifacts == upkeep.verify(new.store)[1] == []
    assert before == {path: path.read_bytes() for path in before}
    command("export", old.id, "-m", "tsne", "-o", tmp_path / "map.csv", "--store", store)
    header, *lines = csv.reader((tmp_path / "map.csv").read_text().splitlines())
    assert (header[0], header[-2:]) == ("id", ["dim1", "dim2"])
    np.testing.assert_array_equal(np.array(lines)[:, -2:].astype(float), old.coordinates("tsne"))
