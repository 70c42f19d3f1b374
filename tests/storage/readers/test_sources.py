import functools
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from banks import bank_of, space_of, store_in
from commands import s3_environment
from scipy import io
from sources import read, saved

from nearfar.errors import BadInput

X = np.random.default_rng(0).normal(size=(30, 4))


@pytest.fixture
def folder(tmp_path):
    """One array in several formats."""
    folder = tmp_path / "sources"
    folder.mkdir()
    np.save(folder / "a.npy", X)
    np.savez(folder / "a.npz", x=X)
    np.savez_compressed(folder / "packed.npz", x=X)
    io.savemat(folder / "a.mat", {"x": X})
    zarr.create_array(folder / "a.zarr", data=X, chunks=(7, 4), zarr_format=2)
    with h5py.File(folder / "a.h5", "w") as file:
        file["group/x"] = X
    return folder


def test_one_array_has_one_content_in_every_format(folder, tmp_path):
    store = store_in(tmp_path)
    banks = [
        bank_of(store, source, sample=11) for source in (X, dask.array.from_array(X, 7), *folder.iterdir())
    ]
    assert len({bank.content for bank in banks}) == 1
    np.testing.assert_array_equal(banks[-1].rows[:], X[banks[-1].ids.astype(int)])


def test_a_source_that_changed_under_its_path_gives_a_new_bank(folder, tmp_path):
    store, array = store_in(tmp_path), zarr.open_array(folder / "a.zarr")
    assert bank_of(store, folder / "a.zarr").items == 30
    array[3] = 1
    assert bank_of(store, folder / "a.zarr").rows[3:4].tolist() == [[1] * 4]
    array.resize((29, 4))  # which changes no chunk
    assert bank_of(store, folder / "a.zarr").items == 29


def test_a_sample_of_a_matrix_or_a_graph_keeps_its_pairs(tmp_path):
    store, gaps = store_in(tmp_path), np.abs(np.subtract.outer(np.arange(9.0), np.arange(9)))
    bank = bank_of(store, pd.DataFrame(gaps), input="dissimilarity", sample=5)
    np.testing.assert_array_equal(bank.rows[:], gaps[np.ix_(*[bank.ids.astype(int)] * 2)])
    edges = saved(tmp_path / "e.txt", "".join(f"{node} {node + 1}\n" for node in range(8)))
    assert space_of(store, edges, input="graph", limit=6).items == 6


def test_sources_are_read_from_s3(folder, tmp_path, monkeypatch):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        environment = s3_environment(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        for name in os.environ.keys() - environment.keys():
            monkeypatch.delenv(name)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        s3 = s3fs.S3FileSystem()
        s3.mkdir("sources")
        s3.put(f"{folder}/", "sources", recursive=True)
        for name in ("a.npz", "a.h5", "a.zarr/", "*.npy"):
            np.testing.assert_array_equal(bank_of(store_in(tmp_path), f"s3://sources/{name}").rows[:], X)
        with pytest.raises(BadInput, match="nothing to read"):
            read("s3://sources/absent")
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()


def test_sources_are_read_from_the_web(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            np.testing.assert_array_equal(bank_of(store_in(tmp_path), f"{url}/a.npz?signed=yes").rows[:], X)
            with pytest.raises(BadInput, match="404"):
                read(f"{url}/absent.csv")
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.npy", {"drop": 1}, "--drop 1 does not apply to a.npy, which is an array"),
        ("a.npy", {"label": "species"}, "no file species, and no column"),
        ("a.npy", {"variable": "x"}, "--variable x does not apply"),
        ("a.npz", {"label": "species"}, "Unknown variable 'species'"),
        ("a.h5", {"missing": "drop"}, "--missing drop does not apply"),
        ("a.zarr", {"header": "no"}, "--header no does not apply"),
        ("a.csv", {"edges": "hops"}, "--edges hops does not apply"),
        ("a.csv", {"variable": "a"}, "--variable a does not apply"),
        ("a.csv", {"input": "graph", "label": "a"}, "no file a"),
        ("a.gml", {"input": "text"}, "--input text does not apply"),
        ("a.xls", {}, "Save it as .xlsx"),
        ("absent.csv", {}, "nothing to read at"),
        (".", {}, "several formats"),
    ],
)
def test_what_cannot_apply_is_refused_and_never_ignored(folder, name, options, message):
    for other, text in {"a.csv": "a,b\n1,2\n2,3\n", "a.gml": "graph [ node [ id 1 ] ]", "a.xls": ""}.items():
        saved(folder / other, text)
    with pytest.raises(BadInput, match=message):
        read(folder / name, **options)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("sphere:n=9", {"input": "graph"}, "--input graph does not apply"),
        ("digts", {}, "Did you mean 'digits'"),
        ([[1, 2], [3]], {}, "equally long row"),
        (np.arange(5), {}, r"shape \(5,\)"),
        (X.astype(complex), {}, "real numbers"),
        (["some words", "more words"], {}, "--input text"),
        (object(), {}, "real numbers"),
    ],
)
def test_names_and_objects_that_are_no_source_are_refused(source, options, message):
    with pytest.raises(BadInput, match=message):
        read(source, **options)
