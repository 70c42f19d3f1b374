"""The Prefect tasks: one for each artifact, or one for a whole small source of a large study."""

from typing import Any

from distributed import KilledWorker
from prefect import task
from prefect.cache_policies import NO_CACHE

from nearfar.flows import steps
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.planning.plan import make_plan
from nearfar.flows.sweeps import batches, tuning
from nearfar.storage.core.artifact import Damaged

# The store is the cache.
UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}

ingest = task(task_run_name="{work.prefix}ingest", **UNCACHED)(steps.ingest)
encode = task(task_run_name="{work.prefix}space", **UNCACHED)(steps.encode)
distances = task(task_run_name="{work.prefix}distances", **UNCACHED)(steps.distances)
neighbours = task(task_run_name="{work.prefix}graph k={k}", **UNCACHED)(steps.neighbours)
profile = task(task_run_name="{work.prefix}profile", **UNCACHED)(steps.profile)
start = task(task_run_name="{work.prefix}start", **UNCACHED)(steps.start)
reduce = task(task_run_name="{work.prefix}{planned.wanted.name}", **UNCACHED)(steps.reduce)
adopt = task(task_run_name="{work.prefix}{name}", **UNCACHED)(steps.adopt)
assess = task(task_run_name="{work.prefix}scores", **UNCACHED)(steps.assess)


@task(task_run_name="{work.prefix}tuning", **UNCACHED)
def tune(work: SourceJob, space: str) -> None:
    work.job.count_task()
    tuning.tune(work)


@task(task_run_name="{work.name}", **UNCACHED)
def small_source(work: SourceJob) -> bool:
    """False after damage or a dead worker, which a task for each artifact can mend, or pin on one map."""
    work.job.count_task()
    try:
        tuning.tune(work)
        batches.compare(work, make_plan(work.study, work.wanted, work.space, work.executor.capacity))
    except (Damaged, KilledWorker):
        return False
    return True


@task(task_run_name="report", **UNCACHED)
def report(job: Job) -> str:
    from nearfar.report.html.pages import write_report

    job.count_task()
    with job.progress.bar("report"):
        return write_report(job.store, job.record)
