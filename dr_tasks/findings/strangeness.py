"""How unlike the others an item is.

    strangeness = sqrt(off² + (remoteness / 3)²) / sqrt(its neighbours' remoteness)

`off` is its distance from the principal axes, and remoteness the mean length to the 15 nearest items.
The first finds items of another kind even where they keep each other company; the second serves data of
few dimensions; the divisor excuses items of a kind that is spread thin. A typical item has 1.
"""

from dataclasses import dataclass

import numpy as np

from nearfar.dr_tasks.executor import Executor, gathered, row_blocks
from nearfar.dr_tasks.findings.axes import Axes
from nearfar.dr_tasks.findings.sample import K, Sample, affordable, draw, intrinsic_dimension, lengths
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.distances import Rows
from nearfar.dr_tasks.spaces.space import Space

LANDMARKS, FEWEST_LANDMARKS = 600, 200
GRAPH_LANDMARKS = 16  # in a large given graph, where each costs searches of all of it
TRIMMED = 0.1  # the share of landmarks, the most remote, that have no say in the axes
OUTSIDE = 0.01
NORM_ITEMS = 2000  # that decide what is typical and what is strange
DEVIATIONS, AT_LEAST = 2.5, 1.4  # a strange item lies so far above the median: on a log scale, and as a ratio


@dataclass(frozen=True)
class Surroundings:
    """What an item is measured against. All lengths are divided by `unit`."""

    landmarks: Sample
    between: np.ndarray  # lengths between the landmarks
    axes: Axes
    unit: float
    remoteness: np.ndarray  # of every item
    reach: np.ndarray  # of every item, the length to its last neighbour
    dimension: float  # intrinsic, from how that length grows with the number of neighbours

    @classmethod
    def of(cls, space: Space, graph: Graph, executor: Executor) -> "Surroundings":
        parts = executor.map(_radii, row_blocks(space.items, 2**15), graph, space.metric)
        remoteness, inner, reach = gathered(parts, space.items).T
        count = affordable(space, min(LANDMARKS, max(space.items // 4, FEWEST_LANDMARKS)))
        count = GRAPH_LANDMARKS if space.graph_only else count
        landmarks = Sample.of(space, draw(space.items, count), executor)
        own = remoteness[landmarks.items]
        ((between, axes, unit),) = executor.map(_axes, [own <= np.quantile(own, 1 - TRIMMED)], landmarks)
        dimension = intrinsic_dimension(inner, reach, graph.k)
        return cls(landmarks, between, axes, unit, remoteness / unit, reach / unit, dimension)

    def unscaled_strangeness(self, off: np.ndarray, own: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """`own` is the items' remoteness. Beside many copies the divisor would vanish, hence its floor."""
        floor = typical(self.remoteness[:: 1 + len(self.remoteness) // NORM_ITEMS]) / 2
        return np.hypot(off, own / 3) / np.sqrt(np.maximum(self.remoteness[neighbours].mean(axis=1), floor))


def typical(values: np.ndarray) -> float:
    """The median of those above 0, since exact copies say nothing about a scale."""
    return float(np.median(values[values > 0])) if values.any() else 1.0


def norm(unscaled: np.ndarray) -> tuple[float, float]:
    """From the items `draw(items, NORM_ITEMS)`: the divisor, and the strangeness that earns a flag."""
    divisor = typical(unscaled)
    deviation = np.log(max(np.quantile(unscaled / divisor, 0.84), 1))
    return divisor, max(float(np.exp(DEVIATIONS * deviation)), AT_LEAST)


def strangeness_of_new(
    space: Space, graph: Graph, rows: Rows, executor: Executor
) -> tuple[np.ndarray, float]:
    """Of new items, on the scale of the space's own; and the value that only `OUTSIDE` of those exceed."""
    around, usual = Surroundings.of(space, graph, executor), draw(space.items, NORM_ITEMS)
    blocks = [usual[block] for block in row_blocks(len(usual), 1024)]
    own = np.concatenate(list(executor.map(_of_items, blocks, around, graph)))
    new = np.concatenate(list(executor.map(_of_rows, space.blocks(items=rows.shape[0]), around, rows)))
    divisor, _ = norm(own)
    return new / divisor, float(np.quantile(own / divisor, 1 - OUTSIDE, method="higher"))


def _of_items(items: np.ndarray, around: Surroundings, graph: Graph) -> np.ndarray:
    _, off = around.axes.locate(around.landmarks.lengths_from(items) / around.unit)
    return around.unscaled_strangeness(off, around.remoteness[items], graph.read(items)[0])


def _of_rows(block: slice, around: Surroundings, rows: Rows) -> np.ndarray:
    space = around.landmarks.space
    to_all = space.distances_from(rows[block])
    neighbours, near = nearest(to_all, min(K, space.items - 1))
    _, off = around.axes.locate(lengths(to_all[:, around.landmarks.items], space.metric) / around.unit)
    return around.unscaled_strangeness(
        off, lengths(near, space.metric).mean(axis=1) / around.unit, neighbours
    )


def _radii(block: slice, graph: Graph, metric: str) -> np.ndarray:
    near = lengths(graph.read(block)[1], metric).astype(np.float64)
    return np.column_stack([near.mean(axis=1), near[:, near.shape[1] // 3], near[:, -1]])


def _axes(used: np.ndarray, landmarks: Sample) -> tuple[np.ndarray, Axes, float]:
    held = landmarks.rows is not None
    between = landmarks.lengths_from_rows(landmarks.rows) if held else landmarks.lengths_from(landmarks.items)
    unit = typical(between)
    return (between / unit).astype(np.float32), Axes.fit(between / unit, used), unit
