"""Whether added items come from the same distribution as the earlier ones, and which are like none of them.

If they do, which items are the added ones is a matter of chance. So the test shuffles that mark over a
pool of both, and asks how often the marked items crowd together, or lie as far out, as the added ones do.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from nearfar.dr_tasks.executor import Executor, row_blocks
from nearfar.dr_tasks.findings.axes import Axes
from nearfar.dr_tasks.findings.sample import K, Sample, affordable, draw
from nearfar.dr_tasks.numerics.ordering import nearest
from nearfar.dr_tasks.spaces.space import Space

VERSION = 1
POOL, ADDED_SHARE = 6000, 0.4  # items; the most of them that are added ones
FEWEST_EARLIER, FEWEST_UNSEEN = 20, 5
SHUFFLES, ALARM = 999, 0.02
LANDMARKS, SCAN_NEIGHBOURS, SCAN_STEPS = 500, 10, 5
HANDICAP = 4  # of the two lesser statistics, so that they cost the scan little of its power
CROWDED, CROWD_CHANCE = 0.6, 0.002  # a novel item has that share of added neighbours, and so rarely by chance
FAR, FAR_NEIGHBOURS = 0.995, 3  # or is further from its nearest earlier items than this share of those are


@dataclass(frozen=True)
class Drift:
    p: float
    novel: np.ndarray  # for each added item
    beside: np.ndarray  # for each added item, the nearest earlier one in the pool
    pool: tuple[int, int]  # how many earlier and added items were in the test

    @property
    def drifted(self) -> bool:
        return self.p <= ALARM


def find_drift(
    space: Space, earlier: np.ndarray, added: np.ndarray, executor: Executor, unseen: np.ndarray | None = None
) -> Drift:
    """Both are items of the space, in order. At least `FEWEST_EARLIER` are earlier, and one is added.

    `unseen` says which added items have a label that no earlier one has. They get a test of their own, in
    which the others do not hide them; it too looks only at the data, since a label may just name a batch.
    """
    found = _test(space, earlier, added, executor)
    if unseen is None or not FEWEST_UNSEEN <= unseen.sum() < len(added):
        return found
    return replace(found, p=min(2 * found.p, 2 * _test(space, earlier, added[unseen], executor).p, 1.0))


def _test(space: Space, earlier: np.ndarray, added: np.ndarray, executor: Executor) -> Drift:
    size = affordable(space, POOL)
    old = draw(earlier, size - min(len(added), int(ADDED_SHARE * size)))
    new = draw(added, int(len(old) * ADDED_SHARE / (1 - ADDED_SHARE)))
    pool = Sample.of(space, np.union1d(old, new), executor)
    is_new, asked = np.isin(pool.items, new), np.union1d(old, added)
    blocks = [asked[block] for block in row_blocks(len(asked), 1024)]
    found = list(executor.map(_surroundings, blocks, pool, is_new))
    crowd, far, beside, neighbours, remoteness, to_landmarks = map(np.concatenate, zip(*found, strict=True))
    (p,) = executor.map(_p_value, [is_new], neighbours, remoteness, to_landmarks)

    ours, k = np.isin(asked, added), neighbours.shape[1]
    crowded = (crowd >= CROWDED * k) & (bdtrc(crowd - 1, k, is_new.mean()) <= CROWD_CHANCE)
    novel = crowded | (far > np.quantile(far[~ours], FAR, method="higher"))
    return Drift(p, novel[ours], beside[ours], (len(old), len(new)))


def _surroundings(items: np.ndarray, pool: Sample, is_new: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of each item: how many of its neighbours in the pool are added ones, its length to the nearest earlier
    ones, and the nearest of those. Of the pool's own, also the neighbours, the mean length to
    them, and the lengths to the landmarks."""
    to_pool, pooled = pool.lengths_from(items), np.isin(items, pool.items)
    to_landmarks = to_pool[:, draw(len(is_new), LANDMARKS)][pooled]
    to_pool[pooled, np.searchsorted(pool.items, items[pooled])] = 2 * to_pool.max() + 1
    # Ties go to the earlier column, and the added items tend to be the last, so the columns are shuffled.
    order = np.random.default_rng(0).permutation(len(is_new))
    columns, near = nearest(np.ascontiguousarray(to_pool[:, order]), K)
    beside, to_earlier = nearest(np.ascontiguousarray(to_pool[:, ~is_new]), FAR_NEIGHBOURS)
    neighbours = order[columns]
    return (
        is_new[neighbours].sum(axis=1),
        to_earlier.mean(axis=1),
        pool.items[~is_new][beside[:, 0]],
        neighbours[pooled],
        near[pooled].mean(axis=1),
        to_landmarks,
    )


