"""Facts about a space that bear on every map of it."""

from typing import Any

import numpy as np

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.neighbours.graph import Graph
from nearfar.dr_tasks.spaces.space import Space

VERSION = 1
K = 15
SAMPLE, BINS, LISTED = 2000, 60, 24
MOST_TASKS = 16  # each gives a count for every item
OUTLYING = 5  # robust standard deviations of remoteness above its median


def profile_space(
    space: Space, graph: Graph, executor: Executor
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the attributes of a profile."""
    graph, items = graph.cut(K), space.items
    (deltas,) = executor.map(_sample_distances, [SAMPLE], space, executor.block_bytes)
    occurrences, parts = np.zeros(items, np.int64), []
    for counts, found in executor.map(_of_shards, graph.runs(MOST_TASKS), graph):
        occurrences += counts
        parts += found
    remoteness, duplicate_of, log_ratios = (np.concatenate(part) for part in zip(*parts, strict=True))
    spread, median = occurrences.std(), np.median(remoteness)
    scale = 1.4826 * np.median(np.abs(remoteness - median)) or remoteness.std()
    arrays = {
        "distance_counts": deltas["counts"],
        "distance_edges": deltas["edges"],
        "occurrences": occurrences,
        "remoteness": remoteness,
        "duplicate_of": duplicate_of,
        "hubs": np.argsort(-occurrences, kind="stable")[:LISTED],
        "outliers": np.argsort(-remoteness, kind="stable")[:LISTED],
    }
    return arrays, {
        "k": graph.k,
        "sampled": SAMPLE if items > SAMPLE else None,
        "mean": deltas["mean"],
        "deviation": deltas["deviation"],
        "intrinsic_dimension": _intrinsic_dimension(log_ratios, space.metric),
        "hubness": float(((occurrences - occurrences.mean()) ** 3).mean() / spread**3) if spread else 0.0,
        "duplicates": int((duplicate_of >= 0).sum()),
        "outliers": int((remoteness > median + OUTLYING * scale).sum()),
    }


def _of_shards(shards: list[slice], graph: Graph) -> tuple[np.ndarray, list[tuple[np.ndarray, ...]]]:
    """How often these shards list each item. And for each shard: its items' remoteness, their first
    duplicates, and for those without one, the mean log ratio of the farthest distance to the others."""
    occurrences, parts = np.zeros(graph.items, np.int32), list[tuple[np.ndarray, ...]]()
    for shard in shards:
        indices, distances = graph.read(shard)
        np.add.at(occurrences, indices.ravel(), np.int32(1))
        twins = np.where(distances == 0, indices, graph.items).min(axis=1).astype(np.int64)
        earlier = np.where(twins < np.arange(shard.start, shard.stop), twins, -1)
        usable = distances[distances[:, 0] > 0]
        parts.append((distances.mean(axis=1), earlier, np.log(usable[:, -1:] / usable[:, :-1]).mean(axis=1)))
    return occurrences, parts


def _intrinsic_dimension(log_ratios: np.ndarray, metric: str) -> float | None:
    """Levina and Bickel's maximum likelihood estimate, pooled over the items without a duplicate."""
    if metric == "path" or not len(log_ratios):  # counts of steps are too coarse for it
        return None
    # Cosine and correlation distances grow as the square of a length.
    logs = log_ratios.mean() / (2 if metric in ("cosine", "correlation") else 1)
    return float(1 / logs) if logs > 1e-9 else None


def _sample_distances(size: int, space: Space, block_bytes: int) -> dict[str, Any]:
    chosen = np.sort(np.random.default_rng(0).choice(space.items, min(size, space.items), replace=False))
    sample = space.subset(chosen) if space.stored is None else space
    columns = slice(None) if space.stored is None else chosen
    own = np.arange(len(chosen))[:, None]
    rows = np.arange(len(chosen)) if space.stored is None else chosen
    deltas = np.concatenate(
        [
            sample.distances(rows[block])[:, columns][own[block] < own.T]
            for block in sample.blocks(block_bytes // 2, len(chosen))
        ]
    )
    counts, edges = np.histogram(deltas, BINS, (0, deltas.max() or 1))
    return {"counts": counts, "edges": edges, "mean": float(deltas.mean()), "deviation": float(deltas.std())}
