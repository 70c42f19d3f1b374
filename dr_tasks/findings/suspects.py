"""Doubtful labels, near-copies and strange items, from the graph and two passes over the rows."""

from dataclasses import dataclass

import numpy as np

from nearfar.dr_tasks.executor import Executor, Threads, row_blocks
from nearfar.dr_tasks.findings import copies, labels, strangeness
from nearfar.dr_tasks.findings.copies import Picture
from nearfar.dr_tasks.findings.sample import draw, item_blocks
from nearfar.dr_tasks.findings.strangeness import Surroundings
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.spaces.space import Space

VERSION = 1
ONE_TASK_ITEMS, ONE_TASK_VALUES = 5000, 2**23  # so little work is not worth sharing out


@dataclass(frozen=True)
class Found:
    """One value for each item."""

    label_doubt: np.ndarray  # NaN where the label was not judged
    rival: np.ndarray  # the likeliest class other than its own
    copy_of: np.ndarray
    strangeness: np.ndarray
    strange_from: float


@dataclass(frozen=True)
class _Pass:
    around: Surroundings
    graph: Graph
    codes: np.ndarray
    judge: labels.Judge | None
    to_judge: np.ndarray  # for each item; those that trained the judge have their verdicts already


def find_suspects(
    space: Space, graph: Graph, codes: np.ndarray, picture: Picture | None, executor: Executor
) -> Found:
    """`codes` are those of `labels.judged_classes`. `picture` is the shape of a row that is one's pixels."""
    if space.items <= ONE_TASK_ITEMS and space.items * (space.features or 1) <= ONE_TASK_VALUES:
        (found,) = executor.map(_find, [space], graph, codes, picture, Threads(1))
        return found
    return _find(space, graph, codes, picture, executor)


def _find(
    space: Space, graph: Graph, codes: np.ndarray, picture: Picture | None, executor: Executor
) -> Found:
    around = Surroundings.of(space, graph, executor)
    copy_of = copies.find_copies(around, graph, picture, executor)  # first, while the driver holds least
    verdicts, to_judge, judge = np.full((2, space.items), np.nan), codes >= 0, None
    if to_judge.any():
        judge, training, verdicts[:, training] = _train(around, graph, codes, executor)
        to_judge[training] = False

    blocks, job = item_blocks(space, space.items), _Pass(around, graph, codes, judge, to_judge)
    found = list(executor.map(_measure, blocks, job, resume="suspects"))
    verdicts[:, to_judge] = np.concatenate([part["verdicts"] for part in found], axis=1)
    unscaled = np.concatenate([part["strangeness"] for part in found])
    divisor, strange_from = strangeness.norm(unscaled[draw(space.items, strangeness.NORM_ITEMS)])

    rival = np.nan_to_num(verdicts[1], nan=-1).astype(np.int32)
    return Found(verdicts[0], rival, copy_of, unscaled / divisor, strange_from)


def _train(
    around: Surroundings, graph: Graph, codes: np.ndarray, executor: Executor
) -> tuple[labels.Judge, np.ndarray, np.ndarray]:
    """The judge, the items that trained it, and their verdicts."""
    size = min(labels.TRAINING_ITEMS, labels.TRAINING_VALUES // (int(codes.max()) + 1))
    training = draw(np.flatnonzero(codes >= 0), size, seed=1)
    blocks = [training[block] for block in row_blocks(len(training), 2048)]
    evidence = list(executor.map(_evidence, blocks, around, graph, codes))
    ((judge, verdicts),) = executor.map(_fit, [codes[training]], evidence, around.between)
    return judge, training, verdicts


def _evidence(
    items: np.ndarray, around: Surroundings, graph: Graph, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    features = labels.kernel(around.landmarks.lengths_from(items) / around.unit)
    return features.astype(np.float32), labels.log_votes(codes[graph.read(items)[0]], int(codes.max()) + 1)


def _fit(codes: np.ndarray, evidence: list, between: np.ndarray) -> tuple[labels.Judge, np.ndarray]:
    features, votes = map(np.concatenate, zip(*evidence, strict=True))
    return labels.fit_judge(features, votes, codes, between)


def _measure(block: slice, job: _Pass) -> dict[str, np.ndarray]:
    around, neighbours, asked = job.around, job.graph.read(block)[0], job.to_judge[block]
    to_landmarks = around.landmarks.lengths_from(np.arange(block.start, block.stop)) / around.unit
    _, off = around.axes.locate(to_landmarks)
    verdicts = np.empty((2, 0))
    if job.judge and asked.any():
        scores = labels.kernel(to_landmarks[asked]) @ job.judge.ridge
        votes = labels.log_votes(job.codes[neighbours[asked]], scores.shape[1])
        verdicts = job.judge.verdicts(scores, votes, job.codes[block][asked])
    return {
        "strangeness": around.unscaled_strangeness(off, around.remoteness[block], neighbours),
        "verdicts": verdicts,
    }
