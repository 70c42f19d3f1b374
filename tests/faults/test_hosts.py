"""Clusters that nearfar did not start."""

import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from commands import Started, nearfar, nearfar_json, s3_environment, until
from distributed import Security

DASK = [sys.executable, "-m", "dask"]
WORKER = ["--nthreads", 1, "--no-dashboard", "--no-nanny"]
HOSTS = {"s3": 1, "scheduler": 2, "worker-a": 3, "worker-b": 4, "driver": 5}


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


@contextmanager
def network():
    """A bridge and a host for each of HOSTS, all in namespaces of their own, with no route outside."""
    spaces = {name: f"nearfar-{uuid.uuid4().hex[:6]}-{name}" for name in ("switch", *HOSTS)}
    with ExitStack() as stack:
        for space in spaces.values():
            if (
                not shutil.which("ip")
                or subprocess.run(["ip", "netns", "add", space], capture_output=True).returncode
            ):
                pytest.skip("needs iproute2 and the right to make network namespaces")
            stack.callback(ip, "netns", "delete", space)
            ip("-n", space, "link", "set", "lo", "up")
        switch = ["-n", spaces["switch"], "link"]
        ip(*switch, "add", "bridge0", "up", "type", "bridge")
        for name, number in HOSTS.items():
            ip(*switch, "add", f"port{number}", "type", "veth", "peer", "eth0", "netns", spaces[name])
            ip(*switch, "set", f"port{number}", "master", "bridge0", "up")
            ip("-n", spaces[name], "address", "add", f"10.99.0.{number}/24", "dev", "eth0")
            ip("-n", spaces[name], "link", "set", "eth0", "up")
        yield spaces


def test_separate_hosts_with_no_shared_folder_work_through_s3(rows, methods, undisturbed, tmp_path):
    env = s3_environment("http://10.99.0.1:5000") | {"TMPDIR": str(tmp_path)}
    env.pop("PREFECT_API_URL")
    with network() as spaces, ExitStack() as stack:

        def on(host):
            """The source's folder and the working folder are empty, and private, on every host."""
            hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && cd "$1" && shift 2 && exec "$@"'
            hidden = tmp_path if host == "driver" else rows.parent
            return ["ip", "netns", "exec", spaces[host], "sh", "-c", hide, "sh", tmp_path, hidden]

        stack.enter_context(Started([*on("s3"), sys.executable, "-m", "moto.server", "-H", "10.99.0.1"], env))
        stack.enter_context(
            Started([*on("scheduler"), *DASK, "scheduler", "--host", "10.99.0.2", "--no-dashboard"], env)
        )
        for name in ("worker-a", "worker-b"):
            stack.enter_context(
                Started([*on(name), *DASK, "worker", "10.99.0.2:8786", "--name", name, *WORKER], env)
            )
        upload = (
            "import s3fs, distributed;"
            "distributed.Client('10.99.0.2:8786', timeout=120).wait_for_workers(2, 120);"
            f"s3 = s3fs.S3FileSystem(); s3.mkdir('maps'); s3.put('{rows}', 'maps/rows.npy')"
        )
        subprocess.run([*on("driver"), sys.executable, "-c", upload], env=env, check=True)

        words = [
            "compare",
            "s3://maps/rows.npy",
            *(f"-m{name}" for name in methods),
            "--scheduler",
            "10.99.0.2:8786",
        ]
        undisturbed(
            nearfar_json(*words, "--store", "s3://maps/store", prefix=on("driver"), env=env)["results"]
        )
        refusal = nearfar(*words, "--store", "local", status=2, prefix=on("driver"), env=env).stderr
        assert all(word in refusal for word in ("worker-a", "worker-b", "does not see the store"))


def test_a_tls_scheduler_without_nearfar_serves_and_a_worker_of_another_version_is_named(cluster, tmp_path):
    keys = Security.temporary()
    pem = tmp_path / "cluster.pem"
    pem.write_text(keys.tls_client_key + keys.tls_client_cert)
    tls = {
        f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT": str(pem) for role in ("CLIENT", "SCHEDULER", "WORKER")
    }
    env = {**os.environ, **tls, "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(pem)}
    contact = tmp_path / "scheduler.json"
    local = [
        "--protocol",
        "tls",
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        contact,
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    without_nearfar = ["--preload", "import sys; sys.modules['nearfar'] = None"]
    with (
        Started([*DASK, "scheduler", "--port", 0, "--no-dashboard", *local, *without_nearfar], env),
        Started([*DASK, "worker", *local, *WORKER], env),
    ):
        address = json.loads(until(lambda: contact.exists() and contact.read_text()))["address"]
        words = ["compare", "sphere:n=50", "-m", "pca", "--store", tmp_path / "store", "--scheduler", address]
        assert (address[:6], nearfar_json(*words, env=env)["results"][0]["status"]) == ("tls://", "done")
        assert "certificates" in nearfar(*words, status=2).stderr

        older = ["--name", "laggard", "--preload", "import nearfar; nearfar.__version__ = '0.0.1'"]
        with Started([*DASK, "worker", *local, *WORKER, *older], env) as laggard:
            until(lambda: "Registered to" in laggard.printed())
            assert re.search("laggard .* has nearfar 0.0.1", nearfar(*words, status=2, env=env).stderr)
