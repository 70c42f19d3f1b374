"""Scores of a generated source's maps against its clean coordinates, over the items that are not outliers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.quality.assessment import Sampling, assess_maps
from nearfar.dr_tasks.spaces.checks import FEWEST_ITEMS
from nearfar.dr_tasks.spaces.space import Space
from nearfar.flows.job import SourceJob
from nearfar.flows.study.variants import is_generated
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.segments import digest
from nearfar.storage.datasets.generated import truth_of

SCORES = ("rnx_auc", "spearman", "procrustes")


@dataclass(frozen=True)
class Scored:
    assessment: Artifact
    scores: dict[str, Any]  # the assessment's, and those against the truth
    intervals: dict[str, Any]


def scored(work: SourceJob, maps: Mapping[str, Artifact], executor: Executor) -> dict[str, Scored]:
    """`maps` and the result are by the keys of the assessments."""
    own = {ref: work.job.store.get(ref) for ref in maps}
    others = _against_truth(work, maps, own, executor) if is_generated(work.source) else {}

    def merged(ref: str, part: str) -> dict[str, Any]:
        found = others[ref][part] if others else {}
        return own[ref].attrs[part] | {f"truth_{name}": found[name] for name in SCORES if name in found}

    return {ref: Scored(own[ref], merged(ref, "scores"), merged(ref, "intervals")) for ref in maps}


def _against_truth(
    work: SourceJob, maps: Mapping[str, Artifact], own: Mapping[str, Artifact], executor: Executor
) -> dict[str, Mapping[str, Any]]:
    store, space, rows = work.job.store, work.space, work.bank.ids[work.stored.kept].astype(np.int64)
    points, outlying = truth_of(work.source.path)
    inliers = ~outlying[rows]
    points = points[rows[inliers]]
    if len(points) < FEWEST_ITEMS:
        return {}
    if space.metric == "euclidean" and space.rows.shape == points.shape and (space.rows[:] == points).all():
        return {ref: stored.attrs for ref, stored in own.items()}
    truth = [digest(points), digest(inliers)]
    notes = {ref: store.recall("truth", [ref, truth]) for ref in maps}
    if new := [ref for ref, note in notes.items() if not note]:
        coordinates = [maps[ref].read("coordinates")[inliers] for ref in new]
        sampling = Sampling.of(len(points), exact=work.study.exact)
        for ref, one in zip(new, assess_maps(Space(points), coordinates, executor, sampling), strict=True):
            notes[ref] = note = json.dumps({"scores": one.scores, "intervals": one.intervals}).encode()
            store.remember("truth", [ref, truth], note)
    return {ref: json.loads(note or b"") for ref, note in notes.items()}
