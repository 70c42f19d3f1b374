"""The Prefect tasks. `run_study` is written with them, and so can anyone's own flow be."""

import errno
import os
import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from nearfar.dr_tasks.encoders.encoder import find_encoder
from nearfar.dr_tasks.methods.own import name_of
from nearfar.dr_tasks.methods.registry import is_own
from nearfar.dr_tasks.neighbours.graph import width_for
from nearfar.errors import BadInput, Refused, StoreError, unknown
from nearfar.flows import pipeline
from nearfar.flows.context import Context
from nearfar.flows.planning.plan import Plan, Planned
from nearfar.flows.record import results
from nearfar.flows.record.conclusion import distinct_names
from nearfar.flows.record.running import finish, new_record, running, study_of
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.runtime.progress import Progress
from nearfar.flows.session import SESSION
from nearfar.flows.stages.stage import graph_step
from nearfar.flows.study.arguments import ARRAY, study_from
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Source, validated
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.notes import Note
from nearfar.storage.reading import Reading

if TYPE_CHECKING:
    from nearfar.stored import Run

P = ParamSpec("P")
R = TypeVar("R")

# Set by `run_study`. Without it, a task works for the session.
CONTEXT: ContextVar[Context | None] = ContextVar("context", default=None)
RETRY_SECONDS = [0.5, 3.0]
LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """A failed read or write is tried again. Damage, a full disk or a refusal would only recur."""
    error, context = state.data, CONTEXT.get()
    if type(error) is not StoreError or (context and context.store.stopping()):
        return False
    cause = error.__cause__
    return not (cause is None or isinstance(cause, PermissionError) or getattr(cause, "errno", 0) in LASTING)


