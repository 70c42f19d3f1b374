"""The executor on real clusters. Its block functions are local, so that they travel as code."""

import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from commands import Started, until
from distributed import Client, KilledWorker, LocalCluster, get_worker

from nearfar.errors import BadInput, ClusterError, StoreError
from nearfar.flows.runtime import client, pacing
from nearfar.flows.runtime.cluster import Workers
from nearfar.flows.runtime.parcels import STORED_FROM, Parcel
from nearfar.flows.runtime.progress import Bar
from nearfar.storage.core.draft import Parts
from nearfar.storage.core.store import Store


@pytest.fixture(scope="module")
def lone():
    """One worker, so that every task waits on the worker that dies."""
    with Workers(workers=1) as workers:
        yield workers


@pytest.fixture
def in_threads(monkeypatch, tmp_path):
    """Makes a user's cluster, whose workers are threads of this process."""
    monkeypatch.setattr(client, "POLL", 0.05)
    monkeypatch.setattr(client, "SETTLED_AFTER", 0)
    return lambda workers, **options: LocalCluster(
        n_workers=workers,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=str(tmp_path),
        **{"threads_per_worker": 1, "memory_limit": "64GiB", **options},
    )


def test_blocks_that_wait_on_a_worker_that_a_fit_kills_are_all_done(lone, tmp_path):
    executor, queued = lone.executor(), tmp_path / "queued"

    def fatal(_):
        with (tmp_path / "deaths").open("a") as file:
            file.write(".")
        while not queued.exists():
            time.sleep(0.01)
        time.sleep(0.2)  # the blocks reach this worker meanwhile
        os.kill(os.getpid(), signal.SIGKILL)

    large = np.arange(10**6)  # travels as a task of its own
    with ThreadPoolExecutor() as pool:
        fit = pool.submit(executor.whole, fatal)
        until((tmp_path / "deaths").exists)
        held = executor.hold(lambda block, values: values[block], range(3), large)
        blocks = pool.submit(list, executor.map(lambda block, values: values[block], range(20), large))
        steps = pool.submit(held.map, lambda value: -value)
        queued.touch()
        assert isinstance(fit.exception(), KilledWorker)
        assert (blocks.result(), steps.result()) == (list(range(20)), [0, -1, -2])
    assert (tmp_path / "deaths").read_text() == "...."


def test_a_whole_fit_that_is_killed_goes_on_from_its_shelf_and_reports_its_progress(lone, tmp_path):
    def fit(executor):
        shelf = executor.shelf("fit")
        if (state := shelf.get("state")) is None:
            shelf.put("state", {"round": 7})
            os.kill(os.getpid(), signal.SIGKILL)
        executor.progress(state["round"], 9)
        while not (tmp_path / "seen").exists():
            time.sleep(0.01)
        return int(state["round"])

    executor = replace(lone.executor(), bar=Bar()).keeping(
        Parts(Store.open(tmp_path / "store", create=True).files, "embeddings/a")
    )
    with ThreadPoolExecutor() as pool:
        result = pool.submit(executor.whole, fit)
        until(lambda: executor.bar.status() == "step 7/9")
        (tmp_path / "seen").touch()
        assert result.result() == 7


@pytest.mark.parametrize(("size", "ahead"), [(1, 40), (2**16, 8)])
def test_a_step_reads_only_a_window_of_blocks_ahead_of_its_results(size, ahead, lone, monkeypatch):
    monkeypatch.setattr(pacing, "WINDOW_TASKS", 40)
    monkeypatch.setattr(pacing, "MOST_FOR_CORE", 1)
    monkeypatch.setattr(pacing, "WINDOW_BYTES", 2**19)
    executor, read = lone.executor(), []

    class Blocks:
        def __len__(self):
            return 150 * executor.cores

        def __getitem__(self, at):
            read.append(at)
            return at

    leads = []
    for at, (block, _) in enumerate(executor.map(lambda block: (block, np.zeros(size, np.uint8)), Blocks())):
        assert block == at
        leads.append((len(read) - at) / executor.cores)
    assert (len(leads), max(leads) <= ahead) == (len(Blocks()), True)


def test_quick_blocks_share_tasks_unless_the_step_is_resumed(lone, tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "TASK_SECONDS", 10**6)
    executor = lone.executor().keeping(Parts(Store.open(tmp_path, create=True).files, "graphs/a"))
    sent, submit = [], executor.link.submit
    monkeypatch.setattr(
        executor.link, "submit", lambda name, tasks: (sent.extend(tasks), submit(name, tasks))
    )
    blocks, counts = range(200 * executor.cores), []
    for _ in range(2):
        found = executor.map(lambda block: {"square": block**2}, blocks, resume="squares")
        assert [int(one["square"]) for one in found] == [block**2 for block in blocks]
        counts.append(len(sent) - sum(counts))
    assert counts[0] < 40
    assert counts[1] == 200


