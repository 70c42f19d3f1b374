"""A study as a Prefect deployment. The study is the deployment's parameter, so it travels with it."""

import os
from collections.abc import Callable
from typing import Any

from nearfar.errors import BadInput
from nearfar.flows.runtime.prefect_server import forbid_telemetry, prefect_server
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Study
from nearfar.storage.core.files import Files
from nearfar.storage.core.store import default_location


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
    if work_pool and not os.environ.get("PREFECT_API_URL"):
        raise BadInput("--work-pool registers the study on your Prefect server: set PREFECT_API_URL to it.")
    wanted_maps(study, {})
    study = study.model_copy(update={"store": Files.at(study.store or default_location()).url})

    from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
    from prefect.deployments.runner import DeploymentApplyError
    from prefect.exceptions import ObjectNotFound
    from prefect.schedules import Cron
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

            announce(f"Serving nearfar/{study.name} at {cron}. Stop with Ctrl-C.")
            announce(
                f"Prefect UI: {os.environ.get('PREFECT_UI_URL') or str(server.url).removesuffix('/api')}"
            )
            serve(deployment, print_starting_message=False)
