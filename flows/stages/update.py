"""How a named study's map follows its previous one: refitted and aligned, or kept and extended."""

import time
from dataclasses import dataclass, replace

import numpy as np

from nearfar.dr_tasks.methods.method import Fit
from nearfar.dr_tasks.methods.recipe import Recipe
from nearfar.dr_tasks.numerics.alignment import rigid_motion, shared_items
from nearfar.flows.job import SourceJob
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.embedding import read_fit, write_fit
from nearfar.flows.stages.space import make_bank
from nearfar.flows.stored.place import Origin, place_bank
from nearfar.flows.study.model import Source
from nearfar.flows.study.space_options import SpaceOptions
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.changes import unchanged
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.records import RunRecord
from nearfar.storage.core.runs import load_run, run_ids
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import Store, make_ref


@dataclass(frozen=True)
class Previous:
    stored: Artifact
    space: str
    bank: str
    # The method, its parameters and the making of the space are unchanged, so the map can be kept.
    same_recipe: bool

    @property
    def origin(self) -> Origin:
        return Origin.of(self.stored, self.space, self.bank)


def previous_map(work: SourceJob, name: str, recipe: Recipe) -> Previous | None:
    """The newest map of this name from this study that is still whole."""
    store, study = work.job.store, work.job.study
    for run in reversed(run_ids(store)) if study.name else ():
        record = load_run(store, run)
        if record is None or record.name != study.name or record.run == work.job.record.run:
            continue
        for result in record.results:
            if (result.name, result.dims, result.status) == (work.prefix + name, recipe.dims, "done"):
                source = record.source_of(result)
                stored, *others = (
                    store.find(str(ref)) for ref in (result.embedding, source.space, source.bank)
                )
                if stored and all(others) and stored.content == result.content:
                    return Previous(
                        stored, source.space, source.bank, _same_recipe(work, name, record, source.name)
                    )
    return None


def _same_recipe(work: SourceJob, name: str, record: RunRecord, source: str) -> bool:
    before = Source(**record.study["sources"][[one.name for one in record.sources].index(source)])
    asked = next(result.asked for result in record.results if result.name == work.prefix + name)
    fields = [*SpaceOptions.model_fields, "size", "drop", "input"]
    return asked == work.asked[name] and all(
        getattr(before, key) == getattr(work.source, key) for key in fields
    )


def aligned(work: SourceJob, fitted: Artifact, previous: Previous) -> Artifact:
    """The new fit, turned and shifted to lie on the previous map."""
    store = work.job.store
    if (previous.origin.embedding, previous.origin.content, previous.space) == (
        fitted.ref,
        fitted.content,
        work.stored.ref,
    ):
        return previous.stored
    ours, theirs = shared_items(
        work.bank.ids[work.stored.kept], item_ids(store, previous.bank, previous.space)
    )
    if len(ours) <= fitted.attrs["recipe"]["dims"]:
        return fitted

    def build(draft: Draft) -> dict:
        fit = read_fit(fitted)
        rotation, shift = rigid_motion(fit.coordinates[ours], previous.stored.read("coordinates")[theirs])
        origin = Origin(
            fitted.ref, fitted.content, work.stored.ref, work.bank.ref, rotation.tolist(), shift.tolist()
        )
        note = f"Aligned to the study's previous map on {len(ours)} shared items."
        return _write(draft, fitted, origin, origin.moved(fit.coordinates), fitted.attrs["seconds"], note)

    ref = make_ref(
        "embeddings", ["aligned", fitted.ref, fitted.content, previous.stored.content, work.bank.ref]
    )
    stored, reused = store.obtain(ref, build)
    work.job.built.update([] if reused else [ref])
    return stored


def extended(work: SourceJob, name: str, previous: Previous) -> Artifact:
    """The kept map: unchanged items stay where they are, and the others are placed on it."""
    job, origin = work.job, previous.origin
    fitted, base = job.store.get(origin.embedding), Bank.open(job.store, origin.bank)

    def build(draft: Draft, executor: DaskExecutor) -> dict:
        began, kept = time.perf_counter(), work.stored.kept
        then = StoredSpace.open(job.store, origin.space).kept
        ours, theirs = shared_items(work.bank.ids[kept], base.ids[then])
        same = unchanged(base, then[theirs], work.bank, kept[ours])
        coordinates = np.empty((len(kept), fitted.attrs["recipe"]["dims"]))
        coordinates[ours[same]] = origin.moved(fitted.read("coordinates")[theirs[same]])
        if len(new := np.setdiff1d(np.arange(len(kept)), ours[same])):
            bank = work.bank
            if (bank.image_shape, bank.feature_names) != (base.image_shape, base.feature_names):
                data = job.given.data.get(work.source.path)
                bank, _ = make_bank(
                    work.source, work.source, job.store, executor, job.study.seeds[0], data, like=base
                )
            coordinates[new] = place_bank(job.store, origin, bank, executor, kept[new])
        note = f"The study's map was kept: {len(new)} new or changed items were placed on it."
        return _write(draft, fitted, origin, coordinates, time.perf_counter() - began, note)

    as_before = previous.space == work.stored.ref
    ref = (
        previous.stored.ref
        if as_before
        else make_ref("embeddings", ["extended", origin.as_json(), work.stored.ref, work.bank.ref])
    )
    return work.obtain(name, ref, build, shared=False)


def _write(
    draft: Draft, fitted: Artifact, origin: Origin, coordinates: np.ndarray, seconds: float, note: str
) -> dict:
    """The model stays with the origin; only what the report draws of a SOM is repeated here."""
    fit = read_fit(fitted)
    model = {
        name: fit.model[name] for name in ("codebook", "positions", "umatrix", "hits") if name in fit.model
    }
    derived: Fit = replace(fit, coordinates=coordinates, model=model)
    draft.needs([origin.embedding, origin.space, origin.bank])
    return write_fit(draft, derived, fitted.attrs["recipe"], seconds) | {
        "origin": origin.as_json(),
        "notes": [note],
    }


def item_ids(store: Store, bank: str, space: str) -> np.ndarray:
    return Bank.open(store, bank).ids[StoredSpace.open(store, space).kept]
