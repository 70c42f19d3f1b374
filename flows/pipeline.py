"""What the tasks do, without Prefect: from references to references. Batches call these too."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nearfar.errors import BadInput, ClusterError, StoreError
from nearfar.flows.context import Context
from nearfar.flows.planning.plan import Plan, Planned, plan_maps
from nearfar.flows.record import results
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.stages.distances import distances_ref, with_distances
from nearfar.flows.stages.embedding import FIT
from nearfar.flows.stages.given import read_given
from nearfar.flows.stages.space import make_bank, make_space, open_space
from nearfar.flows.stages.stage import MAP, Inputs, Outcome, Stage, Step
from nearfar.flows.stages.suspects import LEFT_OUT, is_left_out
from nearfar.flows.stages.walk import Walked, build, walk
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.model import Source
from nearfar.storage.core.artifact import Artifact, Damaged
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.records import StageRecord
from nearfar.storage.core.spaces import StoredSpace


def ingest(context: Context, source: Source, seed: int) -> Reference:
    began, name = time.perf_counter(), source.name or Path(source.path).name or source.path
    with context.bar("bank") as executor:
        local = not executor.capacity.may_grow  # only a user's own cluster may
        bank, reused = reader(context, source, seed)(context.store, executor, local_workers=local)
    seconds = context.finished("bank", reused, began)
    stage = StageRecord(stage="bank", source=name, key=bank.ref, reused=reused, seconds=seconds)
    where = context.store.files.url
    return Reference(store=where, key=bank.ref, items=bank.items, source=source, seed=seed, stages=(stage,))


def reader(context: Context, source: Source, seed: int) -> Callable[..., tuple[Bank, bool]]:
    """`make_bank`, with all but its store and executor."""
    given = context.given
    data = given.data.get(source.path)
    return partial(make_bank, source, source, seed=seed, data=data, labels=given.labels, ids=given.ids)


def encode(context: Context, ingested: Reference, source: Source) -> Reference:
    began, first = time.perf_counter(), ingested.stages[0]
    bank = Bank(pinned(context, ingested, first.key))
    with context.bar("space") as executor:
        stored, reused = make_space(bank, source, context.store, executor)
    seconds = context.finished("space", reused, began)
    return Reference(
        store=ingested.store,
        key=stored.ref,
        items=stored.items,
        source=source,
        seed=ingested.seed,
        record=results.source_record(first.source, bank, stored, context.variant),
        stages=(
            first,
            StageRecord(stage="space", source=first.source, key=stored.ref, reused=reused, seconds=seconds),
        ),
    )


def open_plan(context: Context, space: Reference, **asked: Any) -> Plan:
    """The plan of a reference's space. `asked` are fields of the plan."""
    if space.record is None:
        raise BadInput(f"{space.key} is a bank. Make it a space with `encode` first.")
    bank = Bank(pinned(context, space, space.record.bank))
    stored = StoredSpace(pinned(context, space, space.record.space))
    return replace(empty_plan(context, bank, stored, space.source), **asked)


def empty_plan(context: Context, bank: Bank, stored: StoredSpace, source: Source) -> Plan:
    space = with_distances(open_space(stored), context.store.find(distances_ref(stored.ref)))
    variant, history = context.variant, context.history
    return Plan(
        bank,
        stored,
        space,
        context.executor.capacity,
        exact=bool(variant and variant.study.exact),
        search=source.search,
        brief=context.brief,
        earlier=history.sources.get(variant.name) if history and variant else None,
    )


def with_maps(context: Context, plan: Plan, wanted: Sequence[Wanted]) -> Plan:
    """The plan with these maps to fit, each following its predecessor if the study has a name."""
    maps, notes = plan_maps(wanted, plan.space, plan.capacity)
    if context.history and (variant := context.variant):
        maps = [replace(one, previous=context.history.previous(variant, one.wanted)) for one in maps]
        maps = [replace(one, start=None) if one.previous and one.previous.kept else one for one in maps]
    return replace(with_planned(context, plan, maps), notes=tuple(notes))


def with_planned(context: Context, plan: Plan, maps: Sequence[Planned]) -> Plan:
    variant = context.variant
    reread = reader(context, variant.source, variant.study.seeds[0]) if variant else None
    return replace(plan, maps=tuple(maps), reread=reread)


