"""The store on a real S3 server."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from seaweed import s3  # noqa: F401

from nearfar.errors import BadInput, StoreError
from nearfar.storage.core import files, lease, upkeep
from nearfar.storage.core.records import new_run
from nearfar.storage.core.runs import save_run
from nearfar.storage.core.store import Store, make_ref

REF = make_ref("segments", "a test")
# ruff: noqa: F811


def build(draft):
    draft.write("rows", np.arange(6.0).reshape(3, 2))
    return {"items": 3}


def test_a_one_chunk_artifact_takes_at_most_12_requests_and_its_reuse_5(s3, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 3600)  # else a slow machine would add requests
    monkeypatch.setattr(lease, "LIFETIME", 7200)
    with Store.open(f"{s3.url}/maps", create=True).pinning() as store:
        for most, reused in ((12, False), (5, True)):
            s3.requests.clear()
            assert store.obtain(REF, build)[1] == reused
            assert len(s3.requests) <= most
    assert store.get(REF).read("rows").sum() == 15


def test_a_lost_conditional_write_is_no_error(s3):
    own = Store.open(s3.url, create=True).files
    assert [own.create("x", b"first"), own.create("x", b"second"), own.read("x")] == [True, False, b"first"]


def test_of_many_writers_at_once_one_builds(s3):
    store = Store.open(s3.url, create=True)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(store.obtain, [REF] * 4, [build] * 4))
    assert sorted(reused for _, reused in found) == [False, True, True, True]


def test_a_write_that_overlaps_another_is_tried_again_but_not_for_ever(s3, monkeypatch):
    own, conflicts = Store.open(s3.url, create=True).files, [(409, "ConditionalRequestConflict")] * 2
    monkeypatch.setattr(files, "CONFLICT_WAITS", (0, 0, 0))
    s3.intercept = lambda method, path, headers: method == "PUT" and conflicts and conflicts.pop()
    assert (own.create("x", b"mine"), own.read("x"), conflicts) == (True, b"mine", [])
    s3.intercept = lambda method, path, headers: (409, "ConditionalRequestConflict")
    with pytest.raises(StoreError, match="met another"):
        own.create("y", b"mine")


@pytest.mark.parametrize("prefix", ["trip [2024]", "a*b/c+d & é"])
def test_gc_frees_the_bytes_that_it_reports_whatever_the_prefix(s3, prefix):
    store, beside = (Store.open(f"{s3.url}/{name}", create=True) for name in (prefix, "trip 2"))
    for one in (store, beside):
        one.obtain(REF, build)
    s3.fs.pipe_file(store.files.url_of("segments/.DS_Store"), b"x")

    def size():
        return sum(one["size"] for one in s3.fs.find(s3.url, detail=True).values())

    before, collected = size(), upkeep.collect(store)
    assert (collected.artifacts, collected.bytes) == ([REF], before - size())
    assert (upkeep.collect(store).artifacts, upkeep.disk_usage(store)["segments"]["count"]) == ([], 0)
    assert upkeep.verify(beside) == (1, [])


def test_a_listing_goes_past_its_first_page(s3, monkeypatch):
    monkeypatch.setattr(files, "KEYS_AT_ONCE", 3)
    own = Store.open(s3.url, create=True).files
    s3.fs.pipe({own.url_of(f"many/{at}"): b"" for at in range(8)})
    assert len(own.names("many")) == 8
    own.remove_folder("many")
    assert own.stats("many") == {}


def test_a_store_that_was_deleted_says_so(s3):
    store = Store.open(f"{s3.url}/maps", create=True)
    with pytest.raises(StoreError, match="was deleted"), store.writing(REF) as draft:
        attrs = build(draft)
        s3.fs.rm(f"{s3.url}/maps", recursive=True)
        draft.complete(attrs)
    with pytest.raises(StoreError, match="was deleted"):
        save_run(store, new_run())


def test_a_writer_on_a_worker_notices_that_its_lease_was_taken_over(s3):
    store = Store.open(s3.url, create=True)
    with store.writing(REF) as draft:
        copy = pickle.loads(pickle.dumps(draft))
        successor = replace(draft.lease, generation=1, token="another")
        store.files.write(successor.path, successor.claim())
        with pytest.raises(StoreError, match="took over"):
            build(copy)


def test_the_options_of_the_store_travel_to_workers_and_show_nowhere(s3, monkeypatch):
    options = {"endpoint_url": s3.fs.endpoint_url, "key": "testing", "secret": "testing"}
    monkeypatch.setenv("NEARFAR_STORE_OPTIONS", json.dumps(options))
    store = Store.open(s3.url, create=True)
    monkeypatch.delenv("NEARFAR_STORE_OPTIONS")
    artifact, _ = pickle.loads(pickle.dumps(store)).obtain(REF, build)
    assert s3.requests == []  # none went to AWS_ENDPOINT_URL
    assert "testing" not in repr((store, artifact))
    monkeypatch.setenv("NEARFAR_STORE_OPTIONS", "secret=hunter2")
    with pytest.raises(BadInput, match="must be a JSON object") as error:
        Store.open(s3.url)
    assert "hunter2" not in str(error.value)
