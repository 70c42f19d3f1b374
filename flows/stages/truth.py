"""Scores of a generated source's maps against its clean coordinates, over the items that are not outliers."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor, Threads
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.checks import FEWEST_ITEMS
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.planning.plan import Plan
from nearfar.flows.study.model import Source
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.segments import digest
from nearfar.storage.core.store import Store
from nearfar.storage.datasets.generated import truth_of

SCORES, PARTS = ("rnx_auc", "spearman", "procrustes"), ("scores", "intervals")


def against_truth(
    store: Store, plan: Plan, source: Source, assessments: Mapping[str, Artifact], executor: Executor
) -> dict[str, list[dict[str, Any]]]:
    """By each map's name, its scores and their intervals. `assessments` are the maps' own."""
    found = _assessed(store, plan, source, assessments, executor) if source.is_generated else {}
    return {
        name: [{f"truth_{key}": one[part][key] for key in SCORES if key in one[part]} for part in PARTS]
        for name, one in found.items()
    }


def _assessed(
    store: Store, plan: Plan, source: Source, assessments: Mapping[str, Artifact], executor: Executor
) -> dict[str, Mapping[str, Any]]:
    space, rows = plan.space, plan.bank.ids_at(plan.stored.kept).astype(np.int64)
    points, outlying = truth_of(source.path)
    inliers = ~outlying[rows]
    points = points[rows[inliers]]
    if len(points) < FEWEST_ITEMS:
        return {}
    if space.metric == "euclidean" and space.rows.shape == points.shape and (space.rows[:] == points).all():
        return {name: stored.attrs for name, stored in assessments.items()}
    truth = [digest(points), digest(inliers)]
    notes = {name: store.recall("truth", [stored.ref, truth]) for name, stored in assessments.items()}
    if new := [name for name, note in notes.items() if not note]:
        coordinates = [plan.made[name].read("coordinates")[inliers] for name in new]
        sampling = Sampling.of(len(points), exact=plan.exact)
        # Sampled scores pass lists between tasks, and on a cluster only an artifact has a shelf for them.
        executor = Threads() if sampling.queries else executor
        for name, one in zip(new, assess_maps(Space(points), coordinates, executor, sampling), strict=True):
            notes[name] = note = json.dumps({"scores": one.scores, "intervals": one.intervals}).encode()
            store.remember("truth", [assessments[name].ref, truth], note)
    return {name: json.loads(note or b"") for name, note in notes.items()}