def test_large_shared_arrays_reach_the_workers_through_the_store_and_are_then_removed(lone, tmp_path):
    parts = Parts(Store.open(tmp_path, create=True).files, "graphs/a")
    large = np.asfortranarray(np.arange(STORED_FROM // 4.0).reshape(-1, 2))
    found = lone.executor().keeping(parts).map(lambda row, values: values[row].tolist(), [0, 7], large)
    assert next(found) == [0, 1]
    assert [stat.size for stat in parts.files.stats("work/parts").values()] == [large.nbytes]
    assert list(found) == [[14, 15]]
    assert not parts.files.stats("work/parts")


def test_a_stored_argument_that_was_changed_is_noticed(tmp_path):
    files = Store.open(tmp_path, create=True).files
    parcel = Parcel.of(np.ones(STORED_FROM, np.uint8), Parts(files, "graphs/a"))
    files.write(parcel.stored[0][0], bytes(STORED_FROM))
    with pytest.raises(StoreError, match="removed or changed"):
        pickle.loads(parcel.for_task())


def test_cancelling_an_executor_ends_its_waits_and_leaves_the_cluster_to_others(lone, tmp_path):
    def slow(_):
        (tmp_path / "began").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.01)

    executor = lone.executor()
    with ThreadPoolExecutor() as pool:
        fit = pool.submit(executor.whole, slow)
        until((tmp_path / "began").exists)
        executor.cancel()
        assert isinstance(fit.exception(), ClusterError)
    (tmp_path / "go").touch()
    assert list(lone.executor().map(abs, [-1, -2])) == [1, 2]


def test_a_fit_borrows_the_cores_of_idle_local_workers_only(tmp_path, monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 4)

    def width(name, awaited, executor):
        (tmp_path / name).touch()
        while not (tmp_path / awaited).exists():
            time.sleep(0.01)
        found = executor.width()
        (tmp_path / f"{name} knows").touch()
        while not (tmp_path / f"{awaited} knows").exists():
            time.sleep(0.01)
        return found

    with Workers(workers=2) as workers, ThreadPoolExecutor() as pool:
        executor = workers.executor()
        assert executor.whole(width, "lone", "lone") == 4
        first = pool.submit(executor.whole, width, "a", "b")
        until((tmp_path / "a").exists)
        assert (executor.whole(width, "b", "a"), first.result()) == (2, 2)


def test_a_local_cluster_is_planned_without_being_started(monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 10 * 2**30)  # as in a container
    monkeypatch.setattr("subprocess.Popen", None)
    with Workers(workers=2) as workers:
        assert workers.executor().capacity.memory == 4.5 * 2**30


def test_a_small_worker_runs_large_blocks_one_at_a_time():
    with Workers(workers=1, cores=2, memory="1GB") as workers:
        executor = workers.executor()
        assert [executor.for_blocks_of(size).cores for size in (0, 200 * 2**20, 420 * 2**20)] == [2, 2, 1]


def test_held_blocks_and_the_capacity_follow_a_cluster_that_grows_and_shrinks(in_threads):
    with in_threads(1) as cluster, Workers(cluster) as workers:
        executor = workers.executor()
        held = executor.hold(lambda block: block, range(6))
        for size in (1, 3, 2):
            cluster.scale(size)
            until(lambda size=size: executor.capacity.workers == size == len(workers.connection().slots))
            until(lambda size=size: len(cluster.scheduler.running) == size)
            values, names = zip(*held.map(lambda value: (value, get_worker().name)), strict=True)
            assert (values, len(set(names))) == (tuple(range(6)), size)


def test_an_adaptive_cluster_without_workers_is_woken(in_threads):
    with in_threads(0) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=10)
        with Workers(cluster) as workers:
            executor = workers.executor()
            until(lambda: not workers.connection().slots)
            assert list(executor.map(abs, range(-3, 0))) == [3, 2, 1]


def test_the_wait_for_a_first_worker_is_the_users(in_threads):
    with in_threads(0) as cluster, Workers(cluster, wait=1) as workers:
        with pytest.raises(BadInput, match="No worker joined the Dask cluster in 1 s"):
            workers.executor()
        threading.Timer(0.1, cluster.scale, [1]).start()
        with Workers(cluster) as patient:
            assert patient.capacity.workers == 1


def test_a_users_client_is_left_running_and_planned_below_where_its_workers_pause(in_threads):
    with in_threads(1) as cluster, Client(cluster, set_as_default=False) as own:
        with Workers(own) as workers:
            assert (workers.capacity.ceiling, list(workers.executor().map(abs, [-1]))) == (0.8, [1])
            capacity = workers.capacity
        assert own.submit(abs, -2).result() == 2
    assert capacity.task_bytes + capacity.cache_bytes + capacity.block_bytes < 0.75 * capacity.memory


def test_a_late_worker_that_does_not_see_the_store_is_named_and_does_no_work(in_threads, tmp_path):
    store = Store.open(tmp_path / "store", create=True)
    store.files.write("witness", b"")
    with in_threads(1) as cluster, Workers(cluster) as workers:
        executor = workers.executor(store, "witness")
        cluster.scale(0)
        until(lambda: not workers.connection().slots)
        store.files.remove("witness")
        late = ["worker", cluster.scheduler_address, "--name", "late", "--no-nanny", "--no-dashboard"]
        local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--local-directory", tmp_path]
        with (
            Started([sys.executable, "-m", "dask", *late, *local]),
            pytest.raises(ClusterError, match=r"The worker late .* does not see the store"),
        ):
            list(executor.map(abs, [1]))


def test_a_cluster_is_planned_only_once_its_workers_have_stopped_arriving(in_threads, monkeypatch):
    monkeypatch.setattr(client, "SETTLED_AFTER", 10**9)
    with (
        in_threads(1) as cluster,
        Workers(cluster.scheduler_address) as workers,
        ThreadPoolExecutor() as pool,
    ):
        planned = pool.submit(lambda: workers.capacity.workers)
        cluster.scale(3)
        until(lambda: len(cluster.scheduler.running) == 3)
        assert not planned.done()
        monkeypatch.setattr(client, "SETTLED_AFTER", 0)
        assert planned.result() == 3
