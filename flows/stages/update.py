"""How a named study's map follows its previous one: refitted and aligned, or kept and extended."""

import time
from dataclasses import replace

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.numerics.alignment import rigid_motion, shared_items
from nearfar.flows.planning.history import Previous
from nearfar.flows.planning.plan import Plan
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.embedding import FIT, read_fit, write_fit
from nearfar.flows.stages.stage import MAP, Cost, Inputs, Stage, Step, step_id
from nearfar.flows.stored.place import Origin, place_bank
from nearfar.notes import Note, notes_json
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.bank import Bank
from nearfar.storage.core.changes import unchanged
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.spaces import StoredSpace
from nearfar.storage.core.store import make_ref

PLACING_SECONDS = 2e-4  # for each item, at most


def _origin(previous: Previous) -> Origin:
    return Origin.of(previous.stored, previous.space, previous.bank)


def _shared(inputs: Inputs, bank: str, space: str, _: Executor) -> tuple[np.ndarray, np.ndarray]:
    """The rows of this space, and of an earlier one, that hold the same ids. A worker reads the ids."""
    theirs = Bank.open(inputs.store, bank).ids_at(StoredSpace.open(inputs.store, space).kept)
    return shared_items(inputs.bank.ids_at(inputs.stored.kept), theirs)


def _aligned_steps(plan: Plan) -> list[Step]:
    refitted = [(one.wanted.name, one.previous) for one, _ in plan.fitted if one.previous]
    return [Step(MAP, one, {"fit": step_id(FIT, name)}, name) for name, one in refitted if not one.kept]


def _aligned_key(inputs: Inputs) -> str:
    fitted, previous = inputs["fit"], inputs.options
    origin = _origin(previous)
    if (origin.embedding, origin.content, previous.space) == (fitted.ref, fitted.content, inputs.stored.ref):
        return previous.stored.ref
    return make_ref(
        "embeddings", ["aligned", fitted.ref, fitted.content, previous.stored.content, inputs.bank.ref]
    )


def _align(draft: Draft, inputs: Inputs, executor: DaskExecutor) -> dict:
    """The new fit, turned and shifted to lie on the previous map."""
    fitted, previous = inputs["fit"], inputs.options
    ours, theirs = executor.whole(_shared, inputs, previous.bank, previous.space)
    points, origin = fitted.read("coordinates"), Origin.of(fitted, inputs.stored.ref, inputs.bank.ref)
    if len(ours) > points.shape[1]:
        rotation, shift = rigid_motion(points[ours], previous.stored.read("coordinates")[theirs])
        origin = replace(origin, rotation=rotation.tolist(), shift=shift.tolist())
        code, text = "aligned", f"Aligned to the study's previous map on {len(ours)} shared items."
    else:
        code, text = (
            "not-aligned",
            "Not aligned to the study's previous map, with which it shares too few ids.",
        )
    note = Note(code, text, shared=len(ours))
    return _write(draft, fitted, origin, origin.moved(points), fitted.attrs["seconds"], note)


def _extended_steps(plan: Plan) -> list[Step]:
    kept = [one for one, _ in plan.fitted if one.previous and one.previous.kept]
    return [Step(MAP, (one.previous, plan.reread), map=one.wanted.name) for one in kept]


def _extended_key(inputs: Inputs) -> str:
    previous, _ = inputs.options
    if previous.space == inputs.stored.ref:
        return previous.stored.ref
    return make_ref(
        "embeddings", ["extended", _origin(previous).as_json(), inputs.stored.ref, inputs.bank.ref]
    )


def _extend(draft: Draft, inputs: Inputs, executor: DaskExecutor) -> dict:
    """The kept map: unchanged items stay where they are, and the others are placed on it."""
    began, (previous, reread), store, bank = time.perf_counter(), inputs.options, inputs.store, inputs.bank
    origin, kept = _origin(previous), inputs.stored.kept
    fitted, base = store.get(origin.embedding), Bank.open(store, origin.bank)
    ours, theirs = executor.whole(_shared, replace(inputs, options=None), origin.bank, origin.space)
    same = unchanged(base, StoredSpace.open(store, origin.space).kept[theirs], bank, kept[ours])
    coordinates = np.empty((len(kept), fitted.attrs["recipe"]["dims"]))
    coordinates[ours[same]] = origin.moved(fitted.read("coordinates")[theirs[same]])
    if len(new := np.setdiff1d(np.arange(len(kept)), ours[same])):
        if (bank.image_shape, bank.feature_names) != (base.image_shape, base.feature_names):
            bank, _ = reread(store, executor, like=base)
        coordinates[new] = place_bank(store, origin, bank, executor, kept[new])
    text = f"The study's map was kept: {len(new)} new or changed items were placed on it."
    note = Note("kept", text, placed=len(new))
    return _write(draft, fitted, origin, coordinates, time.perf_counter() - began, note)


def _write(
    draft: Draft, fitted: Artifact, origin: Origin, coordinates: np.ndarray, seconds: float, note: Note
) -> dict:
    """The model stays with the origin; only what the report draws of a SOM is repeated here."""
    fit = read_fit(fitted)
    model = {
        name: fit.model[name] for name in ("codebook", "positions", "umatrix", "hits") if name in fit.model
    }
    draft.needs([origin.embedding, origin.space, origin.bank])
    attrs = write_fit(
        draft, replace(fit, coordinates=coordinates, model=model), fitted.attrs["recipe"], seconds
    )
    return attrs | {"origin": origin.as_json(), "notes": notes_json([note])}


def _cost(detail: str, seconds: float, plan: Plan) -> Cost:
    return Cost(detail, disk=16 * plan.space.items, seconds=seconds * plan.space.items)


ALIGNED = Stage(
    "aligned map",
    _aligned_steps,
    _aligned_key,
    lambda plan, step: _cost("aligned to the previous map", 1e-6, plan),
    _align,
    essential=False,
)
EXTENDED = Stage(
    "kept map",
    _extended_steps,
    _extended_key,
    lambda plan, step: _cost("kept; new items are placed", PLACING_SECONDS, plan),
    _extend,
    essential=False,
)