def nearfar_task(
    label: Callable[[dict[str, Any]], str], retried: bool = True, tagged: bool = True
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """A task whose runs are named by `label`. The store is its only cache.

    Prefect asks its server for a slot before each run of a tagged task, so only the public ones have tags.
    """

    def run_name(parameters: dict[str, Any]) -> str:
        return (context.prefix if (context := CONTEXT.get()) else "") + label(parameters)

    return lambda function: task(
        task_run_name=cast(Any, run_name),
        tags=["nearfar", f"nearfar-{function.__name__}"] if tagged else [],
        retries=len(RETRY_SECONDS) if retried else 0,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
        cache_policy=NO_CACHE,
        persist_result=False,
    )(function)


def as_is(argument: R) -> R:
    """Spares Prefect the search of a large argument for futures."""
    return cast(R, quote(argument))


@contextmanager
def working() -> Iterator[Context]:
    if context := CONTEXT.get():
        yield replace(context, around_build=_as_task)
    elif session := SESSION.get():
        with session.task() as (store, executor):
            yield Context(store, executor, Progress(shown=False), _as_task)
    else:
        raise BadInput("nearfar's tasks run inside `with nearfar.session(...)`, on Prefect's thread pool.")


def _as_task(label: str | None, build: Callable[[], R]) -> R:
    """What a task builds besides its own artifact is a task of its own."""
    return build() if label is None else _stage(label, build)


@nearfar_task(lambda given: given["label"], retried=False, tagged=False)
def _stage(label: str, build: Callable[[], Any]) -> Any:
    return build()


def _logged(found: R, before: Reference | None = None) -> R:
    """Log what a task has added to a reference: keys, notes and warnings."""
    assert isinstance(found, Reference)
    logger = get_run_logger()
    for stage in found.stages[len(before.stages) if before else 0 :]:
        logger.info(f"{stage.key}: {'reused' if stage.reused else f'built in {stage.seconds:.1f} s'}")
    old = [*before.record.notes, *before.record.warnings] if before and before.record else []
    for entry in filter(None, [found.record, getattr(found, "result", None)]):
        for log, notes in ((logger.info, entry.notes), (logger.warning, entry.warnings)):
            for note in (note for note in notes if note not in old):
                log(str(note))
    return found


def _changed(source: Source, options: dict[str, Any]) -> Source:
    chosen = validated(SpaceOptions, {name: value for name, value in options.items() if value is not None})
    return source.model_copy(update=chosen.model_dump(exclude_unset=True))


@nearfar_task(lambda given: "ingest")
def ingest(source: Any, **options: Any) -> Reference:
    """Read a source into a bank. `source` and `options` are as in `compare`."""
    with working() as context:
        if isinstance(source, Source):
            return _logged(pipeline.ingest(context, source, options.get("seed", 0)))
        valid = {*Reading.model_fields, *SpaceOptions.model_fields, "name", "seed", "labels", "ids"} - {
            "path"
        }
        for name in options.keys() - valid:
            raise unknown("option", name, sorted(valid))
        study, given = study_from(source, None, options)
        named = study.sources[0].model_copy(update={"name": study.name})
        return _logged(pipeline.ingest(replace(context, given=given), named, study.seeds[0]))


@nearfar_task(lambda given: "space")
def encode(bank: Reference, **options: Any) -> Reference:
    """Make a bank a space, with an `encoder`, `preprocess` steps, a `metric` and pair `weights`."""
    source = _changed(bank.source, options)
    with working() as context:
        # A model has photos read at its own size, and `precomputed` has a table read as a matrix.
        model = find_encoder(source.encoder) if source.encoder != bank.source.encoder else None
        as_matrix = source.metric == "precomputed" != bank.source.metric
        if source.path != ARRAY and (as_matrix or (model and model.resize)):
            bank = pipeline.ingest(context, source, bank.seed)
        return _logged(
            pipeline.encode(context, bank, source), replace(bank, record=None, stages=bank.stages[:1])
        )


@nearfar_task(lambda given: graph_step(given.get("k", 15)))
def neighbours(space: Reference, k: int = 15, search: str | None = None) -> Reference:
    """The graph of at least `k` neighbours of each item."""
    if search:
        space = replace(space, source=_changed(space.source, {"search": search}))
    if not isinstance(k, int) or k < 1:
        raise BadInput(f"k must be a whole number of at least 1, not {k!r}.")
    width = width_for(k, space.items)
    with working() as context:
        plan = pipeline.open_plan(context, space, neighbours=(width,))
        found = pipeline.shared(context, space, plan, graph_step(width))
    if width != k:
        text = f"The graph holds {width} neighbours, where {k} were asked for."
        found = results.noted(found, [Note("graph-width", text, width=width, k=k)])
    return _logged(found, space)


@nearfar_task(lambda given: "distances")
def distances(space: Reference) -> Reference:
    """The distances of all pairs, at any size."""
    with working() as context:
        plan = pipeline.open_plan(context, space, all_pairs=True)
        return _logged(pipeline.shared(context, space, plan, "distances"), space)


@nearfar_task(lambda given: "start", tagged=False)
def start(space: Reference, plan: Plan) -> Reference:
    """The map that several fits of a study start from. If it fails, so does each of them."""
    with working() as context:
        return pipeline.shared(context, space, plan, "start")


def _check_maps(space: Reference, maps: Sequence[Any]) -> None:
    for one in maps:
        if not isinstance(one, MapReference) or not space.record or one.result.space != space.record.space:
            raise BadInput(f"{one!r:.200} is not a map of {space.key}. `reduce` and `adopt` give such maps.")


def _map_name(given: dict[str, Any]) -> str:
    method = given["method"]
    if isinstance(method, Planned):
        return method.wanted.name
    return method if isinstance(method, str) else name_of(method) if is_own(method) else "reduce"


@nearfar_task(_map_name)
def reduce(
    space: Reference,
    method: Any,
    dims: int = 2,
    seed: int = 0,
    recompute: bool = False,
    polish: MapReference | None = None,
) -> MapReference:
    """One map, after the graph, distances or start that it needs. `method` is as in `compare`."""
    _check_maps(space, [polish] if polish else [])
    with working() as context:
        made = {polish.name: pipeline.pinned(context, polish, str(polish.result.embedding))} if polish else {}
        plan, choice = pipeline.open_plan(context, space, made=made), None
        if isinstance(method, Planned):
            plan = pipeline.with_planned(context, plan, [method])
        else:
            options = {"dims": dims, "seed": seed, "recompute": "all" if recompute else None}
            study, given = study_from(ARRAY, [method], options | {"embeddings": dict.fromkeys(made, ARRAY)})
            choice = study.methods[0]
            if polish:
                choice = choice.model_copy(update={"params": choice.params | {"polish": polish.name}})
            wanted = wanted_maps(study.model_copy(update={"methods": [choice]}), given.functions)
            if len(wanted) != 1:
                raise BadInput(f"`reduce` fits one map, and this asks for {len(wanted)}. Use `reduce.map`.")
            plan = pipeline.with_maps(context, plan, wanted)
        if reason := plan.maps[0].reason:
            raise Refused(reason)
        (found,) = pipeline.reduce(context, space, plan).values()
    if isinstance(found, BaseException):
        raise found
    written = choice.model_dump(mode="json", exclude_defaults=True, fallback=reprlib.repr) if choice else None
    return _logged(replace(found, choice=written), space)


@nearfar_task(lambda given: given.get("name", "given"))
def adopt(space: Reference, coordinates: Any, name: str = "given") -> MapReference:
    """A map that was made elsewhere, from its coordinates or their file."""
    given = {name: os.fspath(coordinates) if isinstance(coordinates, os.PathLike) else coordinates}
    with working() as context:
        plan = pipeline.with_given(pipeline.open_plan(context, space), given)
        found = pipeline.reduce(context, space, plan)[name]
    assert isinstance(found, MapReference)
    return _logged(found, space)


@nearfar_task(lambda given: "scores")
def assess(space: Reference, maps: Sequence[MapReference], exact: bool = False) -> list[MapReference]:
    """Score a space's maps in one pass, and obtain every other stage that a comparison has."""
    maps = [maps] if isinstance(maps, MapReference) else maps
    _check_maps(space, maps)
    named = [one.called(name) for one, name in zip(maps, distinct_names(maps), strict=True)]
    with working() as context:
        found = pipeline.assess(context, space, named, exact)
    for one in found:
        get_run_logger().info(f"{one.name}: {one.scores or one.result.status}")
    return found


@nearfar_task(lambda given: "report")
def report(assessments: Sequence[Any], name: str | None = None) -> "Run":
    """Store assessments, or lists of them, as a run with its report."""
    from nearfar.stored import Run

    maps = [one for own in assessments for one in (own if isinstance(own, list | tuple) else [own])]
    if not maps or not all(isinstance(one, MapReference) and one.is_assessed for one in maps):
        raise BadInput("`report` takes what `assess` gives, and at least one map.")
    with working() as context, context.bar("report") as executor:
        if context.run:
            record = finish(context.store, context.run, maps, executor.map)
        else:
            for one in maps:
                pipeline.pinned(context, one, one.key)
            run = new_record(study_of(maps, name))
            with running(context.store, run) as store:
                record = finish(store, run, maps, executor.map)
    get_run_logger().info(f"Run {record.run}: {record.status}. {record.reason or ''}")
    return Run(replace(context.store, run=None), record)
