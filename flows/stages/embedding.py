"""Embeddings as artifacts: their keys, their fit on the cluster, and their way back into memory."""

import time
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.methods.fitting import fit_landmarks, fit_map, place_rest
from nearfar.dr_tasks.methods.method import Fit
from nearfar.dr_tasks.methods.recipe import Recipe
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.runtime.dask_executor import DaskExecutor
from nearfar.flows.stages.graph import read_graph
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.draft import Draft
from nearfar.storage.core.store import Store, make_ref

GIVEN = "given"  # the method and the form of a map that was made elsewhere


@dataclass(frozen=True)
class Inputs:
    """The shared stages that one recipe uses."""

    graph: Artifact | None = None
    start: Artifact | None = None


def embedding_ref(store: Store, space: str, recipe: Recipe, inputs: Inputs, again: bool = False) -> str:
    """Inputs count by their content. A fit made `again` gets a new key, which later runs then use."""
    contents = [artifact and artifact.content for artifact in (inputs.graph, inputs.start)]
    ref = make_ref("embeddings", [space, recipe.identity(), contents])
    if again:
        store.remember("refits", ref, make_ref("embeddings", [ref, uuid.uuid4().hex]).encode())
    return (store.recall("refits", ref) or ref.encode()).decode()


def build_embedding(
    draft: Draft, space: Space, recipe: Recipe, inputs: Inputs, blocked: bool, executor: DaskExecutor
) -> dict:
    if recipe.landmarks:
        fit, seconds = executor.whole(_timed_landmarks, recipe, space)
        began = time.perf_counter()
        fit = place_rest(recipe, space, fit, executor)
        return write_fit(draft, fit, recipe.identity(), seconds + time.perf_counter() - began)
    if blocked:
        return _fit_and_write(draft, space, recipe, inputs, executor.keeping(draft.parts))[0]
    attrs, receipt = executor.whole(_fit_and_write, draft, space, recipe, inputs)
    draft.add(receipt)
    return attrs


def _timed_landmarks(recipe: Recipe, space: Space, executor: Executor) -> tuple[Fit, float]:
    began = time.perf_counter()
    return fit_landmarks(recipe, space, executor), time.perf_counter() - began


def _fit_and_write(
    draft: Draft, space: Space, recipe: Recipe, inputs: Inputs, executor: Executor
) -> tuple[dict, dict[str, str]]:
    began = time.perf_counter()
    graph = read_graph(inputs.graph, recipe.neighbours) if inputs.graph else None
    fit = fit_map(recipe, space, executor, graph, read_fit(inputs.start) if inputs.start else None)
    return write_fit(draft, fit, recipe.identity(), time.perf_counter() - began), draft.listing


def write_fit(draft: Draft, fit: Fit, recipe: dict[str, Any], seconds: float | None) -> dict:
    draft.write("coordinates", fit.coordinates, ("item", "dimension"))
    draft.write("history", np.asarray(fit.history, np.float64), ("step",))
    for name, values in fit.model.items():
        draft.write(f"model/{name}", values)
    loss = float(fit.loss) if fit.loss is not None and np.isfinite(fit.loss) else None
    return {
        "recipe": recipe,
        "loss": loss,
        "facts": dict(fit.facts),
        "warnings": fit.warnings,
        "seconds": seconds,
    }


def read_fit(stored: Artifact) -> Fit:
    return Fit(
        coordinates=stored.read("coordinates"),
        loss=stored.attrs["loss"],
        history=stored.read("history"),
        model={name: stored.read(f"model/{name}") for name in stored.names("model")},
        facts=stored.attrs["facts"],
        warnings=tuple(stored.attrs["warnings"]),
    )


def given_ref(space: str, coordinates: np.ndarray) -> str:
    """The key of a map that was made elsewhere."""
    return make_ref(
        "embeddings", [space, coordinates.shape, xxhash.xxh3_128_hexdigest(coordinates.tobytes())]
    )
