"""Run a study from this process: start Prefect and Dask side by side, run the flow, stop both."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from nearfar.flows.runtime.local_cluster import cluster_for
from nearfar.flows.runtime.prefect_server import prefect_server, quiet_console
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.study.model import InMemory, Study

if TYPE_CHECKING:
    from nearfar.storage.core.records import RunRecord
    from nearfar.storage.core.store import Store


def launch(
    study: Study,
    given: InMemory | None = None,
    *,
    stage: str = "compare",
    k: int = 15,
    command: str | None = None,
    shown: bool = False,
) -> "tuple[Store, RunRecord]":
    given = given or InMemory()
    with Progress(shown) as progress, prefect_server() as server, cluster_for(study) as address:
        # The slow imports run while the servers start.
        with progress.bar("starting"):
            from nearfar.flows.study.choices import wanted_maps

            wanted = wanted_maps(study, given.functions) if stage == "compare" else []
            from nearfar.flows.flow import SESSION, Session, Shortfall, run_study

            server.wait()
        session = Session(given, progress, address, wanted, command)
        token = SESSION.set(session)
        with quiet_console(), server.connected():
            try:
                with suppress(Shortfall):
                    run_study(study.as_json(), stage, k)
            finally:
                SESSION.reset(token)
                server.settle(str(session.flow_run), session.job.tasks if session.job else 0)
    assert session.job is not None
    return replace(session.job.store, run=None), session.job.record
