"""Clusters that lose their workers or their scheduler. No run waits for ever, or ends in a traceback."""

import os
import signal
import threading
import time

import pytest
from commands import NEARFAR, Started, until
from distributed import Client, WorkerPlugin, get_worker

import nearfar
from nearfar.flows.runtime import link
from nearfar.flows.runtime.local_cluster import Size, local_cluster

ONE_WORKER = Size(1, 1, 1, 2**32)


def test_a_local_worker_comes_back_to_stay_however_long_it_takes_to_start(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "100ms")  # no worker is so quick
    with local_cluster(ONE_WORKER) as address, Client(address(), set_as_default=False) as client:
        (first,) = client.run(os.getpid).values()
        os.kill(first, signal.SIGKILL)
        # A worker that Dask has given up still starts, and can answer once before it is closed.
        assert client.submit(lambda: time.sleep(1) or os.getpid()).result(40) != first


def test_a_run_whose_workers_never_return_ends_and_keeps_its_work(
    rows, methods, undisturbed, compare, tmp_path
):
    def last(x):
        worker = get_worker()
        worker.loop.add_callback(worker.close)  # with its nanny, so that none takes its place
        threading.Event().wait()

    with local_cluster(ONE_WORKER) as address, pytest.raises(OSError, match="has had no worker for 1 s"):
        compare(rows, [*methods, last], scheduler=address(), wait="1s", store=tmp_path)
    assert nearfar.open_store(tmp_path).runs()["status"].tolist() == ["failed"]
    undisturbed(compare(rows, methods, store=tmp_path).results)


def test_a_lost_scheduler_ends_the_run_and_is_blamed_on_no_method(cluster, tmp_path):
    fitting = tmp_path / "fitting"
    (tmp_path / "slow.py").write_text(
        f"import time\ndef fit(x):\n    open({str(fitting)!r}, 'w').close()\n    time.sleep(600)\n"
    )
    words = ["compare", "sphere:n=50", "-mslow=slow:fit", "--store", tmp_path / "store", "--workers", 1]
    with Started([*NEARFAR, *words], {**os.environ, "PYTHONPATH": str(tmp_path)}) as driver:
        until(fitting.exists)
        (scheduler,) = (
            one for one in driver.family() if "nearfar.flows.runtime.local_cluster" in one.cmdline()
        )
        os.killpg(scheduler.pid, signal.SIGKILL)
        assert driver.process.wait(120) == 1
        printed = driver.printed()
    assert "Error: The connection to the Dask scheduler was lost" in printed
    assert "Traceback" not in printed


def test_a_shared_stage_that_always_kills_its_worker_gives_a_clear_error(cluster, tmp_path, monkeypatch):
    class Killer(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing":
                os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(link, "MOST_TRIALS", 1)
    with local_cluster(ONE_WORKER) as address:
        with Client(address(), set_as_default=False) as client:
            client.register_plugin(Killer())
        with pytest.raises(OSError, match=r"A worker died on every try.*--memory"):
            nearfar.compare("sphere:n=50", ["pca"], scheduler=address(), store=tmp_path)
