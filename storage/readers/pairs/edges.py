"""Lists of pairs: two columns of names, and perhaps a value."""

import re
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput
from nearfar.notes import Note
from nearfar.storage.readers.items import TEXT, Items
from nearfar.storage.readers.pairs.matrices import MOST_INCOMPLETE, check_side, too_large_to_complete
from nearfar.storage.readers.tables.cells import Grid
from nearfar.storage.readers.tables.numbers import has_fractions, is_number, is_word
from nearfar.storage.readers.tables.table import ID_NAMES, Table, grid_table, without_margins

STARTS = ("source", "from", "src", "u", "node1", "source_id", "fromnodeid", "start", "origin", "head")
ENDS = ("target", "to", "dst", "v", "node2", "target_id", "tonodeid", "end", "destination", "tail")
LENGTHS = ("length", "distance", "dist", "cost", "dissimilarity")
STRENGTHS = ("weight", "value", "strength", "count", "similarity", "score")
VALUES = (*LENGTHS, *STRENGTHS)


@dataclass(frozen=True)
class Edges:
    source: str
    ids: np.ndarray
    ends: np.ndarray  # (2, edges) of places among the ids
    values: np.ndarray | None = None
    value_name: str = ""
    notes: tuple[Note, ...] = ()
    warnings: tuple[Note, ...] = ()

    def name(self, edge: int) -> str:
        return " and ".join(repr(name) for name in self.ids[self.ends[:, edge]].tolist())


def edge_table(grid: Grid, source: str, header: str, decimal: str) -> Table:
    grid = _without_attributes(_without_comments(grid))
    warnings: tuple[Note, ...] = ()
    if header == "auto":
        cells = without_margins(grid).cells
        header = "yes" if _has_header(cells) else "no"
        first = cells[0, :2].tolist()
        if header == "no" and all(map(is_word, first)) and not np.isin(cells[1:, :2], cells[0, :2]).any():
            sentence = f"The first line, {' and '.join(first)}, was read as a pair. If not: --header yes"
            warnings = (Note("header-as-pair", sentence),)
    table = grid_table(grid, source, header, decimal)
    return replace(table, warnings=(*table.warnings, *warnings))


def table_edges(table: Table, value_column: str | None) -> Edges:
    """The ends are the columns named as such, or else the first two."""
    start, end = table.named(STARTS), table.named(ENDS)
    places = list(range(int(table.has_index and len(table.names) > 2), len(table.names)))
    if len(places) < 2:
        raise BadInput(f"{table.source} has one column. A list of edges has two nodes on each line.")
    pair = places[:2] if start is None or end is None else [start, end]
    for at in pair:
        if (blank := table.text(at) == "").any():
            raise BadInput(f"{table.where(int(blank.argmax()), at)}, names no node.")
    for one, other in (pair, pair[::-1]):
        if table.numbers(one).is_numeric and re.match(r"\d+[,;]", cell := table.text(other)[-1]):
            raise BadInput(f"{table.where(table.length - 1, other)}, holds {cell!r}. Use one separator.")
    ids, ends = _nodes(np.concatenate([table.text(at) for at in pair]))
    numeric = [
        at for at in places if at not in (*pair, table.named(ID_NAMES)) and table.numbers(at).is_numeric
    ]
    value = table.require(value_column) if value_column else table.named(VALUES)
    if value is None and numeric:
        value = numeric[0]
    edges = Edges(table.source, ids, ends.reshape(2, -1), notes=table.notes, warnings=table.warnings)
    if value is None:
        return edges
    return replace(edges, values=table.checked(value, table.numbers(value)), value_name=table.titles[value])


def is_edge_list(table: Table) -> bool:
    """Whether a table that was given as features names pairs."""
    if table.named(STARTS[:3]) is not None and table.named(ENDS[:3]) is not None:
        return True
    if len(table.names) not in (2, 3) or table.length < 20:
        return False
    starts, ends = (table.text(at)[:50_000] for at in (0, 1))
    if any(has_fractions(table.numbers(at).values) for at in (0, 1)):
        return False
    nodes, both = np.union1d(starts, ends), np.intersect1d(starts, ends)
    loops, pairs = (starts == ends).mean(), len(np.unique(starts + " " + ends))
    return bool(
        len(both) > len(nodes) / 5 and len(nodes) < len(starts) and loops < 0.01 < pairs / len(ends) - 0.9
    )


