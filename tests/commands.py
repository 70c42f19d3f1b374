"""The `nearfar` command as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from functools import partial

import psutil

NEARFAR = [sys.executable, "-m", "nearfar"]
TIMEOUT = 600


def nearfar(*words, status=0, prefix=(), **options):
    command = [*prefix, *NEARFAR, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def nearfar_json(*words, **options):
    return json.loads(nearfar(*words, "--json", **options).stdout)


class Started:
    """A command in the background. Its descendants carry a mark in their environment, wherever they move."""

    def __init__(self, command, env=None):
        self.mark = uuid.uuid4().hex
        # A pipe would fill up, and block a server.
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            env={**(env or os.environ), "TEST_MARK": self.mark},
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and its children would inherit that.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )

    def printed(self):
        return os.pread(self.log.fileno(), 2**24, 0).decode(errors="replace")

    def family(self):
        everyone = psutil.process_iter(["environ"])
        return [one for one in everyone if (one.info["environ"] or {}).get("TEST_MARK") == self.mark]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self.log.close()


def until(condition, seconds=TIMEOUT / 2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def s3_environment(endpoint):
    """For a local S3 server: made-up credentials, and no look-up of real ones."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
