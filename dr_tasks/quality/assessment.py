"""Every score of several maps of one space, from one pass over its pairs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from nearfar.dr_tasks.executor import Executor
from nearfar.dr_tasks.quality import segments, spearman, tally
from nearfar.dr_tasks.quality.curves import area, interpolated_curves, rank_curves, rank_edges, worst_penalty
from nearfar.dr_tasks.quality.intervals import Interval, interval
from nearfar.dr_tasks.quality.ladders import HEAD
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput
from nearfar.scores import SCORES

VERSION = 2
EXACT_UP_TO = 100_000  # items; above, so many queries are ranked against the whole bank:
QUERIES = 5000
PATH_PAIRS = 10**8  # for the queries of a given neighbour graph, each of which searches all of it
POINTS_UP_TO = 300  # items whose Shepard diagram keeps each pair


@dataclass(frozen=True)
class Sampling:
    """How a space is scored. It is the same for every map."""

    k: int
    queries: int | None  # None for all items
    exact_spearman: bool
    seed: int = 0

    @classmethod
    def of(cls, items: int, k: int | None = None, exact: bool = False, metric: str = "") -> "Sampling":
        if k is not None and not 1 <= k <= items - 2:
            raise BadInput(f"k={k} does not suit {items} items: give 1 to {items - 2}.")
        queries = None if items <= EXACT_UP_TO else QUERIES
        if metric == "neighbours" and items > spearman.EXACT_UP_TO:
            queries = min(max(PATH_PAIRS // items, 100), 2000)
        return cls(
            k=k or min(10, (items - 1) // 2),
            queries=None if exact else queries,
            exact_spearman=exact or items <= spearman.EXACT_UP_TO,
        )

    def by_segments(self, space: Space) -> bool:
        """Whether each segment of the bank meets all queries, and not each block of queries the bank."""
        return bool(self.queries) and space.has_coordinates and space.weights is None and self.k <= HEAD

    def memory(self, items: int) -> int:
        """Of the largest task, beside its block."""
        return spearman.exact_memory(items) if self.exact_spearman else 0


@dataclass(frozen=True, repr=False)
class Assessment:
    """What one map keeps and loses. The curves hold K = 1..N-2."""

    scores: dict[str, float | None]
    intervals: dict[str, Interval]  # 95%, for each score that was estimated from a sample
    q_nx: np.ndarray
    r_nx: np.ndarray
    b_nx: np.ndarray
    item_auc: np.ndarray  # each query item's own R_NX area
    queries: np.ndarray
    details: Mapping[str, np.ndarray]  # neighbours and histograms, named as in the store
    facts: Mapping[str, Any]

    def __repr__(self) -> str:
        scores = (f"{name}={value:.4f}" for name, value in self.scores.items() if value is not None)
        return f"Assessment({', '.join(scores)})"


def check_map(y: Any, items: int, name: str = "The map") -> np.ndarray:
    try:
        found = np.asarray(y, dtype=np.float64)
    except (TypeError, ValueError):
        raise BadInput(f"{name} must be an array of numbers.") from None
    found = found[:, None] if found.ndim == 1 else found
    if found.ndim != 2 or not found.shape[1]:
        raise BadInput(f"{name} must have one row for each item; its shape is {found.shape}.")
    if len(found) != items:
        raise BadInput(f"{name} has {len(found)} rows, but the data has {items} items.")
    if len(bad := np.argwhere(~(np.abs(found) < 1e150))):
        row, column = bad[0]
        raise BadInput(f"{name} has {found[row, column]} in row {row}, column {column}, counted from 0.")
    return np.ascontiguousarray(found)


def assess_maps(
    space: Space, maps: Sequence[np.ndarray], executor: Executor, sampling: Sampling
) -> list[Assessment]:
    return list(assess_in_turn(space, maps, executor, sampling))


def assess_in_turn(
    space: Space, maps: Sequence[np.ndarray], executor: Executor, sampling: Sampling
) -> Iterator[Assessment]:
    """A map's curves are as long as the space, so each is made only when the last has been taken."""
    items, rng = space.items, np.random.default_rng(sampling.seed)
    queries = (
        np.sort(rng.choice(items, sampling.queries, replace=False)) if sampling.queries else np.arange(items)
    )
    partners = (
        np.empty((len(queries), 0), int)
        if sampling.exact_spearman and not sampling.queries
        else spearman.draw_partners(queries, items, rng)
    )
    if sampling.by_segments(space):
        total = segments.count_by_segments(space, maps, queries, partners, sampling.k, executor)
    else:
        total = tally.rank_all_pairs(space, maps, queries, partners, sampling.k, executor)

    correlations: list[tuple[float | None, Interval | None]]
    if sampling.exact_spearman:
        (values,) = executor.map(spearman.exact_spearman, [tuple(maps)], space, executor.block_bytes)
        correlations = [(value, None) for value in values]
    else:
        correlations = [spearman.sampled_spearman(y, queries, partners, total["pairs"]) for y in maps]
    others = {
        score.key: resolve_name(score.function)(space, maps, executor) for score in SCORES if score.function
    }

    for m, y in enumerate(maps):
        if "counts" in total:
            curves = rank_curves(total["counts"][m], len(queries))
        else:
            curves = interpolated_curves(total["sizes"], *total["curves"][m])
        scores, intervals = _item_scores(total, m, area(curves["r_nx"]), items, sampling)
        scores |= {"spearman": correlations[m][0]}
        if spread := correlations[m][1]:
            intervals["spearman"] = spread
        facts = {
            "k": sampling.k,
            "sampled": bool(sampling.queries),
            "chance": float(total["chance"].mean()),
        }
        for key, values in others.items():
            scores[key] = values[m].pop(key)
            facts |= values[m]
        yield Assessment(
            scores={score.key: scores[score.key] for score in SCORES if score.key in scores},
            intervals=intervals,
            item_auc=total["sums"][:, m, tally.AREA].copy(),
            queries=queries,
            details=_details(total, m, y, space),
            facts=facts,
            **curves,
        )
        del curves


