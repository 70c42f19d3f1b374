import json
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearfar.errors import BadInput, StoreError
from nearfar.storage.core import chunks, lease
from nearfar.storage.core.artifact import Damaged
from nearfar.storage.core.store import Store, make_ref

REF = make_ref("graphs", "a test")


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store", create=True)


def writing(**arrays):
    def build(draft):
        for name, values in arrays.items():
            draft.write(name, values)
        return {"answer": 42}

    return build


def test_an_artifact_is_plain_zarr_with_its_zero_chunks(store):
    store.obtain(REF, writing(zeros=np.zeros((5, 2)), ids=np.array(["é", "<b>"])))
    group = zarr.open_group(store.files.url, mode="r")[REF]
    assert (group.attrs["answer"], group["ids"][:].tolist()) == (42, ["é", "<b>"])
    assert group["zeros"].nchunks_initialized == 1


@given(picks=st.lists(st.integers(0, 99), max_size=30), start=st.integers(0, 100), stop=st.integers(0, 100))
def test_stored_rows_slice_like_the_array(tmp_path, monkeypatch, picks, start, stop):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 200)
    values = np.random.default_rng(0).integers(3, size=(100, 4))
    stored, _ = Store.open(tmp_path, create=True).obtain(REF, writing(x=values, s=sparse.csr_array(values)))
    x, s = pickle.loads(pickle.dumps([stored.array("x"), stored.array("s")]))
    for items in (np.array(picks, int), slice(start, stop)):
        np.testing.assert_array_equal(x[items], values[items])
        np.testing.assert_array_equal(s[items].toarray(), values[items])


def test_an_interrupted_artifact_does_not_count_and_leaves_nothing_in_the_next(store):
    def interrupted(draft):
        draft.write("stale", np.ones(3))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.obtain(REF, interrupted)
    assert store.find(REF) is None
    assert store.obtain(REF, writing(x=np.ones(3)))[1] is False
    assert list(zarr.open_group(store.files.url_of(REF), mode="r")) == ["x"]


def flip_a_bit(path):
    """As a disk would, leaving the file's size and time alone."""
    stat, data = path.stat(), bytearray(path.read_bytes())
    data[3] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize("harm", [Path.unlink, flip_a_bit])
@pytest.mark.parametrize("file", ["x/c.0", "x/zarr.json"])
def test_damage_is_noticed_on_reading_and_then_rebuilt(store, harm, file):
    stored, _ = store.obtain(REF, writing(x=np.arange(9.0)))
    harm(Path(store.files.url_of(f"{REF}/{file}")))
    with pytest.raises(Damaged, match=file):
        stored.read("x")
    rebuilt, reused = store.obtain(REF, writing(x=np.arange(9.0)))
    assert (reused, rebuilt.read("x").sum()) == (False, 36)


def test_an_edited_score_does_not_pass_for_the_stored_one(store):
    store.obtain(REF, writing(x=np.ones(2)))
    mark = Path(store.files.url_of(f"{REF}/zarr.json"))
    mark.write_text(mark.read_text().replace('"answer": 42', '"answer": 43'))
    assert store.find(REF) is None


def test_of_many_writers_at_once_one_builds_and_the_others_reuse(store):
    def build(draft):
        time.sleep(0.05)
        draft.write("x", np.full(3, threading.get_ident()))
        return {}

    with ThreadPoolExecutor(6) as pool:
        for key in range(5):
            found = list(pool.map(store.obtain, [make_ref("graphs", key)] * 6, [build] * 6))
            assert sorted(reused for _, reused in found) == [False] + [True] * 5
            assert len({stored.content for stored, _ in found}) == 1


def test_a_writer_whose_lease_was_taken_over_can_write_no_more(store, monkeypatch):
    monkeypatch.setattr(lease, "LIFETIME", -1)
    with store.writing(REF) as paused:
        monkeypatch.undo()
        winner, _ = store.obtain(REF, writing(x=np.ones(3)))
        with pytest.raises(StoreError, match="took over"):
            paused.write("x", np.zeros(3))
    assert winner.read("x").sum() == 3


def test_a_folder_of_other_files_and_a_newer_format_are_refused(store, tmp_path):
    with pytest.raises(BadInput, match="holds other files"):
        Store.open(tmp_path, create=True)
    store.files.write("zarr.json", json.dumps({"attributes": {"nearfar_format": 99}}).encode())
    with pytest.raises(BadInput, match="format 99"):
        Store.open(store.files.url)
