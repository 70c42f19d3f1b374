"""As a program, nearfar's own Prefect server. `prefect_server` starts it, and gives it its settings."""

import asyncio
import os
import re
import select
import shutil
import socket
import sqlite3
import sys
import uuid
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from nearfar.flows.runtime.processes import end_with_parent, importing

# FastAPI prepares each router that a request passes on its way, so those that a run uses go first.
USED = re.compile("/(admin|artifacts|(v2/)?concurrency|csrf|events|flow|logs|task_run)")
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 30  # seconds


def _serve(listener: socket.socket, lasting: bool) -> None:
    end_with_parent()
    with importing():
        import uvicorn
        from filelock import FileLock
        from prefect.server.api import server

        select.select([listener], [], [])  # no connection comes if the user has a server after all
        home = Path(os.environ["PREFECT_HOME"])
        with FileLock(home / "start.lock"):  # two first runs at once
            _make_database(home)
            routers: Any = sorted(server.API_ROUTERS, key=lambda one: not USED.match(one.prefix))
            server.API_ROUTERS = routers
            app = server.create_app(ephemeral=not lasting)
    uvicorn.Server(uvicorn.Config(prompt_retries(app), log_level="error", lifespan="on")).run([listener])


def prompt_retries(app: Any) -> Any:
    """Where two writes to SQLite meet, Prefect answers 503, and a client that is not told otherwise then
    waits 2 s and more. The other write is over in milliseconds."""
    refusals: Counter[str] = Counter()  # in a row, by path

    async def answer(scope: dict, receive: Any, send: Any) -> None:
        async def advised(message: dict) -> None:
            if message.get("status") == 503:
                pause = min(FIRST_PAUSE * 4 ** refusals[scope["path"]], LONGEST_PAUSE)
                message["headers"] = [*message["headers"], (b"retry-after", f"{pause:g}".encode())]
                refusals[scope["path"]] += pause < LONGEST_PAUSE
            elif "status" in message:
                del refusals[scope["path"]]
            await send(message)

        await app(scope, receive, advised)

    return answer


def _make_database(home: Path) -> None:
    """Prefect's migrations take seconds, so their result is kept in the user's cache for other homes."""
    from prefect.server.database import provide_database_interface

    database, complete = home / "prefect.db", home / "database-complete"
    if database.exists() and complete.exists():
        return
    complete.unlink(missing_ok=True)
    for path in home.glob("prefect.db*"):  # of an interrupted start
        path.unlink()
    empty = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "nearfar" / f"{home.name}.db"
    try:
        shutil.copyfile(empty, database)
    except OSError:
        asyncio.run(provide_database_interface().create_db())
        with suppress(OSError, sqlite3.Error):  # a cache that cannot be written costs only time
            _copy(database, empty)
    complete.touch()


def _copy(database: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("VACUUM INTO ?", [str(partial)])
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), bool(int(sys.argv[2])))
