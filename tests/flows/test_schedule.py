import os
import re
import signal
import subprocess
import sys
import time

import httpx
import pytest
from commands import NEARFAR, Started, nearfar, until

from nearfar import open_store

STUDY = """
name = "nightly"
store = "store"
floors = { rnx_auc = 0.99 }
sources = [{ path = "sphere:n=60" }]
methods = ["pca"]
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_a_served_study_goes_on_after_a_crash_in_mid_run_and_fails_visibly_below_a_floor(
    study, cluster, tmp_path
):
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    env |= {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    command = [*NEARFAR, "schedule", study, "--cron", "* * * * * */5", "--scheduler", cluster]

    def server_of(served):
        ui = until(lambda: re.search(r"Prefect UI.* (http://127.0.0.1:\S+)\n", served.printed()))[1]
        return httpx.Client(base_url=ui, trust_env=False, timeout=60)

    def first_run(server, *states):
        query = {"flow_runs": {"state": {"type": {"any_": states}}}}
        return until(lambda: time.sleep(0.25) or server.post("/api/flow_runs/filter", json=query).json())[0]

    # Leaving kills every process at once, as a power cut does, while the first run holds the one slot.
    with Started(command, env) as served, server_of(served) as server:
        cut_off = first_run(server, "PENDING", "RUNNING")
    with Started(command, env) as served, server_of(served) as server:
        study.unlink()  # it travels with the deployment
        assert server.get("/", follow_redirects=True).status_code == 200
        assert server.get(f"/api/flow_runs/{cut_off['id']}").json()["state_type"] == "CRASHED"
        flow_run = first_run(server, "FAILED", "COMPLETED")
        assert (flow_run["state_type"], flow_run["auto_scheduled"]) == ("FAILED", True)
        assert "below its floor" in flow_run["state"]["message"]
        served.process.send_signal(signal.SIGINT)
        until(lambda: not served.family(), 120)
    assert open_store(tmp_path / "store").run().results[0]["status"] == "done"


def test_a_study_registered_on_a_work_pool_is_run_by_its_worker(study, cluster, tmp_path):
    words = ["schedule", study, "--cron", "0 3 * * *", "--work-pool", "maps", "--scheduler", cluster]
    assert 'Work pool "maps" not found' in nearfar(*words, status=2).stderr
    with httpx.Client(base_url=os.environ["PREFECT_API_URL"], trust_env=False, timeout=60) as server:
        prefect = [sys.executable, "-m", "prefect"]
        subprocess.run(
            [*prefect, "work-pool", "create", "maps", "--type", "process"], check=True, capture_output=True
        )
        nearfar(*words)
        study.unlink()
        deployment = server.get("/deployments/name/nearfar/nightly").json()
        assert deployment["schedules"][0]["schedule"]["cron"] == "0 3 * * *"
        server.post(
            f"/deployments/{deployment['id']}/create_flow_run", json={"state": {"type": "SCHEDULED"}}
        ).raise_for_status()
    subprocess.run(
        [*prefect, "worker", "start", "--pool", "maps", "--run-once"],
        check=True,
        capture_output=True,
        cwd=tmp_path,
    )
    assert open_store(tmp_path / "store").run().results[0]["status"] == "done"


def test_a_wrong_cron_is_refused(study):
    assert "Cannot schedule" in nearfar("schedule", study, "--cron", "daily", status=2).stderr
