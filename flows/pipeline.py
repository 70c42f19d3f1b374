"""One source's way through the tasks.

source -> bank -> space -+-> graph -----+-> embedding -> assessment
                         +-> distances -+
"""

from typing import Any

from prefect.futures import PrefectFuture

from nearfar.dr_tasks.graph import width_for
from nearfar.errors import StoreError
from nearfar.flows import results, tasks
from nearfar.flows.choices import Wanted
from nearfar.flows.job import SourceJob
from nearfar.flows.plan import Plan, check_graph, make_plan


def compare_source(work: SourceJob, wanted: list[Wanted]) -> None:
    job = work.job
    space = tasks.encode(work, tasks.ingest(work))
    plan = make_plan(job.study, wanted, work.space, job.executor.capacity)
    for name in job.study.embeddings:
        tasks.adopt(work, space, name)
    if plan.stores_distances:
        tasks.distances(work, space)

    graphs = [tasks.neighbours.submit(work, space, k) for k in plan.widths]
    start_error = _error(tasks.start.submit(work, space, plan.start)) if plan.start else None
    for graph in graphs:
        graph.result()
    profile = tasks.profile.submit(work, space, plan.widths[0])

    # A blocked fit needs every worker at each step, so it would crawl behind a long whole fit.
    fits = sorted((one for one in plan.maps if one.fitting), key=lambda one: not one.fitting.blocked)  # type: ignore[union-attr]
    futures = {}
    for planned in fits:
        futures[planned.wanted.name] = tasks.reduce.submit(work, space, planned)
        if planned.fitting and planned.fitting.blocked:
            futures[planned.wanted.name].wait()
    errors = {name: _error(future) for name, future in futures.items()}
    profile.result()

    assessments = tasks.assess(work, space, plan) if work.maps else {}
    _record(work, plan, errors, assessments, start_error)


def one_stage(work: SourceJob, stage: str, k: int) -> None:
    """`nearfar ingest`, `neighbours` or `distances`."""
    space = tasks.encode(work, tasks.ingest(work))
    notes = []
    if stage == "neighbours":
        width = width_for(k, work.space.items)
        notes += [f"The graph holds {width} neighbours, where {k} were asked for."] * (width != k)
        check_graph(work.space, width, work.job.executor.capacity)
        tasks.neighbours(work, space, width)
    elif stage == "distances":
        tasks.distances(work, space)
    work.job.record.sources.append(results.source_record(work, notes))


def _error(future: PrefectFuture[Any]) -> BaseException | None:
    """A method's failure is its own. The store's is the run's."""
    outcome = future.result(raise_on_failure=False)
    if isinstance(outcome, StoreError):
        raise outcome
    return outcome if isinstance(outcome, BaseException) else None


def _record(
    work: SourceJob,
    plan: Plan,
    errors: dict[str, BaseException | None],
    assessments: dict[str, str],
    start_error: BaseException | None,
) -> None:
    record, source = work.job.record, results.source_record(work, plan.notes)
    source.warnings += [f"The shared start failed: {start_error}"] * bool(start_error)
    for ref in list(assessments.values())[:1]:
        source.warnings += results.chance_warnings(work.job.store.get(ref))
    found = [
        results.planned_result(work, one, errors.get(one.wanted.name), assessments.get(one.wanted.name))
        for one in plan.maps
    ]
    record.results += found + [
        results.given_result(work, name, assessments[name]) for name in work.job.study.embeddings
    ]
    record.sources.append(source)