def _item_scores(
    total: tally.Tally, m: int, auc: float, items: int, sampling: Sampling
) -> tuple[dict[str, float | None], dict[str, Interval]]:
    """The scores that are made of sums over the query items."""
    sums, worst = total["sums"][:, m], worst_penalty(items, sampling.k)
    terms = {
        "rnx_auc": sums[:, tally.AREA],
        "trustworthiness": 1 - sums[:, tally.INTRUSION] / worst,
        "continuity": 1 - sums[:, tally.EXTRUSION] / worst,
    }
    scores = {name: float(values.mean()) for name, values in terms.items()} | {"rnx_auc": auc}
    # At the best scale, stress is 1 - (sum delta d)² / (sum delta² sum d²).
    parts = sums[:, tally.CROSS], total["data_squares"], sums[:, tally.MAP_SQUARES]
    cross, data, own = (float(part.mean()) for part in parts)
    fit = (cross / data) * (cross / own) if cross else 0.0
    scores["stress"] = max(1 - fit, 0.0)
    terms["stress"] = (
        fit * (2 * parts[0] / cross - parts[1] / data - parts[2] / own) if cross else 0 * parts[0]
    )
    if not sampling.queries:
        return dict(scores), {}
    limits = {name: (-np.inf if name == "rnx_auc" else 0.0, 1.0) for name in terms}
    return dict(scores), {name: interval(scores[name], terms[name], items, limits[name]) for name in terms}


def _details(total: tally.Tally, m: int, y: np.ndarray, space: Space) -> dict[str, np.ndarray]:
    shepard = total["shepard"][m]
    rows, columns = (int(used.max()) + 1 for used in np.nonzero(shepard))
    details = {
        "neighbours": total["neighbours"][:, m].copy(),
        "data_neighbours": total["data_neighbours"],
        "neighbour_distances": total["neighbour_distances"][:, m].copy(),
        "data_neighbour_distances": total["data_neighbour_distances"],
        "coranking": total["coranking"][m],
        "coranking_edges": rank_edges(space.items),
        "shepard": shepard[:rows, :columns],
        "shepard_data_edges": np.arange(rows + 1) * 2.0 ** int(total["exponent"]) / tally.DATA_BINS,
        "shepard_map_edges": np.arange(columns + 1) * tally.map_reach(y.T) / tally.MAP_BINS,
    }
    if space.items <= POINTS_UP_TO:
        pairs = np.triu_indices(space.items, 1)
        points = np.column_stack([space.distances(slice(None))[pairs], pdist(y)])
        details["shepard_points"] = points if space.weights is None else points[space.weights[:][pairs] > 0]
    return details