def with_given(plan: Plan, given: Mapping[str, Any]) -> Plan:
    """The plan with maps that were made elsewhere, as coordinates or files."""
    fits = {name: read_given(name, one, plan.bank, plan.stored) for name, one in given.items()}
    return replace(plan, given=fits)


def shared(context: Context, space: Reference, plan: Plan, name: str) -> Reference:
    """Obtain one step that belongs to the whole space: the distances, a graph or the start."""
    walked = obtain(context, space, plan, lambda step: step.id == name, own=[name])
    artifact = walked[-1][2].artifact
    return replace(results.entered(space, walked), key=artifact.ref if artifact else space.key)


def reduce(context: Context, space: Reference, plan: Plan) -> dict[str, MapReference | BaseException]:
    """Obtain the plan's maps, and all that they need. A map that fails has its error."""
    walked = obtain(context, space, plan, lambda step: step.name == MAP, own=[MAP, FIT])
    planned = {one.wanted.name: one for one in plan.maps}
    found: dict[str, MapReference | BaseException] = {}
    for name, outcome in ((str(step.map), outcome) for _, step, outcome in walked if step.name == MAP):
        own = results.entered(space, [one for one in walked if one[1].map in (None, name)])
        found[name] = outcome.error or results.made(own, name, planned.get(name), outcome)
    return found


def assess(
    context: Context, space: Reference, maps: Sequence[MapReference], exact: bool, only_scores: bool = False
) -> list[MapReference]:
    """Obtain all stages after the maps, and give each map with its scores."""
    done = {one.name: one for one in maps if one.result.status == "done"}
    made = {name: pinned(context, one, str(one.result.embedding)) for name, one in done.items()}
    widths = tuple(one.width for one in maps if one.width)
    plan = open_plan(context, space, made=made, neighbours=widths, exact=exact)
    for one in maps:
        space = space.after(replace(one, stages=tuple(stage for stage in one.stages if not stage.map)))
    walked = obtain(
        context, space, plan, lambda step: step.name == "scores" or not only_scores, own=["scores"]
    )
    space = results.entered(space, [one for one in walked if one[1].map is None])
    if is_left_out(plan) and not only_scores:
        space = results.noted(space, [LEFT_OUT])
    return results.scored(context, plan, space, maps, walked)


def obtain(
    context: Context, space: Reference, plan: Plan, chosen: Callable[[Step], bool], own: list[str]
) -> Walked:
    """Find or build the chosen steps and their needs. Steps with `own` names are the calling task's work."""
    shown_before = {stage.stage for stage in space.stages if not stage.map}
    built_before = {stage.key for stage in space.stages if not stage.reused}  # such as `pca`, as the start

    def take(stage: Stage, steps: list[Step], inputs: list[Inputs]) -> list[Outcome]:
        began, label = time.perf_counter(), stage.label(steps)

        def build_missing() -> dict[str, tuple[Artifact, bool]]:
            with context.bar(label) as executor:
                return build(context.store, stage, missing, executor)

        try:
            keys = [stage.key(one) for one in inputs]
            found = {key: (artifact, True) for key in keys if (artifact := context.store.find(key))}
            if missing := {key: one for key, one in zip(keys, inputs, strict=True) if key not in found}:
                found |= context.around_build(None if steps[0].name in own else label, build_missing)
        except (Exception, SystemExit) as error:
            if stage.essential or ends_the_run(error):
                raise
            return [Outcome(error=error) for _ in steps]
        seconds = 0.0
        if missing or (chosen(steps[0]) and steps[0].id not in shown_before):
            reused = not missing and built_before.isdisjoint(keys)
            seconds = context.finished(label, reused, began)
        return [Outcome(*found[key], seconds / len(keys)) for key in keys]

    return walk(plan, context.store, take, chosen)


def ends_the_run(error: BaseException) -> bool:
    """A method's failure is its own, and is recorded. The store's or the cluster's is the run's."""
    return isinstance(error, StoreError | ClusterError)


def pinned(context: Context, reference: Reference, key: str) -> Artifact:
    if reference.store != context.store.files.url:
        raise BadInput(f"{key} is in the store {reference.store}, not in {context.store.files.url}.")
    if (found := context.store.find(key)) is None:
        raise Damaged(f"{key} is no longer whole in the store. Repeat the task that made it.")
    return found
