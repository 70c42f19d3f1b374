"""The plan of a study, for `--dry-run`: its tasks, what is reused, memory and disk. It changes no store."""

import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours import search as neighbours
from nearfar.dr_tasks.quality.tally import NEIGHBOURS
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput
from nearfar.flows.planning.capacity import Capacity
from nearfar.flows.planning.plan import Fitting, Plan, make_plan
from nearfar.flows.runtime.local_cluster import local_size
from nearfar.flows.stages.assessment import assessment_ref
from nearfar.flows.stages.distances import distances_ref
from nearfar.flows.stages.embedding import Inputs, embedding_ref
from nearfar.flows.stages.graph import graph_ref
from nearfar.flows.stages.profile import profile_ref
from nearfar.flows.stages.space import make_bank, make_space, open_space
from nearfar.flows.study.choices import Wanted, wanted_maps
from nearfar.flows.study.model import Source, Study
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.files import ReadOnly
from nearfar.storage.core.store import Store


@dataclass(frozen=True)
class Step:
    task: str
    action: str  # reuse, compute, refused or skipped
    detail: str = ""
    memory: int | None = None  # bytes, beside the working memory of its blocks
    disk: int | None = None  # new bytes, before compression


def preview(study: Study) -> dict[str, Any]:
    wanted, capacity = wanted_maps(study, {}), _capacity(study)
    store = None
    with suppress(BadInput):  # there may be none yet
        store = Store(replace(Store.open(study.store).files, read_only=True))
    sources = []
    for source, name in zip(study.sources, study.source_names(), strict=True):
        with tempfile.TemporaryDirectory(prefix="nearfar-") as folder:
            sources.append(
                {"name": name} | _source(study, source, wanted, capacity, store, Store.open(folder, True))
            )
    return {"dry_run": True, "workers": capacity.workers, "memory": capacity.memory, "sources": sources}


def _capacity(study: Study) -> Capacity:
    if study.scheduler is None:
        size = local_size(study)
        return Capacity(size.workers, size.cores, size.memory)
    from nearfar.flows.runtime.client import checked_capacity, joined

    with joined(study.scheduler) as client:
        return checked_capacity(client, None)


def _source(
    study: Study,
    source: Source,
    wanted: list[Wanted],
    capacity: Capacity,
    store: Store | None,
    scratch: Store,
) -> dict[str, Any]:
    """Keys come from content, so a source that the store does not know is read into a temporary one."""
    known = store or scratch
    try:
        bank, _ = make_bank(source, source, known, Threads(), study.seeds[0])
    except ReadOnly:
        bank, _ = make_bank(source, source, scratch, Threads(), study.seeds[0])
    sizes = [_bytes(scratch)]
    try:
        stored, _ = make_space(bank, source, known, Threads())
    except ReadOnly:
        stored, _ = make_space(bank, source, scratch, Threads())
    sizes.append(_bytes(scratch) - sizes[0])
    space = open_space(stored)
    plan = make_plan(study, wanted, space, capacity)
    outlook = _Outlook(store, stored.ref, space, [])
    outlook.add("bank", bank.ref, f"{bank.items} items", None, sizes[0])
    outlook.add("space", stored.ref, stored.metric, None, sizes[1])
    outlook.follow(plan, len(study.embeddings))
    return {
        "items": space.items,
        "features": space.features,
        "tasks": [asdict(step) for step in outlook.steps],
        "warnings": [*bank.warnings, *stored.warnings],
        "notes": [*bank.notes, *stored.notes, *plan.notes],
    }


def _bytes(store: Store) -> int:
    return sum(stat.size for stat in store.files.stats("").values())


@dataclass(frozen=True)
class _Outlook:
    store: Store | None
    space_ref: str
    space: Space
    steps: list[Step]

    def add(self, task: str, ref: str | None, detail: str, memory: int | None, disk: int) -> Artifact | None:
        found = self.store.find(ref) if self.store and ref else None
        self.steps.append(
            Step(task, "reuse", detail) if found else Step(task, "compute", detail, memory, disk)
        )
        return found

    def follow(self, plan: Plan, given: int) -> None:
        space, items = self.space, self.space.items
        if plan.stores_distances:
            self.add("distances", distances_ref(self.space_ref), "all pairs", None, 8 * items**2)
        graphs = {}
        for k in plan.widths:
            ref, kind = (
                graph_ref(self.space_ref, space, k),
                "exact" if neighbours.is_exact(space) else "approximate",
            )
            graphs[k] = self.add(
                f"graph k={k}", ref, kind, neighbours.task_memory(space, k) or None, 12 * k * items
            )
        first = graphs[plan.widths[0]]
        self.add("profile", profile_ref(self.space_ref, first) if first else None, "", None, 24 * items)
        start = self._fit("start", plan.start, graphs, None) if plan.start else None
        unscored = given
        for planned in plan.maps:
            if planned.fitting is None:
                self.steps.append(Step(planned.wanted.name, str(planned.status), str(planned.reason)))
                continue
            found = self._fit(planned.wanted.name, planned.fitting, graphs, start, planned.wanted.again)
            scored = (
                found and self.store and self.store.find(assessment_ref(self.space_ref, found, plan.sampling))
            )
            unscored += not scored
        disk = unscored * (24 * items + (16 + 8 * NEIGHBOURS) * (plan.sampling.queries or items))
        scoring = Step(
            "scores", "compute", f"{unscored} maps in one pass", plan.sampling.memory(items) or None, disk
        )
        self.steps.append(scoring if unscored else Step("scores", "reuse"))

    def _fit(
        self,
        task: str,
        fitting: Fitting,
        graphs: dict[int, Artifact | None],
        start: Artifact | None,
        again: bool = False,
    ) -> Artifact | None:
        recipe = fitting.recipe
        inputs = Inputs(graphs.get(fitting.width or 0), start if "start" in recipe.needs else None)
        ready = bool(inputs.graph) == bool(fitting.width) and bool(inputs.start) == ("start" in recipe.needs)
        ref = (
            embedding_ref(self.store, self.space_ref, recipe, inputs)
            if self.store and ready and not again
            else None
        )
        form = f"{recipe.landmarks} landmarks" if recipe.landmarks else recipe.form_name
        detail = " ".join([form + ", over all workers" * fitting.blocked, *recipe.warnings])
        return self.add(task, ref, detail, fitting.memory, 8 * self.space.items * recipe.dims)
