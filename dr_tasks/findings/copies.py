"""Near-copies: neighbours whose outlines are far closer to each other than to the items round them.

A picture's outline is its low spatial frequencies, which noise, JPEG and resizing nearly keep, and in which
distinct pictures differ most. Any other item's outline is its place along the principal axes.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearfar.dr_tasks.executor import Executor, gathered, row_blocks
from nearfar.dr_tasks.findings.axes import Axes
from nearfar.dr_tasks.findings.sample import K, Sample, lengths
from nearfar.dr_tasks.findings.strangeness import Surroundings, typical
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.spaces.distances import dense

Picture = tuple[int, int, int]  # height, width, channels

# As shares of the length to an item's last neighbour: the limit between outlines, and the limits between
# whole pictures and other whole rows, beyond which outlines are not compared.
OUTLINES, WHOLE_PICTURES, WHOLE_ROWS = 0.125, 0.95, 0.6
ROUND, ROUND_SHARE = 50_000, 0.05  # pairs whose outlines are held at once, or this share of the items if more
BY_CHANCE = 0.1  # pairs in the whole data, where its dimension is so low that chance brings items that close
HEAP = 0.2  # an item whose neighbours all lie within this share of the usual length is in a heap of copies
EXACT_LINKS, NEAR_LINKS = 3, 3  # of one item; enough to join a set of any size
FREQUENCIES, MOST_BLUR = 10, 0.7  # half-waves across a picture; the share of the highest that blur may take
SMOOTH = 0.6  # the share of a picture's variance that is in its outline, at least
SMALLEST_PICTURE, FEWEST_AXES = 16, 12  # with less, distinct items would have the same outline


def find_copies(
    around: Surroundings, graph: Graph, picture: Picture | None, executor: Executor
) -> np.ndarray:
    """For each item, the first item of its set of copies; -1 for that first item, and outside any set.

    `picture` is the shape of a row, if it is a picture's pixels.
    """
    space, usual = around.landmarks.space, typical(around.reach)
    picture = picture or _square_picture(around.landmarks.rows)
    if picture and (space.metric != "euclidean" or min(picture[:2]) < SMALLEST_PICTURE):
        picture = None
    limits = _limit(around) * np.where(around.reach < HEAP * usual, usual, around.reach)
    outlined = picture or around.axes.projection.shape[1] >= FEWEST_AXES
    slack = (WHOLE_PICTURES if picture else WHOLE_ROWS) / OUTLINES if outlined else 1
    blocks = row_blocks(space.items, 2**15)
    parts = executor.map(_candidates, blocks, graph, space.metric, limits * around.unit, slack)
    pairs, excess = map(np.concatenate, zip(*parts, strict=True))
    copies = excess <= 1
    # The closest pairs come first, and the search ends with a round whose farther half has next to no copies.
    doubtful = np.argsort(excess, kind="stable")[copies.sum() :].astype(np.int32)
    del excess
    for block in row_blocks(len(doubtful), max(ROUND, int(ROUND_SHARE * space.items))):
        these = pairs[doubtful[block]]
        found = _between_outlines(these, around, picture, executor) <= limits[these].min(axis=1)
        copies[doubtful[block]] = found
        if found[len(found) // 2 :].mean() < 1e-3:
            break
    return _first_of_sets(pairs[copies], space.items)


def _between_outlines(
    pairs: np.ndarray, around: Surroundings, picture: Picture | None, executor: Executor
) -> np.ndarray:
    items, seats = np.unique(pairs, return_inverse=True)
    blocks = [items[block] for block in row_blocks(len(items), 4096)]
    parts = executor.map(_outlines, blocks, around.landmarks, around.axes, around.unit, picture)
    outlines = gathered(parts, len(items))
    found = np.empty(len(pairs))
    for block in row_blocks(len(pairs), 2**13):
        a, b = outlines[seats.reshape(pairs.shape)[block].T]
        found[block] = _lengths_less_blur(a, b) if picture else np.linalg.norm(a - b, axis=1)
    return found


def _outlines(
    items: np.ndarray, landmarks: Sample, axes: Axes, unit: float, picture: Picture | None
) -> np.ndarray:
    if picture is None:
        return axes.locate(landmarks.lengths_from(items) / unit)[0].astype(np.float32)
    rows, blocks = landmarks.space.rows, row_blocks(len(items), 2**22 // math.prod(picture))
    found = np.concatenate([_low_frequencies(dense(rows[items[block]]), picture) for block in blocks])
    return (found / unit).astype(np.float32)


def _square_picture(rows: Any) -> Picture | None:
    """Flattened square pictures show themselves by varying mostly in their low frequencies."""
    side = math.isqrt(rows.shape[1]) if isinstance(rows, np.ndarray) else 0
    if side < SMALLEST_PICTURE or side**2 != rows.shape[1]:
        return None
    centred = rows[:64] - rows[:64].mean(axis=0, dtype=np.float64)
    low = np.square(_low_frequencies(centred, (side, side, 1))).sum()
    return (side, side, 1) if low > SMOOTH * np.square(centred).sum() else None


def _limit(around: Surroundings) -> float:
    """By chance alone, K s^dimension neighbours lie within a share s of the length to the last."""
    if around.landmarks.space.metric == "path":
        return 0.0
    return min(OUTLINES, (BY_CHANCE / (K * len(around.reach))) ** (1 / max(around.dimension, 0.5)))


def _low_frequencies(rows: np.ndarray, shape: Picture) -> np.ndarray:
    """The lowest terms of the orthonormal cosine transform of each picture's brightness."""
    height, width, channels = shape
    down, across = (
        np.cos(np.outer(np.arange(FREQUENCIES + 1), np.arange(side) + 0.5) * np.pi / side)
        for side in (height, width)
    )
    down, across = (waves / np.linalg.norm(waves, axis=1, keepdims=True) for waves in (down, across))
    terms = down @ rows.reshape(-1, *shape).sum(axis=3) @ across.T
    return terms[:, _squared_frequencies() <= 1] / np.sqrt(channels)


