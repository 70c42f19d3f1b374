"""Run a study from this process, in a session."""

from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from nearfar.errors import BadInput
from nearfar.flows.runtime.prefect_server import quiet_console
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.session import Session, opened, setting
from nearfar.flows.study.model import Cluster, InMemory, Study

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
    request = [study.model_dump(mode="json", exclude=set(Cluster.model_fields), fallback=repr), stage, k]

    def meanwhile(session: Session) -> None:
        """The slow imports. Dask starts beside Prefect, unless this may be a repeat that needs none."""
        from nearfar.storage.core.store import Store

        repeat = None
        with suppress(BadInput):  # there may be no store yet
            repeat = Store.open(session.location).recall("launched", request)
        if study.recompute or not repeat:
            session.workers.start()
        from nearfar.flows.study.checks import checked

        checked(study, given, stage)
        import nearfar.flows.flow  # noqa: F401

        stack.enter_context(quiet_console())

    with Progress(shown) as progress, ExitStack() as stack:
        with progress.bar("starting"):
            session = stack.enter_context(opened(study, given.client, meanwhile))
        from nearfar.flows.flow import CALLER, Caller, Shortfall, run_study
        from nearfar.storage.core.runs import find_run
        from nearfar.storage.core.store import Store

        with setting(CALLER, Caller(study, given, progress, command)):
            try:
                run = run_study(study.as_json(), stage, k)  # type: ignore[call-overload]
            except Shortfall as shortfall:
                run = shortfall.run
        store = Store.open(session.location)
        store.remember("launched", request, b"yes")
        return store, find_run(store, run)
