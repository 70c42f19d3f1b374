"""nearfar as a guest on a machine where Prefect is already in use."""

import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from nearfar.flows.runtime.prefect_server import prefect_server

FLOW = """
import os
from nearfar.flows.runtime.prefect_server import prefect_server

before = dict(os.environ)
with prefect_server() as server:
    from prefect import flow, task

    server.wait()
    with server.connected():
        flow(lambda: [task(lambda n: n, name="one")(n) for n in range(3)], name="guest")()
    server.settle()
assert dict(os.environ) == before
"""
WHICH_SERVER = """
from nearfar.flows.runtime.prefect_server import prefect_server

with prefect_server() as server:
    print(server.url, server.child)
"""


def python(script, folder, **variables):
    ours = ("prefect_", "do_not_track", "no_proxy", "http_proxy")
    env = {name: value for name, value in os.environ.items() if not name.lower().startswith(ours)}
    env |= {"PREFECT_HOME": str(folder), **variables}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_our_server_is_reached_past_a_proxy_and_keeps_out_of_the_users_database(tmp_path):
    (users := tmp_path / "prefect.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        python(
            FLOW,
            tmp_path,
            HTTP_PROXY=f"http://127.0.0.1:{proxy.getsockname()[1]}",
            PREFECT_API_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{users}",
        )
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert users.read_bytes() == b""
    (ours,) = tmp_path.glob("nearfar-*/prefect.db")
    with closing(sqlite3.connect(ours)) as database:
        states = database.execute("SELECT state_type FROM flow_run UNION ALL SELECT state_type FROM task_run")
        assert states.fetchall() == [("COMPLETED",)] * 4


def test_the_server_of_the_users_profile_is_used_and_no_database_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as users:
        url = f"http://127.0.0.1:{users.getsockname()[1]}/api"
        profiles = f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{url}"\n'
        (tmp_path / "profiles.toml").write_text(profiles)
        assert python(WHICH_SERVER, tmp_path).split() == [url, "None"]
    assert not list(tmp_path.rglob("*.db"))


def test_a_home_that_cannot_be_written_gets_a_message_with_the_cure(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # not even root can make a folder in it
    monkeypatch.setattr("nearfar.flows.runtime.prefect_server.users_server", lambda: None)
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "file"))
    with pytest.raises(OSError, match="Set PREFECT_HOME to a folder that you can write to"), prefect_server():
        pass


def test_a_client_that_meets_a_busy_database_is_told_to_return_soon_and_then_later():
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route
    from starlette.testclient import TestClient

    from nearfar.flows.runtime.own_server import prompt_retries

    statuses = iter([503, 503, 503, 200, 503])
    app = Starlette(routes=[Route("/", lambda request: Response(status_code=next(statuses)))])
    with TestClient(prompt_retries(app)) as client:
        pauses = [client.get("/").headers.get("Retry-After") for _ in range(5)]
    assert pauses == ["0.05", "0.2", "0.8", None, "0.05"]
