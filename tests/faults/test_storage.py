"""Disks that fill or rot, and an S3 that fails for a while."""

import os
import subprocess
import threading
import time

import httpx
import pytest
from commands import nearfar as command
from commands import nearfar_json, s3_environment

import nearfar
from nearfar.storage.core import upkeep


def rot(path):
    stat, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_verify_names_lost_and_changed_chunks_and_the_next_run_rebuilds_them(
    rows, methods, undisturbed, cluster, tmp_path
):
    first = nearfar.compare(rows, methods, scheduler=cluster, store=tmp_path)
    changed, lost = (
        next(tmp_path.glob("segments/*/rows/c.*")),
        tmp_path / first.results[1]["embedding"] / "coordinates/c.0.0",
    )
    rot(changed)
    lost.unlink()
    printed = command("store", "verify", "--store", tmp_path, status=1).stdout
    assert f"{changed.parts[-3]} is damaged: rows/{changed.name} was changed" in printed
    assert "coordinates/c.0.0 is missing" in printed
    assert (
        "damaged"
        in command(
            "export", "last", "-m", "mds", "-o", tmp_path / "x.npy", "--store", tmp_path, status=1
        ).stderr
    )
    second = nearfar.compare(rows, methods, scheduler=cluster, store=tmp_path)
    undisturbed(second.results)
    assert [one["reused"] for one in second.results] == [True, False, True]
    assert upkeep.verify(second.store)[1] == []


def test_damage_that_a_run_meets_on_reading_is_repaired_in_that_run(
    rows, methods, undisturbed, cluster, tmp_path
):
    nearfar_json("distances", rows, "--scheduler", cluster, "--store", tmp_path)
    rot(next(tmp_path.glob("distances/*/distances/c.*")))
    run = nearfar.compare(rows, methods, scheduler=cluster, store=tmp_path)
    undisturbed(run.results)
    assert "It was rebuilt" in run.warnings[0]


def test_a_full_disk_is_a_clear_error_that_harms_nothing(rows, methods, undisturbed, cluster, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        words = [
            "compare",
            rows,
            *(f"-m{name}" for name in methods),
            "--store",
            tmp_path,
            "--scheduler",
            cluster,
        ]
        assert "No space left on device" in command(*words, status=1).stderr
        assert upkeep.verify(nearfar.open_store(tmp_path).store)[1] == []
        subprocess.run(["mount", "-o", "remount,size=99m", tmp_path], check=True)
        undisturbed(nearfar_json(*words)["results"])
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_store_on_s3_rides_out_seconds_of_errors(rows, methods, undisturbed):
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto, outage, refused = DomainDispatcherApplication(create_backend_app), [], []

    def unreliable(request, respond):
        if "/distances/c." in request["PATH_INFO"] and not outage:
            outage.append(time.monotonic() + 3)
        if outage and time.monotonic() < outage[0]:
            refused.append(request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0)))
            respond("503 Service Unavailable", [("Content-Length", "0")])
            return []
        return moto(request, respond)

    server = make_server("127.0.0.1", 0, unreliable, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        env = s3_environment(f"http://127.0.0.1:{server.port}")
        httpx.put(f"{env['AWS_ENDPOINT_URL']}/maps", trust_env=False).raise_for_status()
        run = nearfar_json(
            "compare", rows, *(f"-m{name}" for name in methods), "--store", "s3://maps/a", env=env
        )
        undisturbed(run["results"])
        assert (run["report"], len(refused) > 1) == (f"s3://maps/a/runs/{run['run']}/report.html", True)
        assert nearfar_json("store", "verify", "--store", "s3://maps/a", env=env)["faults"] == []
        # A console's marker of an empty folder is no file.
        emptied = f"{env['AWS_ENDPOINT_URL']}/maps/a/work/pins/{run['run']}/"
        httpx.put(emptied, trust_env=False).raise_for_status()
        removed = nearfar_json("store", "gc", "--keep-last", 0, "--store", "s3://maps/a", env=env)
        assert len(removed["artifacts"]) > 9
    finally:
        server.shutdown()
