"""Nothing is lost to retention, to `gc`, to stray or damaged files, or to the deletion of work/."""

import errno
import os
import pickle
import shutil
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from nearfar.errors import StoreError
from nearfar.storage.core import collection, upkeep
from nearfar.storage.core.artifact import Damaged
from nearfar.storage.core.records import Result, RunRecord
from nearfar.storage.core.runs import all_runs, find_run, save_run
from nearfar.storage.core.store import Store, make_ref


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store", create=True)


def a_map(store, identity, needs=()):
    def build(draft):
        draft.write("coordinates", np.ones((3, 2)))
        draft.write("history", np.ones(0))
        draft.needs(needs)
        return {"recipe": {}, "loss": None, "facts": {}, "warnings": [], "seconds": 0}

    return store.obtain(make_ref("embeddings", identity), build)[0]


def a_run(store, day, status="done", **fields):
    """With one result, which has a map of its own if it is done."""
    result = Result(name="m", method="m", source="s", space="", dims=2, status=status, **fields)
    if status == "done":
        made = a_map(store, day)
        result.embedding, result.content = made.ref, made.content
    record = RunRecord(
        run=f"202001{day:02}-000000-abcd",
        started=f"2020-01-{day:02}T00:00:00+00:00",
        status="done" if status == "done" else "failed",
        study={"sources": []},
        results=[result],
    )
    save_run(store, record)
    return record.run


def test_runs_in_which_every_method_failed_do_not_push_out_the_last_good_one(store):
    old, good = a_run(store, 1), a_run(store, 2)
    failed = [a_run(store, 3, "failed"), a_run(store, 4, "refused")]
    assert upkeep.collect(store, keep_last=1).runs == [old]
    # A study's retention by age keeps it too.
    assert upkeep.collect(store, older_than=timedelta(days=1), spare=failed[1]).runs == failed[:1]
    assert [record.run for record in all_runs(store)] == [good, failed[1]]
    assert upkeep.verify(store) == (1, [])


def test_a_key_in_a_field_of_a_later_release_is_kept(store):
    a_run(store, 1, "failed", later=(ref := a_map(store, "later").ref))
    assert upkeep.collect(store).artifacts == []
    shutil.rmtree(store.files.url_of(ref))
    assert f"needs {ref}, which is missing" in upkeep.verify(store)[1][0]


def test_what_a_session_builds_or_finds_is_safe_until_it_ends(store):
    inner = a_map(store, "inner")
    found = a_map(store, "found", [inner.ref])
    with store.pinning() as session:
        built = a_map(pickle.loads(pickle.dumps(session)), "built")  # as on a worker
        assert session.find(found.ref)
        assert upkeep.collect(store, keep_last=0).artifacts == all_runs(store) == []
    assert set(upkeep.collect(store).artifacts) == {inner.ref, found.ref, built.ref}


def test_an_open_session_keeps_its_work_for_any_time_and_a_failed_one_for_a_day(store, monkeypatch):
    with pytest.raises(KeyError), store.pinning() as session:
        built = a_map(session, "built")
        with monkeypatch.context() as patch:
            patch.setattr(collection, "PIN_SECONDS", -60)
            assert upkeep.collect(store).artifacts == []
        raise KeyError
    assert upkeep.collect(store).artifacts == []
    monkeypatch.setattr(collection, "PIN_SECONDS", -60)
    assert (upkeep.collect(store).artifacts, store.files.stats("work/pins")) == ([built.ref], {})


def test_a_key_that_is_pinned_after_gc_chose_it_stays(store, monkeypatch):
    ref, exclusive = a_map(store, "late").ref, collection._exclusive

    def after_a_pin(store, ref):
        assert replace(store, run="session-late").find(ref)
        return exclusive(store, ref)

    monkeypatch.setattr(collection, "_exclusive", after_a_pin)
    assert upkeep.collect(store).artifacts == []
    assert store.find(ref)