def _p_value(
    is_new: np.ndarray, neighbours: np.ndarray, remoteness: np.ndarray, to_landmarks: np.ndarray
) -> float:
    """Of the most extreme of three statistics, judged against the same choice in every shuffle."""
    k, rng = neighbours.shape[1], np.random.default_rng(0)
    marks = np.column_stack([is_new, *(rng.permutation(is_new) for _ in range(SHUFFLES))]).astype(np.float32)
    # Surprises are squared, so that a few marked items outweigh a faint excess everywhere.
    crowded = np.log(bdtrc(np.arange(k + 1) - 1, k, is_new.mean())).astype(np.float32) ** 2
    remote = np.log(_shares_as_large(remoteness)).astype(np.float32) ** 2
    crowding = (crowded[(_adjacency(neighbours) @ marks).astype(np.int8)] * marks).sum(axis=0)
    chances = [
        _shares_as_large(_scan(_denoised_neighbours(to_landmarks), marks)),
        HANDICAP * _shares_as_large(crowding),
        HANDICAP * _shares_as_large((remote[:, None] * marks).sum(axis=0, dtype=np.float64)),
    ]
    least = np.min(chances, axis=0)
    return float((least <= least[0]).mean())


def _shares_as_large(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(-values), -values, "right") / len(values)


def _adjacency(neighbours: np.ndarray) -> sparse.csr_array:
    starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    links = np.ones(neighbours.size, np.float32), neighbours.ravel(), starts
    return sparse.csr_array(links, (len(neighbours),) * 2)


def _denoised_neighbours(to_landmarks: np.ndarray) -> np.ndarray:
    """Along the principal axes, where the items of one class keep closer together than among all features."""
    count, lengths = len(to_landmarks), to_landmarks / (to_landmarks.mean() or 1)
    axes = Axes.fit(lengths[draw(count, LANDMARKS)], np.ones(lengths.shape[1], bool))
    order = np.random.default_rng(0).permutation(count)  # so that ties fall by chance
    points = Space(np.pad(axes.locate(lengths)[0], ((0, 0), (0, 1)))[order])
    found = np.empty((count, SCAN_NEIGHBOURS), np.int32)
    for block in row_blocks(count, 512):
        own = np.arange(block.start, block.stop)
        found[order[block]] = order[nearest(points.distances(block), SCAN_NEIGHBOURS, own)[0]]
    return found


def _scan(neighbours: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """For each column of marks, a soft maximum of its excess: over the items, and over how far it spreads."""
    links = _adjacency(neighbours)
    links = links + links.T + sparse.eye_array(len(marks), dtype=np.float32)
    walk, excess = sparse.diags_array(1 / links.sum(axis=1)) @ links, marks - marks[:, 0].mean()
    excess, total = walk @ excess, np.zeros(marks.shape[1])
    for _ in range(SCAN_STEPS - 1):
        excess = walk @ excess
        z = excess / (excess.std(axis=1, keepdims=True) + 1e-9)
        total += np.exp(3 * z.clip(0, 25)).sum(axis=0, dtype=np.float64)
    return total
