import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cloudpickle
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from banks import bank_of, space_of, store_in
from PIL import Image
from scipy import io
from sources import read, saved

from nearfar.dr_tasks.executor import Threads
from nearfar.errors import BadInput
from nearfar.storage.ingest.source import Request, ingest
from nearfar.storage.reading import Reading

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


def test_dask_and_zarr_arrays_are_read_by_the_workers(folder, tmp_path):
    sent = []

    def on_workers(function, blocks, *shared):
        sent.append(function)
        return (function(*cloudpickle.loads(cloudpickle.dumps((block, *shared)))) for block in blocks)

    with h5py.File(folder / "a.h5") as file:
        for data, travels in (
            (dask.array.from_array(X, 7) * 1, True),
            (zarr.open_array(folder / "a.zarr"), True),
            (dask.array.from_array(file["group/x"], 7), False),
            (zarr.array(X), False),
        ):
            sent.clear()
            request = Request(Reading(path="array", sample=11), data=data)
            bank = ingest(request, store_in(tmp_path), Threads(1).map, on_workers)[0]
            np.testing.assert_array_equal(bank.rows[:], X[bank.ids.astype(int)])
            assert bool(sent) == travels


def test_given_ids_name_the_items_of_data_in_memory(tmp_path):
    def bank(ids):
        request = Request(Reading(path="array", limit=3), data=X, ids=ids)
        return ingest(request, store_in(tmp_path), Threads(1).map, Threads(1).map)[0]

    assert bank(range(100, 130)).ids.tolist() == ["100", "101", "102"]
    for ids, message in (
        (["a"] * 29, "30 items"),
        (["a"] * 30, "'a' stands 30 times"),
        ([None] * 30, "empty"),
    ):
        with pytest.raises(BadInput, match=message):
            bank(ids)


def test_sources_are_read_from_the_web(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            np.testing.assert_array_equal(bank_of(store_in(tmp_path), f"{url}/a.npz?signed=yes").rows[:], X)
            Image.new("L", (8, 8)).save(folder / "a.png")
            assert bank_of(store_in(tmp_path), f"{url}/a.png?signed=yes").ids.tolist() == ["a.png"]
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