def _squared_frequencies() -> np.ndarray:
    squares = np.square(np.arange(FREQUENCIES + 1))
    return np.add.outer(squares, squares) / FREQUENCIES**2


def _lengths_less_blur(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between pictures' outlines. Resizing weakens each term by about its squared frequency, so the part
    of the difference that a blur explains is taken out."""
    frequencies = _squared_frequencies()
    difference, blur = a - b, (a + b) / 2 * frequencies[frequencies <= 1]
    amount = (difference * blur).sum(axis=1) / np.maximum(np.square(blur).sum(axis=1), 1e-30)
    return np.linalg.norm(difference - amount.clip(-MOST_BLUR, MOST_BLUR)[:, None] * blur, axis=1)


def _candidates(
    block: slice, graph: Graph, metric: str, limits: np.ndarray, slack: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of items, and their lengths as multiples of the limit, which are at most `slack`."""
    neighbours, near = graph.read(block)
    limit, same = np.minimum(limits[block, None], limits[neighbours]), near == 0
    excess = np.divide(lengths(near, metric), limit, out=np.where(same, 0, np.inf), where=limit > 0)
    close = ~same & (excess <= slack)
    chosen = (same & (same.cumsum(axis=1) <= EXACT_LINKS)) | (close & (close.cumsum(axis=1) <= NEAR_LINKS))
    pairs = np.column_stack([np.nonzero(chosen)[0] + block.start, neighbours[chosen]])
    return pairs.astype(np.int32), excess[chosen].astype(np.float32)


def _first_of_sets(pairs: np.ndarray, items: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(items, items))
    _, sets = connected_components(links, directed=False)
    first = np.unique(sets, return_index=True)[1][sets]
    return np.where(first == np.arange(items), -1, first).astype(np.int32)


def members(copy_of: np.ndarray) -> np.ndarray:
    """The items that are in a set."""
    return np.union1d(np.flatnonzero(copy_of >= 0), copy_of[copy_of >= 0])


def spanning(copy_of: np.ndarray, items: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Those of all the `members` whose set has more than one of their values. Empty text is no value."""
    sets, texts = np.where(copy_of[items] < 0, items, copy_of[items]), values.astype(str)
    codes = np.unique(texts, return_inverse=True)[1]
    distinct = np.unique(np.column_stack([sets, codes])[texts != ""], axis=0)
    return items[np.bincount(distinct[:, 0], minlength=len(copy_of))[sets] > 1]
