"""How rankfit moves: its start, its schedule, and Adam in units of each item's own spacing."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, row_blocks, single_blas
from nearfar.dr_tasks.numerics.vector_math import f32
from nearfar.dr_tasks.reducers.rankfit.forces import Softness, forces
from nearfar.dr_tasks.reducers.rankfit.partners import Draw, Partners, draw_columns
from nearfar.dr_tasks.reducers.rankfit.tree import build_tree, leaves_for

START_POWER, START_ROUNDS, SPARE_AXES = 1.2, 20, 5
# Ranks have no scale, so a stray item would drift off for ever. This is in radii that hold 95%.
BOUND = 1.5
# The resolution of the map, as a share of the spacing that evenly spread items would have.
FLOOR = 0.05
SPACING_RANK, WIDEST_SPACING = 5, 2  # the latter in median spacings
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
RECORDS = 8  # of the loss along the way
CHECKPOINTS_FROM = 20_000  # items
# After a settled start: the first blur in settled ranks, and the coarse share of the steps.
SETTLED_BLUR, SETTLED_SHARE = 5, 0.3
# The sampled form.
OPENING, DRAWN_PER_OCTAVE = 2.0, 4
# Partners past the range of K keep this share of their weight, so the large scales are not left to chance.
OUTSIDE = 0.02
LEAST_BLOCK, MOST_BLOCKS = 64, 16  # leaves; each block returns a gradient as long as the map


class Knot(NamedTuple):
    """The schedule at one moment. `Softness` explains the rest."""

    at: float  # the share of the steps
    log_blur: float  # log(1 + blur)
    width: float
    reach: float
    balance: float
    rate: float  # in spacings


def schedule(items: int, polishing: bool, settled: float | None = None) -> list[Knot]:
    """The large scales come first, under a pull that reaches far. The loss ends as the area itself.

    `settled` is the rank above which the start is right already.
    """
    fine = [
        Knot(0.0 if polishing else 0.6, 0, 0.85, 1.4, 0.5, 0.8),
        Knot(0.5 if polishing else 0.8, 0, 0.3, 1.0, 0.5, 0.4),
        Knot(1.0, 0, 0.11, 0.0, 0.5, 0.0),
    ]
    coarse = [Knot(0.0, np.log1p(items / 15), 0.85, 2.2, 0, 0.6), Knot(0.59, np.log(2), 0.85, 1.4, 0, 0.6)]
    if settled:
        blur = min(SETTLED_BLUR * settled, items / 15)
        coarse = [
            Knot(0.0, np.log1p(blur), 0.85, 1.7, 0, 0.6),
            Knot(SETTLED_SHARE, np.log(2), 0.85, 1.4, 0, 0.6),
        ]
        fine[:2] = fine[0]._replace(at=SETTLED_SHARE + 0.01), fine[1]._replace(at=(1 + SETTLED_SHARE) / 2)
    return fine if polishing else coarse + fine


def spectral_start(partners: Partners, dims: int, rng: np.random.Generator) -> np.ndarray:
    """The slowest modes of a walk that takes each partner, or is taken by it, with a weight of
    rank^-START_POWER. It holds clusters together, and the far partners set them in their places."""
    items, width = partners.indices.shape
    weights = np.tile(partners.counts / (partners.ranks + 1) ** START_POWER, items)
    starts = np.arange(items + 1, dtype=np.int32 if items * width < 2**31 else np.int64) * width
    links = sparse.csr_array((weights, partners.indices.view(np.int32).ravel(), starts), (items, items))
    roots = np.sqrt(links.sum(axis=0) + links.sum(axis=1))[:, None]
    steady = roots / np.linalg.norm(roots)

    def walk(modes: np.ndarray) -> np.ndarray:
        scaled = modes / roots
        return modes + (links @ scaled + links.T @ scaled) / roots

    with single_blas():
        modes = rng.standard_normal((items, min(dims + SPARE_AXES, items - 1)), f32)
        for _ in range(START_ROUNDS):
            modes = walk(modes)
            modes = np.linalg.qr(modes - steady @ (steady.T @ modes))[0]
        return modes @ np.linalg.eigh(modes.T @ walk(modes))[1][:, : -dims - 1 : -1] / roots


def bounded(axes: np.ndarray) -> np.ndarray:
    """(dims, items), centred, with 95% of the items within 1 and the others within BOUND."""
    axes = axes - axes.mean(axis=1, keepdims=True)
    radii = np.sqrt(np.square(axes).sum(axis=0))
    at = int(0.95 * (len(radii) - 1))
    return axes / np.maximum(radii / BOUND, np.partition(radii, at)[at])


@dataclass(frozen=True)
class Course:
    """What every step of a fit goes by."""

    knots: list[Knot]
    steps: int
    k_range: tuple[int, int]
    items: int  # of the whole map
    sampled: bool

    def knot(self, step: int) -> Knot:
        table = np.array(self.knots).T
        return Knot._make(np.interp(step / self.steps, table[0], column) for column in table)


def descend(
    partners: Partners,
    start: np.ndarray,
    course: Course,
    seed: int,
    executor: Executor,
    loss: Callable[[np.ndarray], float],
) -> tuple[np.ndarray, list[float]]:
    """The map, (items, dims), and its loss at some steps along the way, each of which is a checkpoint."""
    (items, dims), shelf = start.shape, executor.shelf("descent")
    first: dict[str, np.ndarray] = {
        "axes": bounded(np.ascontiguousarray(start.T)).astype(f32),
        "state": np.zeros((dims + 1, items), f32),
        "order": np.arange(items, dtype=np.uint32),
        "history": np.empty(0),
    }
    saved = shelf.get("checkpoint") or first
    axes, state, order, history = saved["axes"], saved["state"], saved["order"], saved["history"].tolist()
    y, masses = np.zeros((items, max(dims, 2)), f32), np.ones(items, f32)
    records = np.unique(np.linspace(0, course.steps, RECORDS + 1).round().astype(int)).tolist()
    for begin, end in pairwise(records[len(history) :]):
        rng = np.random.default_rng([seed, begin])
        for step in range(begin, end):
            for axis in range(dims):
                y[:, axis] = axes[axis]
            axes = bounded(axes + strides(y, masses, order, partners, state, course, step, rng, executor))
            executor.progress(step + 1, course.steps)
        history.append(loss(axes.T))
        if items >= CHECKPOINTS_FROM:
            shelf.put("checkpoint", {"axes": axes, "state": state, "order": order, "history": history})
    return axes.T, history


def strides(
    y: np.ndarray,
    masses: np.ndarray,
    order: np.ndarray,
    partners: Partners,
    state: np.ndarray,
    course: Course,
    step: int,
    rng: np.random.Generator,
    executor: Executor,
) -> np.ndarray:
    """One step, (dims, moving), of the first items of y, which are those that have partners.

    They are ranked among the first `len(masses)` items, whose `order` in the tree is kept for the next
    step. `state` is Adam's, (dims + 1, moving): the mean gradient, then its mean square.
    """
    dims, moving, knot = len(state) - 1, len(partners.indices), course.knot(step)
    tree, leaves = build_tree(y[: len(masses)], order, OPENING * course.sampled, rng), leaves_for(len(masses))
    soft = _softness(knot, course.items, dims, course.k_range[0], rng)
    draw = _draw(partners, soft.blur, course, rng)
    blocks = row_blocks(leaves, max(LEAST_BLOCK, leaves // MOST_BLOCKS) if moving == len(y) else leaves)
    parts = list(executor.map(_forces, blocks, leaves, y, masses, tree, partners.indices, draw, soft))
    spacings = np.empty(len(masses), f32)
    spacings[order] = np.concatenate([part for _, part in parts])
    spacings = spacings[:moving]
    np.minimum(spacings, WIDEST_SPACING * np.partition(spacings, moving // 2)[moving // 2], out=spacings)
    gradient = np.ascontiguousarray(np.add.reduce([part[:moving] for part, _ in parts]).T[:dims]) * spacings
    mean, square = state[:dims], state[dims]
    mean += (1 - MOMENTUM) * (gradient - mean)
    square += (1 - SQUARES_MOMENTUM) * (np.square(gradient).mean(axis=0) - square)
    return mean * (
        -f32(knot.rate) * spacings / np.sqrt(square / (1 - SQUARES_MOMENTUM ** (step + 1)) + 1e-30)
    )


def _forces(block: slice, leaves: int, *shared: Any) -> tuple[np.ndarray, np.ndarray]:
    return forces(leaves + block.start, leaves + block.stop, *shared)


def _softness(knot: Knot, items: int, dims: int, k_min: int, rng: np.random.Generator) -> Softness:
    blur = np.expm1(knot.log_blur)
    floor = FLOOR**2 * ((1 + blur) / items) ** (2 / dims)
    # The balance is for the first few ranks, and would be all that acts on them below k_min.
    balance = knot.balance * (k_min == 1)
    spacing_rank = min(SPACING_RANK + blur + k_min // 4, 1 + items / 4)
    return Softness(
        *np.array([knot.width, rng.random(), floor, blur, knot.reach, balance, spacing_rank], f32)
    )


def _draw(partners: Partners, blur: float, course: Course, rng: np.random.Generator) -> Draw:
    items, k_range, width = course.items, course.k_range, len(partners.ranks)
    columns, sizes = np.arange(width), np.ones(width)
    if course.sampled:
        columns, sizes = draw_columns(partners.ranks + blur, DRAWN_PER_OCTAVE, rng)
    # Below k_min the order does not matter: a partner need only come within it.
    ranks = np.maximum(partners.ranks[columns], k_range[0])
    # R_NX divides by N - 1 - K. Near N that would leave a few pairs in charge.
    weights = sizes * partners.counts[columns] / np.maximum(1 - ranks / items, 0.25)
    weights *= np.where(ranks <= k_range[1] + blur, 1, OUTSIDE)
    return Draw(columns.astype(np.uint32), ranks.astype(f32), weights.astype(f32))
