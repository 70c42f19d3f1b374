"""A real S3 server for tests: `from seaweed import s3`. moto hides some faults that SeaweedFS shows."""

import atexit
import http.client
import shutil
import socket
import subprocess
import tempfile
import threading
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
from commands import s3_environment, until

SERVICES = ("master", "volume", "filer", "s3")


@dataclass
class Bucket:
    url: str  # s3://NAME
    endpoint: str  # of the proxy
    env: dict[str, str] = field(repr=False)  # for a subprocess
    fs: Any = None  # s3fs, straight to the server, so that its requests are not counted
    requests: list[tuple[str, str]] = field(default_factory=list)  # method and path
    # Given a request's method, path and headers, it may give a status and an S3 error code to reply with.
    intercept: Any = None


@pytest.fixture
def s3(monkeypatch):
    """An empty bucket behind a proxy that counts requests. AWS's variables point to that proxy."""
    s3fs = pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS: put `weed` on the PATH")
    port = _server()
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), _Proxy)
    endpoint = f"http://127.0.0.1:{proxy.server_port}"
    bucket = Bucket(f"s3://test-{uuid.uuid4().hex[:12]}", endpoint, s3_environment(endpoint))
    proxy.bucket, proxy.upstream = bucket, port
    threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in bucket.env.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()  # a cached one has an earlier test's endpoint
    bucket.fs = s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{port}", use_listings_cache=False)
    bucket.fs.mkdir(bucket.url)
    yield bucket
    proxy.shutdown()
    proxy.server_close()
    s3fs.S3FileSystem.clear_instance_cache()


@cache
def _server():
    """The S3 port of one server, which lives as long as this process."""
    folder = tempfile.mkdtemp(prefix="nearfar-weed-")
    names = [f"{service}.{port}" for service in SERVICES for port in ("port", "port.grpc")]
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        ports = {name: one.getsockname()[1] for name, one in zip(names, sockets, strict=True)}
    command = [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *(
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumePreallocate=false",
            "-master.volumeSizeLimitMB=16",
        ),
        *("-volume.max=2000", "-volume.minFreeSpace=0", "-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    log = Path(folder, "log")
    with log.open("wb") as file:
        process = subprocess.Popen(command, cwd=folder, env=s3_environment(""), stdout=file, stderr=file)

    @atexit.register
    def stop():
        process.kill()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)

    def answers(service, path, expected):
        assert process.poll() is None, log.read_text()
        with suppress(OSError, http.client.HTTPException):
            return expected in _ask(ports[f"{service}.port"], "GET", path)[1]

    until(lambda: answers("master", "/dir/assign", b'"fid"') and answers("s3", "/healthz", b""), 120)
    return ports["s3.port"]


def _ask(port, method, path, body=None, headers=()):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        return reply, reply.read()
    finally:
        connection.close()


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        bucket = self.server.bucket
        bucket.requests.append((self.command, self.path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if refusal := bucket.intercept and bucket.intercept(self.command, self.path, self.headers):
            status, data = refusal[0], f"<Error><Code>{refusal[1]}</Code></Error>".encode()
            headers = {}
        else:
            reply, data = _ask(self.server.upstream, self.command, self.path, body, self.headers.items())
            status, headers = reply.status, dict(reply.getheaders())
            headers.pop("Transfer-Encoding", None)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = forward

    def log_message(self, *words):
        pass
