"""The three steps of a search, and the two shuffles between them.

1. `dispatch` sends each row of a shard to the region of its own cell, as a resident, and to the other
   regions whose cells it probes, as a guest.
2. `search_region` holds one region's residents, and finds the nearest of them for a run of visitors:
   residents and guests alike.
3. `merge_shard` joins the lists that a shard's items got from their regions.

All that passes between the steps lies on a shelf, under the shard and the region. The guests of a large
bank would fill the disk with copies of it, so its shards go through the steps in waves: all residents are
dispatched at first, and `send_guests` starts each later wave.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import Shelf, row_blocks
from nearfar.dr_tasks.neighbours.cells import Cells
from nearfar.dr_tasks.neighbours.descent import descend
from nearfar.dr_tasks.neighbours.graph import Keep, exact_lists
from nearfar.dr_tasks.neighbours.kernels import Grouped, empty_lists, insert, squared_distances
from nearfar.dr_tasks.neighbours.shuffle import Arrays, packed, required, unpacked, within
from nearfar.dr_tasks.neighbours.sketch import Sketch
from nearfar.dr_tasks.spaces.distances import dense, on_sphere
from nearfar.dr_tasks.spaces.samples import stacked
from nearfar.dr_tasks.spaces.space import Space

BATCH_BYTES = 64 * 2**20  # of visitors that are searched together
# Residents of one cell that can be found. More than these are duplicates, as a rule, and the first will do.
CROWD = 4096
ON_SPHERE = ("cosine", "correlation")
RESIDENT, GUEST = 0, 1


@dataclass(frozen=True)
class Search:
    space: Space
    k: int
    by_descent: bool  # pynndescent searches a region, in place of the matrix products
    sketch: Sketch
    cells: Cells
    probes: int
    shortlist: int
    shard_rows: int
    shelf: Shelf  # for the residents
    wave_rows: int
    waves: tuple[Shelf, ...]  # for each wave's guests, and for what its items find

    def wave_shelf(self, start: int) -> Shelf:
        return self.waves[start // self.wave_rows]

    def rows_shelf(self, start: int, role: int) -> Shelf:
        return self.wave_shelf(start) if role == GUEST else self.shelf


def compared_rows(rows: Any, metric: str, by_descent: bool) -> Any:
    """Rows as they travel. For the matrix products, their Euclidean distances give the metric's."""
    if by_descent:
        return rows
    kind = rows.dtype if rows.dtype in (np.uint8, np.float32) else np.dtype(np.float64)
    if metric not in ON_SPHERE:
        return dense(rows, kind)
    out = np.empty(rows.shape, np.float64 if kind == np.float64 else np.float32)
    for panel in row_blocks(len(out), 2**19 // rows.shape[1]):
        out[panel] = on_sphere(dense(rows[panel]), metric)
    return out


def dispatch(shard: slice, search: Search) -> Arrays:
    """Gives the number of residents and of guests that each region got."""
    cells, rows = search.cells, search.space.rows[shard]
    points = search.sketch.of(rows)
    probed = cells.probes(points, search.probes)
    routes = {"items": np.arange(shard.start, shard.stop), "home": probed[:, 0], "probed": probed}
    if not search.by_descent:
        # Taken from its cell's centre, a sketch loses nothing that matters in 8 bits.
        points -= cells.centres[probed[:, 0]]
        routes["steps"] = np.maximum(np.abs(points).max(axis=1), 1e-30) / np.float32(127)
        routes["codes"] = np.rint(points / routes["steps"][:, None]).astype(np.int8)
    if later := shard.start >= search.wave_rows:
        search.wave_shelf(shard.start).put(f"routes-{shard.start}", routes)
    return _send(shard, rows, routes, [RESIDENT] if later else [RESIDENT, GUEST], search)


def send_guests(shard: slice, search: Search) -> Arrays:
    routes = required(search.wave_shelf(shard.start), f"routes-{shard.start}")
    return _send(shard, search.space.rows[shard], routes, [GUEST], search)


def _send(shard: slice, rows: Any, routes: Arrays, roles: list[int], search: Search) -> Arrays:
    """Counts the visitors of both roles, and sends those of `roles`."""
    rows, probed = compared_rows(rows, search.space.metric, search.by_descent), routes["probed"]
    region_of = np.append(search.cells.region, -1).astype(np.int16)[probed]
    counts = np.zeros((search.cells.region.max() + 1, 2), np.int64)
    visits = np.zeros((len(counts) + 1, len(probed)), bool)  # the last row takes the probes of -1
    visits[region_of, np.arange(len(probed))[:, None]] = True
    for region in range(len(counts)):
        at_home = region_of[:, 0] == region
        for role, chosen in enumerate((at_home, visits[region] & ~at_home)):
            counts[region, role] = len(places := np.flatnonzero(chosen))
            if len(places) and role in roles:
                part = {name: values[places] for name, values in routes.items()} | packed(rows[places])
                inside = region_of[places] == region
                part["counts"] = inside.sum(axis=1)
                part["probes"] = part.pop("probed")[inside].astype(np.uint16)
                search.rows_shelf(shard.start, role).put(f"rows-{region}-{shard.start}-{role}", part)
    return {"counts": counts}


def search_region(task: tuple[int, int, list[int], list[tuple[int, int]]], search: Search) -> Arrays:
    """`task` is the region, the number of its residents, the shards that hold them, and the shard and role
    of each part of the visitors."""
    region, count, homes, visiting = task
    engine = _Descent if search.by_descent else _Products
    find = engine(search, region, _residents(search, region, count, homes))
    for starts, visitors in _batches(search, region, visiting):
        (indices, distances), items = find(visitors), visitors["items"]
        visitors.clear()  # before the next batch is read
        for start in starts:
            own = np.flatnonzero(items // search.shard_rows == start // search.shard_rows)
            found = {"items": items[own], "indices": indices[own], "distances": distances[own]}
            search.wave_shelf(start).put(f"found-{start}-{region}", found)
    return {}


def merge_shard(task: tuple[slice, list[int]], search: Search, queries: np.ndarray, keep: Keep) -> Arrays:
    """`task` is the shard and the regions that it visited. Adds the distances of the `queries` in it."""
    shard, regions = task
    indices, distances = empty_lists(shard.stop - shard.start, search.k)
    for region in regions:
        part = required(search.wave_shelf(shard.start), f"found-{shard.start}-{region}")
        insert(
            part["items"] - shard.start, part["items"], part["indices"], part["distances"], indices, distances
        )
    if len(short := np.flatnonzero(indices[:, -1] < 0)):  # their cells held too few items
        indices[short], distances[short] = exact_lists(short + shard.start, search.space, search.k)
    own = within(queries, shard)
    return keep(shard.start, indices, distances) | {"sampled": distances[own - shard.start]}


class _Products:
    """Short lists from the sketches in the probed cells, ranked again by true distances."""

    def __init__(self, search: Search, region: int, residents: Arrays) -> None:
        self.search, self.rows, self.items = search, residents["rows"], residents["items"].astype(np.int32)
        own = search.cells.region == region
        self.number = (np.cumsum(own) - 1).astype(np.uint16)  # of a cell within the region
        offsets = residents["codes"] * residents["steps"][:, None]
        self.grouped = Grouped.of(search.cells.centres[own], self.number[residents["home"]], offsets)

    def __call__(self, visitors: Arrays) -> tuple[np.ndarray, np.ndarray]:
        search, counts, probes = self.search, visitors["counts"], visitors["probes"]
        points = visitors["codes"] * visitors["steps"][:, None]
        points += search.cells.centres[visitors["home"]]
        listed = self.grouped.shortlists(points, counts, self.number[probes], search.shortlist)[0]
        by_cell = np.argsort(probes[np.cumsum(counts) - counts], kind="stable")
        squared = squared_distances(visitors["rows"], by_cell, self.rows, listed)
        indices, squares = empty_lists(len(points), search.k)
        insert(np.arange(len(points)), visitors["items"], self.items[listed], squared, indices, squares)
        if search.space.metric not in ON_SPHERE:
            return indices, np.sqrt(squares)
        parallel = (2 * np.finfo(self.rows.dtype).eps) ** 2  # no more than the rounding of unit vectors
        return indices, np.where(squares > parallel, squares / 2, 0)


class _Descent:
    """NN-descent over the residents and the visitors together."""

    def __init__(self, search: Search, region: int, residents: Arrays) -> None:
        self.search, self.residents = search, residents

    def __call__(self, visitors: Arrays) -> tuple[np.ndarray, np.ndarray]:
        search, residents = self.search, self.residents
        others = np.flatnonzero(~np.isin(residents["items"], visitors["items"]))
        items = np.r_[visitors["items"], residents["items"][others]].astype(np.int32)
        rows = stacked([visitors["rows"], residents["rows"][others]])
        count = len(visitors["items"])
        listed, found = descend(rows, count, search.sketch, search.shortlist)
        lists = empty_lists(count, search.k)
        insert(np.arange(count), visitors["items"], items[listed], found, *lists)
        return lists


def _residents(search: Search, region: int, count: int, shards: list[int]) -> Arrays:
    parts, seen = [], np.zeros(len(search.cells.centres), np.int64)
    crowd = max(CROWD, 2 * search.shortlist, 16 * search.space.items // len(seen) if len(seen) > 64 else 0)
    rows, filled = np.empty(0), 0
    for start in shards:
        part = unpacked(required(search.shelf, f"rows-{region}-{start}-{RESIDENT}"))
        del part["probes"]
        home, sizes = part["home"], np.bincount(part["home"], minlength=len(seen))
        if (seen + sizes).max() > crowd:
            order, rank = np.argsort(home, kind="stable"), np.empty(len(home), np.int64)
            rank[order] = np.arange(len(home)) - (np.cumsum(sizes) - sizes)[home[order]]
            kept = np.flatnonzero(seen[home] + rank < crowd)
            part = {name: values[kept] for name, values in part.items()}
        seen += sizes
        if not sparse.issparse(part["rows"]):  # copied as they come, so that they are never held twice
            own = part.pop("rows")
            rows = rows if filled else np.empty((min(count, crowd * len(seen)), own.shape[1]), own.dtype)
            rows[filled : filled + len(own)] = own
            filled += len(own)
        parts.append(part)
    return {"rows": rows[:filled]} | _joined(parts)


def _batches(
    search: Search, region: int, visiting: list[tuple[int, int]]
) -> Iterator[tuple[list[int], Arrays]]:
    """Whole shards' visitors. Descent starts afresh for each batch, so its batches are larger."""
    starts, parts, size = list[int](), list[Arrays](), 0
    for at, (start, role) in enumerate(visiting):
        part = required(search.rows_shelf(start, role), f"rows-{region}-{start}-{role}")
        size += sum(values.nbytes for values in part.values()) + 10 * len(part["probes"])
        size += 24 * search.shortlist * len(part["items"])
        starts.append(start)
        parts.append(unpacked(part))
        if at + 1 == len(visiting) or (
            visiting[at + 1][0] != start and size >= BATCH_BYTES * (4 if search.by_descent else 1)
        ):
            yield sorted(set(starts)), _joined(parts)
            starts, parts, size = [], [], 0


def _joined(parts: list[Arrays]) -> Arrays:
    """Takes the arrays out of the parts, so that each is freed as soon as it is copied."""
    return {name: stacked([part.pop(name) for part in parts]) for name in list(parts[0])}
