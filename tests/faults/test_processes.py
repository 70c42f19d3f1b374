"""Workers and drivers that die, and runs that meet."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from commands import NEARFAR, Started, nearfar_json, until
from distributed import Client, WorkerPlugin
from scipy.spatial.distance import cdist

import nearfar
from nearfar.flows.runtime.local_cluster import Size, local_cluster
from nearfar.storage.core import upkeep
from nearfar.storage.core.store import Store


def killer(folder):
    class Killer(WorkerPlugin):
        """Kills its worker when a kind of task runs for the first time."""

        def transition(self, key, start, finish, **_):
            if finish == "executing":
                try:
                    (folder / key[0].rpartition("-")[0]).touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


def test_a_worker_killed_in_each_stage_changes_no_result(rows, methods, undisturbed, tmp_path):
    (kills := tmp_path / "kills").mkdir()
    with local_cluster(Size(2, 1, 1, 2**32)) as address:
        with Client(address(), set_as_default=False) as client:
            client.register_plugin(killer(kills))
        run = nearfar.compare(rows, methods, scheduler=address(), store=tmp_path / "store")
    undisturbed(run.results)
    stages = {"store_distances", "exact_shard", "fit_and_write", "tally_items", "exact_spearman"}
    assert stages < {path.name for path in kills.iterdir()}


# A preload of the workers, on which the third block that can be kept never begins.
STALLING = """
import threading
from nearfar.flows.runtime.shelves import StoredShelf


def stalling(shelf, key):
    if len(shelf.parts.files.names(shelf._folder)) >= 2:
        threading.Event().wait()


StoredShelf.get = stalling
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_driver_leaves_no_process_and_its_repeat_redoes_only_unfinished_blocks(
    how, cluster, tmp_path
):
    values, store = np.random.default_rng(0).normal(size=(2600, 8)).astype(np.float32), tmp_path / "store"
    np.save(tmp_path / "rows.npy", values)
    words = ["distances", tmp_path / "rows.npy", "--metric", "manhattan", "--store", store]
    own_servers = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    (tmp_path / "stalling.py").write_text(STALLING)
    own_servers["DASK_DISTRIBUTED__WORKER__PRELOAD"] = repr([str(tmp_path / "stalling.py")])
    with Started([*NEARFAR, *words, "--workers", 1, "--cores", 1], own_servers) as driver:
        until(lambda: len(list(store.glob("work/parts/distances/*/distances/*"))) >= 2)
        assert len(driver.family()) >= 4
        os.killpg(driver.process.pid, how)  # as a terminal does
        until(lambda: not driver.family(), 30)
        if how == signal.SIGINT:
            printed = driver.printed()
            assert (driver.process.wait(), "Stopped" in printed, "Traceback" in printed) == (130, True, False)
    assert nearfar.open_store(store).runs()["status"].tolist() == ["interrupted"]
    assert not list(store.glob("distances/*/zarr.json"))

    (first,) = store.glob("distances/*/distances/c.0.0")
    written = first.stat().st_mtime_ns
    found = nearfar_json(*words, "--scheduler", cluster)
    assert first.stat().st_mtime_ns == written
    stored = zarr.open_array(store / found["distances"] / "distances", mode="r")
    np.testing.assert_allclose(stored[::100], cdist(values[::100], values, "cityblock"))


def test_two_runs_at_once_share_the_work_while_gc_runs_beside_them(
    rows, methods, undisturbed, cluster, tmp_path
):
    store, finished = Store.open(tmp_path, create=True), threading.Event()
    words = ["compare", rows, *(f"-m{name}" for name in methods), "--store", tmp_path, "--scheduler", cluster]

    def collect():
        while not finished.wait(0.1):
            assert upkeep.collect(store).artifacts == []

    with ThreadPoolExecutor() as pool:
        collector = pool.submit(collect)
        try:
            runs = list(pool.map(lambda _: nearfar_json(*words), range(2)))
        finally:
            finished.set()
        collector.result()
    for run in runs:
        undisturbed(run["results"])
    assert [
        one["reused"] + other["reused"] for one, other in zip(*(run["results"] for run in runs), strict=True)
    ] == [1] * 3
    assert upkeep.verify(store)[1] == []


def test_a_method_that_kills_its_worker_fails_alone(rows, cluster, tmp_path):
    def fatal(x):
        os.kill(os.getpid(), signal.SIGKILL)

    # On one worker, every other task is in harm's way.
    run = nearfar.compare(rows, [fatal, "pca", "random"], workers=1, store=tmp_path, limit=50)
    assert [one["status"] for one in run.results] == ["failed", "done", "done"]
    assert "worker died" in run.results[0]["reason"]