def pair_items(edges: Edges, kind: str, columns: bool) -> Items:
    """A matrix from a line for each pair. With `columns`, the second names are other items than the first."""
    if edges.values is None:
        raise BadInput(f"{edges.source} lists pairs, but no {kind} for them. For edges, give --input graph.")
    count, sentence = len(edges.ids), f"Each line was read as a pair, with its value in {edges.value_name!r}."
    note = Note("pairs-listed", sentence, name=edges.value_name)
    if kind == "neighbours":
        return _neighbours(edges, edges.values).noting(note)
    if kind == "dissimilarity" and not columns and count > MOST_INCOMPLETE and _has_gaps(edges, edges.values):
        return _neighbours(edges, edges.values).noting(note, too_large_to_complete(count))
    check_side(count, edges.source)
    matrix = np.full((len(edges.ids),) * 2, np.nan)
    matrix[*edges.ends] = edges.values
    if (differs := np.abs(matrix[*edges.ends] - edges.values) > 0).any():
        raise BadInput(f"{edges.source} gives several values for {edges.name(int(differs.argmax()))}.")
    items = Items(kind, matrix, edges.ids, notes=edges.notes, warnings=edges.warnings)
    if columns:
        new, old = map(np.unique, edges.ends)
        items = replace(
            items, rows=matrix[np.ix_(new, old)], ids=edges.ids[new], feature_names=edges.ids[old].tolist()
        )
    return items.noting(note)


def _has_gaps(edges: Edges, values: np.ndarray) -> bool:
    count, (low, high) = len(edges.ids), np.sort(edges.ends[:, ~np.isnan(values)].astype(np.int64), axis=0)
    return len(np.unique((low * count + high)[low < high])) < count * (count - 1) // 2


def _neighbours(edges: Edges, values: np.ndarray) -> Items:
    """The second item of a pair is a neighbour of the first."""
    count, known = len(edges.ids), np.flatnonzero(~np.isnan(values))
    starts, ends = edges.ends[:, known].astype(np.int64)
    _, once, pair = np.unique(starts * count + ends, return_index=True, return_inverse=True)
    if (differs := values[known] != values[known[once]][pair]).any():
        raise BadInput(f"{edges.source} gives several values for {edges.name(int(known[differs.argmax()]))}.")
    rows = sparse.csr_array((values[known[once]], (starts[once], ends[once])), shape=(count, count))
    return Items("neighbours", rows, edges.ids, notes=edges.notes, warnings=edges.warnings)


def _nodes(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct names in natural order, and the place of each name among them."""
    import pandas as pd

    codes, found = pd.factorize(names.astype(object))
    ids = np.array(found, TEXT)
    if (np.strings.isdecimal(ids) & (np.strings.str_len(ids) < 19)).all():
        order = np.argsort(ids.astype(np.int64), kind="stable")
    else:
        from natsort import index_natsorted

        order = np.array(index_natsorted(found))
    return ids[order], np.argsort(order)[codes]


def _without_comments(grid: Grid) -> Grid:
    """A node may be a #hashtag."""
    first = grid.cells[:, 0]
    marked = np.strings.startswith(first, "#") | np.strings.startswith(first, "%")
    lead = int(np.argmin(marked))
    if not marked[lead:].any():
        return grid.keeping(slice(lead, None))
    spaced = [bool(re.match(r"[#%]+(\s|$)", cell)) for cell in first[marked].tolist()]
    marked[marked] = spaced | (grid.lengths[marked] == 1)
    return grid if marked.all() else grid.keeping(~marked)


def _without_attributes(grid: Grid) -> Grid:
    """NetworkX writes an edge's attributes as {'weight': 2}."""
    if grid.cells.shape[1] < 3 or not np.strings.startswith(grid.cells[:, 2], "{").all():
        return grid
    found = (
        re.search(r"'weight': (?:np\.\w+\()?([^\s,)}]+)", " ".join(row)) for row in grid.cells[:, 2:].tolist()
    )
    weights = np.array([match[1] if match else "" for match in found], TEXT)
    cells = np.concatenate([grid.cells[:, :2], weights[:, None]], axis=1)
    return replace(grid, cells=cells, lengths=np.full(len(cells), 3))


def _has_header(cells: np.ndarray) -> bool:
    first, below = cells[0].tolist(), cells[1:60]
    for name, column in zip(first, below.T, strict=True):
        if is_word(name) and 2 * sum(map(is_number, column.tolist())) > len(column):
            return True
    lower = [name.lower() for name in first]
    if len(first) < 2 or np.isin(cells[1:, :2], cells[0, :2]).any() or any(map(is_number, first)):
        return False
    stems = {re.sub(r"[\W_]*(\d|[ab])$", "", name) for name in lower[:2]}
    return bool(set(lower) & {*STARTS, *ENDS, *VALUES}) or (len(stems) == 1 and lower[0][-1] in "01a")