def test_stray_files_in_every_folder_break_nothing_and_are_left_alone(store):
    runs, root = [a_run(store, 1), a_run(store, 2)], Path(store.files.url)
    with store.pinning() as session:
        a_map(session, "pinned")
        for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
            for name in (".DS_Store", "Thumbs.db"):
                (folder / name).write_bytes(b"\0")
        (root / "embeddings/my notes").mkdir()
        assert [record.run for record in all_runs(store)] == runs
        assert (find_run(store, "last").run, upkeep.verify(store)) == (runs[1], (3, []))
        assert upkeep.collect(store, keep_last=1).artifacts == [make_ref("embeddings", 1)]
    assert upkeep.disk_usage(store)["runs"]["count"] == 1
    assert (root / "embeddings/my notes").is_dir()


@pytest.mark.parametrize(("kept", "freed"), [(0, 1), (-9, 0)])
def test_a_damaged_record_is_named_hides_no_other_run_and_keeps_what_it_still_names(store, kept, freed):
    good, bad = a_run(store, 1), a_run(store, 2)
    file = Path(store.files.url_of(f"runs/{bad}/zarr.json"))
    file.write_bytes(file.read_bytes()[:kept])
    assert [(one.summary()["run"], one.status) for one in all_runs(store)] == [
        (good, "done"),
        (bad, "failed"),
    ]
    assert find_run(store, "last").run == good
    with pytest.raises(Damaged, match="is damaged"):
        find_run(store, bad)
    assert upkeep.verify(store)[1] == [f"runs/{bad} is damaged: its record zarr.json cannot be read"]
    collected = upkeep.collect(store, keep_last=1)
    assert (collected.runs, len(collected.artifacts)) == ([], freed)
    assert upkeep.collect(store, keep_last=0).runs == [good, bad]


def test_a_damaged_mark_or_lease_does_not_stop_gc(store):
    inner, spare = a_map(store, "inner"), a_map(store, "spare")
    mark = Path(store.files.url_of(f"{a_map(store, 1, [inner.ref]).ref}/zarr.json"))
    run = a_run(store, 1)
    mark.write_bytes(mark.read_bytes()[:-9])
    store.files.write(f"work/leases/runs/{run}/0", b'{"host": "a')
    assert upkeep.collect(store).artifacts == [spare.ref]


@contextmanager
def full_disk(monkeypatch):
    def opened(path, mode="r", *args, open=Path.open, **options):
        if "w" in mode:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open(path, mode, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", opened)
        yield


def test_gc_makes_room_on_a_full_disk_once_nothing_runs(store, monkeypatch):
    a_run(store, 1)
    spare = a_map(store, "spare")
    with store.pinning(), full_disk(monkeypatch), pytest.raises(StoreError, match="Stop the runs"):
        upkeep.collect(store)
    with full_disk(monkeypatch):
        assert upkeep.collect(store).artifacts == [spare.ref]
    assert upkeep.verify(store) == (1, [])


def test_a_renewed_key_outlives_work_and_an_earlier_release_s_is_adopted(store):
    ref, other, refit = (make_ref("embeddings", name) for name in "abc")
    shutil.rmtree(store.files.url_of("refits"))
    store.files.write(f"work/notes/{make_ref('refits', other)}", refit.encode())
    store = Store.open(store.files.url, create=True)
    assert store.current(ref) == ref
    first, second = store.renew(ref), store.renew(ref)
    shutil.rmtree(store.files.url_of("work"))
    assert len({ref, first, second}) == 3
    assert (store.current(ref), store.current(other)) == (second, refit)


@pytest.mark.parametrize("harm", [lambda data: data[:-1], lambda data: b"", lambda data: data.swapcase()])
def test_a_damaged_note_reads_as_absent(store, harm):
    store.remember("report-maps", 1, b"two\nlines")
    assert store.recall("report-maps", 1) == b"two\nlines"
    (file,) = Path(store.files.url_of("work/notes/report-maps")).iterdir()
    file.write_bytes(harm(file.read_bytes()))
    assert store.recall("report-maps", 1) is None


@pytest.mark.parametrize(("folder", "message"), [("", "was deleted or moved"), ("work", "work/ was deleted")])
def test_a_deletion_in_mid_run_is_named_and_no_part_of_a_store_comes_back(store, folder, message):
    with pytest.raises(StoreError, match=message), store.writing(make_ref("embeddings", 1)) as draft:
        shutil.rmtree(store.files.url_of(folder))
        draft.write("history", np.ones(1))
    if not folder:
        with pytest.raises(StoreError, match=message):
            a_run(store, 1)
        assert not Path(store.files.url).exists()
