"""One Prefect task for each artifact. Each gives its key, and drives Dask for the work itself."""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from nearfar.dr_tasks.method import Fit
from nearfar.dr_tasks.quality.assessment import check_map
from nearfar.flows import embeddings, stages, succession
from nearfar.flows.embeddings import Inputs
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.plan import Fitting, Plan, Planned
from nearfar.flows.spaces import make_bank, make_space, open_space
from nearfar.storage.artifact import Artifact
from nearfar.storage.readers.maps import read_map

# The store is the cache.
UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}


@task(task_run_name="{work.prefix}ingest", **UNCACHED)
def ingest(work: SourceJob) -> str:
    job, source = work.job, work.source
    with work.stage("bank") as (executor, done):
        data = job.given.data.get(source.path)
        work.bank, reused = make_bank(
            source, source, job.store, executor, job.study.seeds[0], data, job.given.labels
        )
        done(work.bank.ref, reused)
    return work.bank.ref


@task(task_run_name="{work.prefix}space", **UNCACHED)
def encode(work: SourceJob, bank: str) -> str:
    with work.stage("space") as (executor, done):
        work.stored, reused = make_space(work.bank, work.source, work.job.store, executor)
        done(work.stored.ref, reused)
    work.space = open_space(work.stored)
    work.space = stages.with_distances(work.space, work.job.store.find(stages.distances_ref(work.stored.ref)))
    return work.stored.ref


@task(task_run_name="{work.prefix}distances", **UNCACHED)
def distances(work: SourceJob, space: str) -> str:
    stored = work.obtain(
        "distances",
        stages.distances_ref(space),
        lambda draft, on: stages.build_distances(draft, work.space, on),
    )
    work.space = stages.with_distances(work.space, stored)
    return stored.ref


@task(task_run_name="{work.prefix}graph k={k}", **UNCACHED)
def neighbours(work: SourceJob, space: str, k: int) -> str:
    ref = stages.graph_ref(space, work.space, k)
    work.graphs[k] = work.obtain(
        f"graph k={k}", ref, lambda draft, on: stages.build_graph(draft, work.space, k, on)
    )
    return ref


@task(task_run_name="{work.prefix}profile", **UNCACHED)
def profile(work: SourceJob, space: str, k: int) -> str:
    graph = work.graphs[k]
    ref = stages.profile_ref(space, graph)
    return work.obtain(
        "profile", ref, lambda draft, on: stages.build_profile(draft, work.space, graph, on)
    ).ref


@task(task_run_name="{work.prefix}start", **UNCACHED)
def start(work: SourceJob, space: str, fitting: Fitting) -> str:
    work.start = _fitted(work, "start", fitting, shared=True)
    return work.start.ref


@task(task_run_name="{work.prefix}{planned.wanted.name}", **UNCACHED)
def reduce(work: SourceJob, space: str, planned: Planned) -> str:
    name, fitting = planned.wanted.name, planned.fitting
    assert fitting is not None
    previous = succession.previous_map(work, name, fitting.recipe)
    with work.job.turns:
        if (
            previous
            and previous.same_recipe
            and work.job.study.update == "place"
            and not planned.wanted.again
        ):
            work.maps[name] = succession.extended(work, name, previous)
        else:
            fitted = _fitted(work, name, fitting, again=planned.wanted.again)
            work.maps[name] = succession.aligned(work, fitted, previous) if previous else fitted
    return work.maps[name].ref


@task(task_run_name="{work.prefix}{name}", **UNCACHED)
def adopt(work: SourceJob, space: str, name: str) -> str:
    """A map that was made elsewhere."""
    given = work.job.given.maps.get(name)
    if given is None:
        given = read_map(work.job.study.embeddings[name], work.bank.ids[work.stored.kept])
    fit = Fit(check_map(given, work.space.items, f"The map {name}"))
    recipe = {"method": embeddings.GIVEN, "form": embeddings.GIVEN, "dims": fit.coordinates.shape[1]}
    ref = embeddings.given_ref(space, fit.coordinates)
    work.maps[name] = work.obtain(
        name, ref, lambda draft, _: embeddings.write_fit(draft, fit, recipe, None), False
    )
    return ref


@task(task_run_name="{work.prefix}scores", **UNCACHED)
def assess(work: SourceJob, space: str, plan: Plan) -> dict[str, str]:
    """The key of each map's assessment."""
    refs = {name: stages.assessment_ref(space, stored, plan.sampling) for name, stored in work.maps.items()}
    with work.stage("scores") as (executor, done):
        wanted = {ref: work.maps[name] for name, ref in refs.items()}
        built = stages.obtain_assessments(work.job.store, work.space, wanted, plan.sampling, executor)
        done(min(built or wanted), not built)
    return refs


@task(task_run_name="report", **UNCACHED)
def report(job: Job) -> str:
    from nearfar.report.html import write_report

    job.count_task()
    with job.progress.bar("report"):
        return write_report(job.store, job.record)


def _fitted(
    work: SourceJob, stage: str, fitting: Fitting, again: bool = False, shared: bool = False
) -> Artifact:
    recipe = fitting.recipe
    if "start" in recipe.needs and work.start is None:
        raise RuntimeError("Its start could not be computed.")
    inputs = Inputs(work.graphs.get(fitting.width or 0), work.start if "start" in recipe.needs else None)
    return work.obtain(
        stage,
        embeddings.embedding_ref(work.job.store, work.stored.ref, recipe, inputs, again),
        lambda draft, on: embeddings.build_embedding(draft, work.space, recipe, inputs, fitting.blocked, on),
        shared,
    )
