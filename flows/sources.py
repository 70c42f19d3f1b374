"""All sources of a run: one after another, or side by side where a large study has small ones."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from prefect.futures import PrefectFuture

from nearfar.flows import pipeline, steps, tasks
from nearfar.flows.job import Job, SourceJob
from nearfar.flows.study.choices import Wanted, wanted_maps
from nearfar.flows.study.variants import Variant
from nearfar.flows.sweeps import batches
from nearfar.storage.core.artifact import Damaged

BATCHED_FROM = 64  # fits in a study
AHEAD = 4  # small sources under way, for each worker
REBUILDS = 3  # of damaged artifacts, for one source
LINES = 20  # of progress, over a large study


def compared(job: Job, found: list[Variant]) -> Iterator[SourceJob]:
    """Each source, in the study's order, once its maps are scored."""
    study, wanted = job.study, _wanted(job, found)
    fits = sum(len(maps) + _trials(job, maps) for maps in wanted)
    works = (SourceJob(job, one, _prefix(one, found), maps) for one, maps in zip(found, wanted, strict=True))
    if fits < BATCHED_FROM or study.embeddings or study.update == "place":
        yield from (_rebuilding(work, pipeline.compare_source) for work in works)
        return
    with job.progress.bar("sources") as bar:
        bar.start(len(found))
        for count, work in enumerate(_overlapping(job, works), 1):
            bar.advance(1)
            if count % -(-len(found) // LINES) == 0 or count == len(found):
                job.progress.finished("sources", f"{count} of {len(found)}")
            yield work


def staged(job: Job, found: list[Variant], stage: str, k: int) -> Iterator[SourceJob]:
    for variant in found:
        work = SourceJob(job, variant, _prefix(variant, found), [])
        yield _rebuilding(work, lambda work: pipeline.one_stage(work, stage, k))


def _overlapping(job: Job, works: Iterator[SourceJob]) -> Iterator[SourceJob]:
    pending: deque[tuple[SourceJob, PrefectFuture[bool]]] = deque()

    def finished(leaving: int) -> Iterator[SourceJob]:
        while len(pending) > leaving:
            work, future = pending.popleft()
            yield work if future.result() else _rebuilding(_anew(work), pipeline.compare_source)

    for work in works:
        if _read_as_small(work):
            pending.append((work, tasks.small_source.submit(work)))
            yield from finished(AHEAD * job.executor.capacity.workers)
        else:
            yield from finished(0)
            read = {stage.stage: stage for stage in work.stages}
            work = _rebuilding(_anew(work), pipeline.compare_source)
            work.stages = [read.get(stage.stage, stage) for stage in work.stages]
            yield work
    yield from finished(0)


def _read_as_small(work: SourceJob) -> bool:
    """Only a source that has been read has a size."""
    work.as_tasks, work.executor = False, batches.Nearby(work.executor.client, work.executor.capacity)
    with suppress(Damaged):
        steps.ingest(work)
        if work.bank.items <= batches.SMALL_ITEMS:
            steps.encode(work, work.bank.ref)
            return batches.is_small(work.space)
    return False


def _rebuilding(work: SourceJob, step: Callable[[SourceJob], None]) -> SourceJob:
    """Damage that is found on reading is noted in the store, so another pass rebuilds that artifact."""
    for _ in range(REBUILDS):
        try:
            step(work)
            return work
        except Damaged as damage:
            work.job.record.warnings.append(f"{damage.fault}. It was rebuilt.")
            work = _anew(work)
    step(work)
    return work


def _anew(work: SourceJob) -> SourceJob:
    return SourceJob(work.job, work.variant, work.prefix, work.wanted)


def _wanted(job: Job, found: list[Variant]) -> list[list[Wanted]]:
    """Variants with the same methods and seeds share one list."""
    lists: dict[tuple, list[Wanted]] = {}
    keys = [(tuple(map(id, one.study.methods)), tuple(one.study.seeds)) for one in found]
    for key, one in zip(keys, found, strict=True):
        if key not in lists:
            lists[key] = wanted_maps(one.study, job.given.functions)
    return [lists[key] for key in keys]


def _trials(job: Job, maps: list[Wanted]) -> int:
    return job.study.tuning.trials * len({one.group for one in maps if one.search}) if job.study.tuning else 0


def _prefix(variant: Variant, found: list[Variant]) -> str:
    return f"{variant.name}/" if len(found) > 1 else ""
