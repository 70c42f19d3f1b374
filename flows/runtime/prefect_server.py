"""A Prefect server of our own, on loopback. As a program, this module is that server."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass

from nearfar.flows.runtime.processes import Child, child, end_with_parent

# Prefect reads these when it is imported.
NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
START_TIMEOUT, SETTLE_TIMEOUT = 300, 10  # seconds


def forbid_telemetry() -> None:
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


@dataclass(frozen=True)
class Server:
    url: str | None  # None inside the user's own flow
    child: Child | None = None

    def wait(self) -> None:
        import httpx

        if self.child is None:
            with self.connected():
                _require_answer()
            return
        try:  # the socket is listening already, so this waits for the server
            httpx.get(f"{self.url}/health", timeout=START_TIMEOUT, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            raise self.child.failure("The Prefect server") from None

    def connected(self) -> AbstractContextManager:
        """Send this context's flows to the server."""
        from prefect.settings import PREFECT_API_URL, temporary_settings

        return temporary_settings({PREFECT_API_URL: self.url}) if self.url else nullcontext()

    def settle(self, flow_run: str = "", tasks: int = 0) -> None:
        """Logs and tasks reach the database through queues, which must drain before our own server stops."""
        from prefect import get_client
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        if _inside_a_flow():
            return
        # Where an event loop runs, as in a notebook, `drain_all` would only return a coroutine.
        with ThreadPoolExecutor(1) as aside:
            for queue in (EventsWorker, APILogWorker):
                aside.submit(queue.drain_all, timeout=SETTLE_TIMEOUT, at_exit=False).result()
        query = {
            "flow_runs": {"id": {"any_": [flow_run]}},
            "task_runs": {"state": {"type": {"not_any_": ["PENDING", "RUNNING"]}}},
        }
        deadline = time.monotonic() + SETTLE_TIMEOUT
        with get_client(sync_client=True) as client, suppress(Exception):
            while self.child and flow_run and time.monotonic() < deadline:
                if client.request("POST", "/task_runs/count", json=query).json() >= tasks:
                    break
                time.sleep(0.03)


@contextmanager
def prefect_server(port: int = 0, lasting: bool = False) -> Iterator[Server]:
    """Start a server, unless the user has one, and do not wait. A lasting one has a UI and schedules."""
    forbid_telemetry()
    if os.environ.get("PREFECT_API_URL") or _inside_a_flow():
        yield Server(None if _inside_a_flow() else os.environ["PREFECT_API_URL"])
        return
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", port)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            environment = {**NO_TELEMETRY, "PREFECT_UI_API_URL": url, "PREFECT_UI_ENABLED": str(lasting)}
            arguments = [listener.fileno(), int(lasting)]
            started = stack.enter_context(child(__name__, arguments, environment, [listener.fileno()]))
        yield Server(url, started)


@contextmanager
def quiet_console() -> Iterator[None]:
    """Keep Prefect's and Dask's logs off the terminal. Prefect's still reach its server."""
    import distributed  # noqa: F401  (each sets up its handlers when imported)
    import prefect.main  # noqa: F401

    loggers = [logging.getLogger(name) for name in ("", "distributed", "prefect", "prefect._internal")]
    console = {h for logger in loggers for h in logger.handlers if isinstance(h, logging.StreamHandler)}

    def allowed(record: logging.LogRecord) -> bool:
        return record.name.partition(".")[0] not in ("prefect", "distributed", "asyncio", "tornado", "httpx")

    for handler in console:
        handler.addFilter(allowed)
    try:
        yield
    finally:
        for handler in console:
            handler.removeFilter(allowed)


def _inside_a_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and context.FlowRunContext.get())


def _require_answer() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise OSError(f"PREFECT_API_URL={client.api_url} does not answer: {error}")


def _serve(descriptor: int, lasting: bool) -> None:
    end_with_parent()
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    # Two first runs at once would race on the migration of the database.
    lock = FileLock(home / "nearfar-start.lock")

    class Locked(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with lock:
                await super().startup(sockets)

    with lock:
        app = create_app(ephemeral=not lasting, final=True)
    Locked(uvicorn.Config(app, log_level="error", lifespan="on")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]), bool(int(sys.argv[2])))
