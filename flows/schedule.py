"""A study as a Prefect deployment. The study is the deployment's parameter, so it travels with it."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from nearfar.errors import BadInput
from nearfar.flows.runtime.prefect_server import forbid_telemetry, prefect_server, users_server
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Study
from nearfar.storage.core.files import Files
from nearfar.storage.core.runs import all_runs
from nearfar.storage.core.store import Store, default_location


def schedule(
    study: Study,
    cron: str,
    timezone: str | None,
    work_pool: str | None,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Register the deployment on the user's work pool; or serve it from this process until it is stopped."""
    forbid_telemetry()
    if work_pool and not users_server():
        raise BadInput("--work-pool registers the study on your Prefect server: set PREFECT_API_URL to it.")
    wanted_maps(study, {})
    study = study.model_copy(update={"store": Files.at(study.store or default_location()).url})

    from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
    from prefect.deployments.runner import DeploymentApplyError
    from prefect.exceptions import ObjectNotFound
    from prefect.schedules import Cron
    from prefect.settings import get_current_settings
    from prefect.types.entrypoint import EntrypointType

    from nearfar.flows.flow import run_study

    try:
        ticks = Cron(cron, timezone=timezone)
        deployment: Any = run_study.to_deployment(
            str(study.name),
            schedule=ticks,
            parameters={"study": study.as_json()},
            entrypoint_type=EntrypointType.MODULE_PATH,
            # A tick that comes while the last one still runs is dropped, so that none pile up.
            concurrency_limit=ConcurrencyLimitConfig(
                limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
            work_pool_name=work_pool,
        )
    except ValueError as error:
        raise BadInput(f"Cannot schedule {study.name!r} at {cron!r}: {error}") from None

    with prefect_server(port, lasting=True) as server:
        server.wait()
        with server.connected():
            if work_pool:
                try:
                    deployment.apply(work_pool_name=work_pool)
                except (DeploymentApplyError, ObjectNotFound, ValueError) as error:
                    raise BadInput(f"Cannot register the study on {work_pool!r}: {error}") from None
                announce(f"Registered nearfar/{study.name} on the work pool {work_pool}, at {cron}.")
                return
            from prefect import serve

            if stale := _end_stale_runs(deployment.apply(), str(study.store)):
                announce(f"Marked {stale} interrupted run(s) as crashed, so that the schedule goes on.")
            announce(f"Serving nearfar/{study.name} at {cron}. Stop with Ctrl-C.")
            own = str(server.url).removesuffix("/api")
            announce(f"Prefect UI: {own if server.child else get_current_settings().ui_url or own}")
            serve(deployment, print_starting_message=False)


def _end_stale_runs(deployment: UUID, location: str) -> int:
    """A run that was cut off still counts as running, and its slot would have every later tick dropped."""
    from prefect import get_client
    from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
    from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
    from prefect.states import Crashed

    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment]}}),
            flow_run_filter=FlowRunFilter.model_validate(unfinished),
        )
        alive = _live_flow_runs(location) if runs else set()
        stale = [run for run in runs if str(run.id) not in alive]
        for run in stale:
            client.set_flow_run_state(run.id, Crashed(message="Its process ended before it did."), force=True)
        limit = client.read_deployment(deployment).global_concurrency_limit
        if limit and len(stale) == len(runs):
            client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
    return len(stale)


def _live_flow_runs(location: str) -> set[str | None]:
    """Those that still hold their lease in the store, as when another process serves the study too."""
    return {run.flow_run for run in all_runs(Store.open(location, create=True)) if run.status == "running"}
