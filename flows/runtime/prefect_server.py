"""The Prefect server of a session: the user's own, or one that is started here on loopback."""

import logging
import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nearfar.flows.runtime.processes import Child, child

# Prefect reads these when it is imported.
NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
# In memory, a lease is lost with the server, while the slot that it holds stays taken in the database.
LEASES_ON_DISK = {
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem"
}
# What a server that lasts for one command has no use for.
UNUSED = (
    "PREFECT_SERVER_UI_ENABLED",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED",
)
START_TIMEOUT, SETTLE_TIMEOUT = 300, 30  # seconds
# Loggers. Prefect's queues name theirs after their classes.
QUIETED = ("prefect", "EventsWorker", "APILogWorker", "distributed", "asyncio", "tornado", "httpx")


def forbid_telemetry() -> None:
    """For a process that is nearfar's own."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def own_home() -> Path:
    """The home of our server. A database never leaves its version of Prefect, so none is ever migrated."""
    users = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser().absolute()
    return users / f"nearfar-{version('prefect')}"


@dataclass(frozen=True)
class Server:
    url: str | None  # None inside the user's own flow
    child: Child | None = None  # None if the server is the user's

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

    def settle(self) -> None:
        """Logs and tasks reach the database through queues, which must drain before the server stops."""
        from prefect import get_client
        from prefect.events.worker import EventsWorker
        from prefect.exceptions import ObjectNotFound
        from prefect.logging.handlers import APILogWorker

        if _inside_a_flow():
            return
        with self.connected(), quiet_console(), suppress(Exception):  # the results are stored whatever fails
            last = _one_more_task_run() if self.child else None
            # Where an event loop runs, as in a notebook, `drain_all` would only return a coroutine.
            with ThreadPoolExecutor(2) as aside:
                for queue in (EventsWorker, APILogWorker):
                    aside.submit(queue.drain_all, timeout=SETTLE_TIMEOUT, at_exit=False)
            if last is None:
                return
            deadline = time.monotonic() + SETTLE_TIMEOUT
            with get_client(sync_client=True) as client:
                while time.monotonic() < deadline:
                    with suppress(ObjectNotFound):
                        if (state := client.read_task_run(last).state) and state.is_final():
                            client.request("DELETE", "/task_runs/{id}", path_params={"id": last})
                            return
                    time.sleep(0.02)


@contextmanager
def prefect_server(port: int = 0, lasting: bool = False) -> Iterator[Server]:
    """Start a server, unless the user has one, and do not wait. A lasting one has a UI and schedules."""
    with ExitStack() as stack:
        stack.enter_context(_environment({n: v for n, v in NO_TELEMETRY.items() if n not in os.environ}))
        if _inside_a_flow():
            yield Server(None)
            return
        if users := os.environ.get("PREFECT_API_URL") or ("prefect" in sys.modules and users_server()):
            yield Server(users)
            return
        with ExitStack() as own:
            # Started before Prefect has been imported here and could be asked for the user's server, since
            # both take seconds. Ours touches nothing until its first connection.
            address, started = own.enter_context(_started(port, lasting))
            if not (users := users_server()):
                _require_writable(own_home())
                with suppress(OSError):  # `wait` tells why it ended
                    socket.create_connection(address).close()
                own.enter_context(_unproxied("{}:{}".format(*address)))
                yield Server("http://{}:{}/api".format(*address), started)
                return
        yield Server(users)


def users_server() -> str | None:
    """As set in the environment, a profile, prefect.toml, .env or by a login to Prefect Cloud."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def quiet_console() -> Iterator[None]:
    """Keep Prefect's and Dask's logs off the terminal. Prefect's still reach its server."""
    import distributed  # noqa: F401  (each sets up its handlers when imported)
    import prefect.main  # noqa: F401

    loggers = [logging.getLogger(name) for name in ("", "distributed", "prefect", "prefect._internal")]
    console = {h for logger in loggers for h in logger.handlers if isinstance(h, logging.StreamHandler)}

    def allowed(record: logging.LogRecord) -> bool:
        return record.name.partition(".")[0] not in QUIETED

    for handler in console:
        handler.addFilter(allowed)
    try:
        yield
    finally:
        for handler in console:
            handler.removeFilter(allowed)


@contextmanager
def _started(port: int, lasting: bool) -> Iterator[tuple[tuple[str, int], Child]]:
    home = own_home()
    database = f"sqlite+aiosqlite:///{home / 'prefect.db'}"
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", port)) as listener:
            address = listener.getsockname()
            environment = {
                **NO_TELEMETRY,
                **(LEASES_ON_DISK if lasting else dict.fromkeys(UNUSED, "false")),
                "PREFECT_HOME": str(home),
                "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
                "PREFECT_SERVER_DATABASE_CONNECTION_URL": database,
                "PREFECT_API_DATABASE_CONNECTION_URL": database,
                "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
                "PREFECT_UI_API_URL": "http://{}:{}/api".format(*address),
            }
            arguments = [listener.fileno(), int(lasting)]
            program = child("nearfar.flows.runtime.own_server", arguments, environment, [listener.fileno()])
            started = stack.enter_context(program)
        yield address, started


def _require_writable(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home).close()
    except OSError as error:
        raise OSError(
            f"Cannot keep Prefect's database in {home}: {error.strerror}. "
            "Set PREFECT_HOME to a folder that you can write to, or PREFECT_API_URL to your Prefect server."
        ) from None


def _unproxied(server: str) -> AbstractContextManager:
    """Prefect's clients take their proxy from the environment alone. The exception names our port only."""
    from urllib.request import getproxies

    proxies = getproxies()
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*":
        return nullcontext()
    return _environment(dict.fromkeys(("NO_PROXY", "no_proxy"), f"{exempt},{server}".lstrip(",")))


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _one_more_task_run() -> Any:
    """Its id. The server records task runs in order, so once it has this one it has them all."""
    from prefect import runtime, task
    from prefect.cache_policies import NO_CACHE
    from prefect.settings import PREFECT_LOGGING_TO_API_ENABLED, temporary_settings

    with temporary_settings({PREFECT_LOGGING_TO_API_ENABLED: False}):
        return task(name="settle", cache_policy=NO_CACHE, persist_result=False)(lambda: runtime.task_run.id)()


def _inside_a_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and (context.FlowRunContext.get() or context.TaskRunContext.get()))


def _require_answer() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise OSError(f"Your Prefect server, PREFECT_API_URL={client.api_url}, does not answer: {error}")
