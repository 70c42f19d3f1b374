"""An approximate graph, shard by shard, with its effort set and its recall measured on a sample.

Every block is cut by the data alone, so the graph is the same for any number of workers.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Executor, Shelf, row_blocks
from nearfar.dr_tasks.neighbours import cells as cell_tree
from nearfar.dr_tasks.neighbours import recall, regions
from nearfar.dr_tasks.neighbours import sketch as sketches
from nearfar.dr_tasks.neighbours.cells import Cells
from nearfar.dr_tasks.neighbours.graph import Keep, power_of_two
from nearfar.dr_tasks.neighbours.kernels import empty_lists, insert
from nearfar.dr_tasks.neighbours.recall import Truth
from nearfar.dr_tasks.neighbours.regions import RESIDENT, Search
from nearfar.dr_tasks.neighbours.shuffle import Arrays, bytes_in_row, packed, required, unpacked, within
from nearfar.dr_tasks.neighbours.sketch import Sketch
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.dr_tasks.spaces.samples import stacked
from nearfar.dr_tasks.spaces.space import Space

CELL_ITEMS = 256
SHARD_BYTES, REGION_BYTES = 52 * 2**20, 240 * 2**20
DESCENT_ITEMS, DESCENT_PROBES = 2**16, 16  # in a region; and at most
WAVE_BYTES, MOST_WAVES = 2**31, 8  # of the bank's rows, unless that makes more waves
ATTEMPTS = 3


@dataclass(frozen=True)
class Layout:
    """How a search is cut."""

    shard_rows: int
    row_bytes: int
    cell_items: int = CELL_ITEMS
    region_bytes: int = REGION_BYTES

    @classmethod
    def of(cls, space: Space, k: int, by_descent: bool) -> "Layout":
        first = space.rows[: 256 if by_descent and space.is_sparse else 1]
        row_bytes = 1 + bytes_in_row(regions.compared_rows(first, space.metric, by_descent))
        most = min(SHARD_BYTES // row_bytes, 2**22 // k, 2**16, max(space.items // 4, 256))
        return cls(power_of_two(most), row_bytes)


@dataclass(frozen=True)
class Approximation:
    """The driver's part of a search. It holds the sketch, the cells and the sample, and no rows."""

    space: Space
    k: int
    by_descent: bool
    layout: Layout
    executor: Executor

    @property
    def shards(self) -> list[slice]:
        return row_blocks(self.space.items, self.layout.shard_rows)

    @property
    def waves(self) -> list[slice]:
        """Runs of shards. Descent has few guests, and would start afresh in each region for each wave."""
        count = min(-(-self.space.items * self.layout.row_bytes // WAVE_BYTES), MOST_WAVES)
        return row_blocks(len(self.shards), -(-len(self.shards) // (1 if self.by_descent else count)))

    def run(self, keep: Keep) -> tuple[list[Arrays], dict[int, float]]:
        """What `keep` gave for each shard, and the recall by width."""
        queries, samples = _drawn(self.space.items, recall.QUERIES, seed=0), self._shelf("samples")
        sketch = self._sketch(queries, samples)
        truth, cells = self._truth_and_cells(sketch, queries, samples)
        most = DESCENT_PROBES if self.by_descent else min(max(2**17 // sketch.width, 400), 1024)
        probes, enough = self._probes(sketch, cells, truth, most, samples)
        spare = max(8, self.k // 4) if self.by_descent else max(16, self.k // 3)
        for attempt in range(1, ATTEMPTS + 1):
            search = self._search(attempt, sketch, cells, probes, self.k + spare)
            kept = self._attempt(search, attempt, queries, keep)
            measured = truth.recall(np.concatenate([shard.pop("sampled") for shard in kept]))
            # Where the most probes were too few, a longer short list would not help.
            if min(measured.values()) >= recall.TARGET or not enough:
                break
            probes, spare = min(2 * probes, most), 4 * spare
        return kept, measured

    def _named(self, step: str) -> str:
        """One fit may search twice, as for all items and then for the distinct ones."""
        return f"{step} of {self.space.items} by {self.k}"

    def _shelf(self, name: str) -> Shelf:
        return self.executor.shelf(self._named(name))

    def _map(
        self, step: str, function: Callable[..., Arrays], blocks: list, *shared: Any
    ) -> Iterator[Arrays]:
        return self.executor.map(function, blocks, *shared, resume=self._named(step))

    def _sketch(self, queries: np.ndarray, samples: Shelf) -> Sketch:
        space = self.space
        size = sketches.sample_size(space.rows.shape[1], self.by_descent and space.is_sparse)
        chosen = _drawn(space.items, size, seed=1)
        list(self._map("sample rows", _shelve_samples, self.shards, space, queries, chosen, samples))
        (fitted,) = self._map("sketch", _fit_sketch, [0], space.metric, self.by_descent, self.shards, samples)
        return Sketch(space.metric, **fitted)

    def _truth_and_cells(self, sketch: Sketch, queries: np.ndarray, samples: Shelf) -> tuple[Truth, Cells]:
        """One reading of the bank gives both the queries' neighbours and the cells' sample."""
        space, layout = self.space, self.layout
        count, size = cell_tree.sample_size(space.items, layout.cell_items, sketch.width)
        chosen, lists = _drawn(space.items, size, seed=2), empty_lists(len(queries), self.k)
        blocks = [(shard, within(chosen, shard)) for shard in self.shards]
        for part in self._map("truth", _true_in_shard, blocks, space, self.k, sketch, queries, samples):
            insert(np.arange(len(queries)), queries, part["indices"], part["distances"], *lists)
        residents = max(layout.region_bytes // (layout.row_bytes + 4 * sketch.width), 4 * layout.cell_items)
        if self.by_descent:
            residents = min(residents, DESCENT_ITEMS)
        (fitted,) = self._map(
            "cells", _fit_cells, [(count, -(-space.items // residents))], self.shards, samples
        )
        return Truth(queries, *lists, space.metric in regions.ON_SPHERE), Cells(**fitted)

    def _probes(
        self, sketch: Sketch, cells: Cells, truth: Truth, most: int, samples: Shelf
    ) -> tuple[int, bool]:
        needed = np.unique(truth.indices)
        blocks = [own for shard in self.shards if len(own := within(needed, shard))]
        parts = self._map("homes", _homes, blocks, self.space, sketch, cells)
        homes = np.concatenate([part["homes"] for part in parts])[np.searchsorted(needed, truth.indices)]
        shared = samples, sketch, cells, homes, truth.widths, most, self.by_descent
        (found,) = self._map("probes", _calibrate, [0], *shared)
        return int(found["probes"]), bool(found["enough"])

    def _search(self, attempt: int, sketch: Sketch, cells: Cells, probes: int, shortlist: int) -> Search:
        shard_rows, waves = self.layout.shard_rows, self.waves
        shelves = tuple(self._shelf(f"shuffle {attempt} wave {at}") for at in range(len(waves)))
        shuffle = shard_rows, self._shelf(f"shuffle {attempt}"), shard_rows * waves[0].stop, shelves
        return Search(self.space, self.k, self.by_descent, sketch, cells, probes, shortlist, *shuffle)

    def _attempt(self, search: Search, number: int, queries: np.ndarray, keep: Keep) -> list[Arrays]:
        shards, waves, kept = self.shards, self.waves, list[Arrays]()
        sent = self._map(f"dispatch {number}", regions.dispatch, shards, search)
        counts = np.stack([part["counts"] for part in sent], axis=1)  # (regions, shards, roles)
        # None go to a region without residents.
        visited = counts.sum(axis=2) * counts[:, :, RESIDENT].sum(axis=1, keepdims=True)
        merging = [(shard, np.flatnonzero(visited[:, at]).tolist()) for at, shard in enumerate(shards)]
        for at, wave in enumerate(waves):
            name = f"{number}, wave {at + 1} in {len(waves)}," if len(waves) > 1 else number
            if at:
                list(self._map(f"guests {name}", regions.send_guests, shards[wave], search))
            searching = _region_tasks(counts, [shard.start for shard in shards], wave, self.by_descent)
            list(self._map(f"search {name}", regions.search_region, searching, search))
            kept += self._map(f"merge {name}", regions.merge_shard, merging[wave], search, queries, keep)
            spent = [search.waves[at], search.shelf] if wave == waves[-1] else [search.waves[at]]
            list(self.executor.map(_clear, spent))
        return kept


def _region_tasks(counts: np.ndarray, starts: list[int], wave: slice, by_descent: bool) -> list[Any]:
    """Runs of a region's visitors, the longest first. Each run loads the residents, so runs are few."""
    tasks, total = [], counts[:, wave].sum()
    for region, (at_home, own) in enumerate(zip(counts[:, :, RESIDENT], counts[:, wave], strict=True)):
        if not (residents := at_home.sum()) or not own.any():
            continue
        most = 3 * residents if by_descent else min(max(residents, total // 32), total // 4)
        visitors = own.sum(axis=1)
        middles = (np.cumsum(visitors) - visitors / 2) / visitors.sum()
        runs = np.minimum(middles, 0.999999) * np.ceil(visitors.sum() / max(most, 1024)) // 1
        homes = [starts[at] for at in np.flatnonzero(at_home)]
        for run in np.unique(runs[visitors > 0]):
            parts = np.argwhere(own * (runs == run)[:, None])
            visiting = [(starts[wave.start + at], int(role)) for at, role in parts]
            tasks.append((own[runs == run].dot([2, 1]).sum(), (region, int(residents), homes, visiting)))
    return [task for _, task in sorted(tasks, key=lambda task: -task[0])]


def _clear(shelf: Shelf) -> None:
    """As a task, since deleting gigabytes takes seconds."""
    shelf.clear()


def _drawn(items: int, count: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(items, min(count, items), replace=False))


def _shelve_samples(
    shard: slice, space: Space, queries: np.ndarray, chosen: np.ndarray, shelf: Shelf
) -> Arrays:
    own = within(queries, shard)
    rows = space.rows[np.r_[own, within(chosen, shard)]]
    shelf.put(f"rows-{shard.start}", packed(rows) | {"queries": np.array(len(own))})
    return {}


def _fit_sketch(_: int, metric: str, by_descent: bool, shards: list[slice], shelf: Shelf) -> Arrays:
    """Also leaves the queries' rows on the shelf, as one part."""
    parts = [unpacked(required(shelf, f"rows-{shard.start}")) for shard in shards]
    shelf.put("queries", packed(stacked([part["rows"][: int(part["queries"])] for part in parts])))
    sample = stacked([part["rows"][int(part["queries"]) :] for part in parts])
    if sparse.issparse(sample) and not by_descent:
        sample = dense(sample, sample.dtype)
    sketch = sketches.fit_sketch(sample, metric, searched=not by_descent)
    return {name: getattr(sketch, name) for name in ("origin", "scale", "axes", "columns")}


def _true_in_shard(
    block: tuple[slice, np.ndarray], space: Space, k: int, sketch: Sketch, queries: np.ndarray, shelf: Shelf
) -> Arrays:
    shard, chosen = block
    rows, query_rows = space.rows[shard], unpacked(required(shelf, "queries"))["rows"]
    shelf.put(f"points-{shard.start}", {"points": sketch.of(rows[chosen - shard.start])})
    indices, distances = recall.nearest_in_block(queries, query_rows, rows, shard.start, space.metric, k)
    return {"indices": indices, "distances": distances}


def _fit_cells(counts: tuple[int, int], shards: list[slice], shelf: Shelf) -> Arrays:
    sample = np.concatenate([required(shelf, f"points-{shard.start}")["points"] for shard in shards])
    cells = cell_tree.fit_cells(sample, *counts)
    return {name: getattr(cells, name) for name in ("centres", "districts", "starts", "region")}


def _homes(items: np.ndarray, space: Space, sketch: Sketch, cells: Cells) -> Arrays:
    return {"homes": cells.probes(sketch.of(space.rows[items]), 8)[:, 0]}


def _calibrate(_: int, shelf: Shelf, sketch: Sketch, cells: Cells, *rest: Any) -> Arrays:
    points = sketch.of(unpacked(required(shelf, "queries"))["rows"])
    probes, enough = recall.probes_needed(cells, points, *rest)
    return {"probes": np.array(probes), "enough": np.array(enough)}
