"""All sources of a run: one after another, or side by side where a large study has small ones."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nearfar.flows import pipeline
from nearfar.flows.context import Context
from nearfar.flows.record import results
from nearfar.flows.references import MapReference, Reference
from nearfar.flows.runtime.cluster import worker_died
from nearfar.flows.session import setting
from nearfar.flows.study.checks import Asked, is_large
from nearfar.flows.study.choices import Wanted
from nearfar.flows.study.variants import Variant
from nearfar.flows.sweeps import batches, tuning
from nearfar.flows.tasks import CONTEXT, as_is, nearfar_task, working
from nearfar.notes import Note
from nearfar.storage.core.artifact import Damaged

AHEAD = 4  # small sources under way, for each worker
REBUILDS = 3  # of damaged artifacts, for one source
LINES = 20  # of progress, over a large study

Work = Callable[[Context, Variant, list[Wanted]], Sequence[Reference]]


@nearfar_task(lambda given: "tuning", tagged=False)
def tune(space: Reference, wanted: list[Wanted]) -> tuple[Reference, list[Wanted]]:
    with working() as context:
        return tuning.tune(context, space, wanted)


@nearfar_task(lambda given: "batches", tagged=False)
def small_source(space: Reference, wanted: list[Wanted]) -> list[MapReference]:
    """Nothing after damage or a dead worker, which a task for each artifact can mend, or pin on one map."""
    with working() as context:
        context = replace(context, progress=None)
        try:
            space, wanted = tuning.tune(context, space, wanted)
            plan = pipeline.with_maps(context, pipeline.open_plan(context, space), wanted)
            return batches.in_batches(context, results.noted(space, plan.notes), plan.maps)
        except Exception as error:
            if isinstance(error, Damaged) or worker_died(error):
                return []
            raise


def each_source(context: Context, asked: Asked, work: Work) -> Iterator[Sequence[Reference]]:
    """What `work` gives for each source, in the study's order."""
    study, context = asked[0][0].study, replace(context, brief=is_large(asked))
    if not context.brief or study.embeddings or study.update == "place":
        yield from (_rebuilding(context, variant, wanted, work) for variant, wanted in asked)
        return
    assert context.progress is not None
    with context.progress.bar("sources") as bar:
        bar.start(len(asked))
        for count, found in enumerate(_overlapping(context, asked, work), 1):
            bar.advance(1)
            if count % -(-len(asked) // LINES) == 0 or count == len(asked):
                context.progress.finished("sources", f"{count} of {len(asked)}")
            yield found


def _overlapping(context: Context, asked: Asked, work: Work) -> Iterator[Sequence[Reference]]:
    pending: deque[tuple[Variant, list[Wanted], Reference | None, Any]] = deque()

    def finished(leaving: int) -> Iterator[Sequence[Reference]]:
        while len(pending) > leaving:
            variant, wanted, read, future = pending.popleft()
            if not (found := future and future.result()):
                built = {stage.key for stage in read.stages if not stage.reused} if read else set()
                found = [one.having_built(built) for one in _rebuilding(context, variant, wanted, work)]
            yield found

    for variant, wanted in asked:
        own, future = replace(context, variant=variant), None
        read = _read(own, variant)
        if read and read.record and batches.is_small(read):
            with setting(CONTEXT, own):
                future = small_source.submit(as_is(read), as_is(wanted))
        pending.append((variant, wanted, read, future))
        yield from finished(AHEAD * context.executor.capacity.workers if future else 0)
    yield from finished(0)


def _read(context: Context, variant: Variant) -> Reference | None:
    """The bank, which tells the size; or the space, if the bank is small."""
    context = replace(context, executor=batches.Nearby(context.executor.link), progress=None)
    with suppress(Damaged):
        bank = pipeline.ingest(context, variant.source, variant.study.seeds[0])
        return pipeline.encode(context, bank, variant.source) if batches.is_small(bank) else bank
    return None


def _rebuilding(context: Context, variant: Variant, wanted: list[Wanted], work: Work) -> Sequence[Reference]:
    """Damage that is found on reading is noted in the store, so another pass rebuilds that artifact."""
    context, mended = replace(context, variant=variant), list[str]()
    with setting(CONTEXT, context):
        while True:
            try:
                return [results.noted(one, warnings=mended) for one in work(context, variant, wanted)]
            except Damaged as damage:
                if len(mended) == REBUILDS:
                    raise
                mended.append(Note("rebuilt", f"{damage.fault}. It was rebuilt."))
