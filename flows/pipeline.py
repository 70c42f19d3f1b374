"""One source's way through the tasks.

source -> bank -> space -+-> graph -----+-> embedding -> assessment
                         +-> distances -+
"""

from typing import Any

from prefect.futures import PrefectFuture

from nearfar.dr_tasks.neighbours.graph import width_for
from nearfar.flows import tasks
from nearfar.flows.job import SourceJob
from nearfar.flows.planning.plan import Plan, check_graph, make_plan
from nearfar.flows.record import results


def compare_source(work: SourceJob) -> None:
    space = tasks.encode(work, tasks.ingest(work))
    if any(wanted.search for wanted in work.wanted):
        tasks.tune(work, space)
    plan = make_plan(work.study, work.wanted, work.space, work.executor.capacity)
    for name in work.study.embeddings:
        tasks.adopt(work, space, name)
    if plan.stores_distances:
        tasks.distances(work, space)

    graphs = [tasks.neighbours.submit(work, space, k) for k in plan.widths]
    start_error = _error(tasks.start.submit(work, space, plan.start)) if plan.start else None
    for graph in graphs:
        graph.result()
    profile = tasks.profile.submit(work, space, plan.widths[0])
    errors = _fit(work, space, plan)
    profile.result()

    results.record(work, plan, errors, tasks.assess(work, space, plan) if work.maps else {}, start_error)


def one_stage(work: SourceJob, stage: str, k: int) -> None:
    """`nearfar ingest`, `neighbours` or `distances`."""
    space = tasks.encode(work, tasks.ingest(work))
    notes = []
    if stage == "neighbours":
        width = width_for(k, work.space.items)
        notes += [f"The graph holds {width} neighbours, where {k} were asked for."] * (width != k)
        check_graph(work.space, width, work.executor.capacity)
        tasks.neighbours(work, space, width)
    elif stage == "distances":
        tasks.distances(work, space)
    work.record = results.source_record(work, notes)


def _fit(work: SourceJob, space: str, plan: Plan) -> dict[str, BaseException | None]:
    # A blocked fit needs every worker at each step, so it would crawl behind a long whole fit.
    fits = [(one.wanted.turn, not one.fitting.blocked, one) for one in plan.maps if one.fitting]
    futures: dict[str, PrefectFuture[str]] = {}
    for _, whole, planned in sorted(fits, key=lambda fit: fit[:2]):
        if planned.wanted.polishes in futures:
            futures[planned.wanted.polishes].wait()
        futures[planned.wanted.name] = tasks.reduce.submit(work, space, planned)
        if not whole:
            futures[planned.wanted.name].wait()
    return {name: _error(future) for name, future in futures.items()}


def _error(future: PrefectFuture[Any]) -> BaseException | None:
    outcome = future.result(raise_on_failure=False)
    return results.method_error(outcome) if isinstance(outcome, BaseException) else None
