"""Graphs: the lengths of edges from a list, an adjacency matrix, GML or GraphML."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.errors import BadInput, unknown
from nearfar.notes import Note
from nearfar.storage.readers.arrays.arrays import in_memory
from nearfar.storage.readers.items import TEXT, Items, as_text, distinct, row_ids
from nearfar.storage.readers.locations import File
from nearfar.storage.readers.pairs.edges import LENGTHS, STRENGTHS, VALUES, Edges, table_edges
from nearfar.storage.readers.tables.cells import decoded
from nearfar.storage.readers.tables.features import LABELS_CHOSEN, described, labels_chosen
from nearfar.storage.readers.tables.table import Table
from nearfar.storage.reading import Reading

NETWORKS = (".gml", ".graphml")


def graph_items(edges: Edges, meaning: str) -> Items:
    """Undirected and without loops. Of several edges between two nodes, the shortest counts."""
    count = len(edges.ids)
    items = Items("graph", None, edges.ids, notes=edges.notes, warnings=edges.warnings)
    values = np.ones(edges.ends.shape[1]) if edges.values is None else edges.values
    named = repr(edges.value_name) if edges.value_name else "the values"
    # A 0 in a column of unknown meaning may be a time or a type, and so leaves its edge there.
    weighs = meaning == "strengths" or (meaning != "lengths" and edges.value_name.lower() in STRENGTHS)
    absent = (values == 0) & weighs
    if meaning == "auto":
        meaning = "lengths" if edges.value_name.lower() in LENGTHS else "hops"
        if meaning == "hops" and len(np.unique(values[~absent])) > 1:
            sentence = (
                f"Every edge counts as 1, and {named} went unused. Give --edges lengths if a larger value "
                "means farther, --edges strengths if it means nearer, or --edges hops."
            )
            items = items.warning(Note("edge-values-unused", sentence, name=edges.value_name))
    elif edges.values is None and meaning != "hops":
        raise BadInput(f"--edges {meaning} needs a value for each edge, and {edges.source} has none.")
    loops = edges.ends[0] == edges.ends[1]
    kept = ~loops & ~absent
    if meaning != "hops" and (wrong := kept & ~((values > 0) & np.isfinite(values))).any():
        at = int(wrong.argmax())
        has = "no value" if np.isnan(values[at]) else f"the value {values[at]:g}"
        raise BadInput(
            f"In {edges.source}, the edge between {edges.name(at)} has {has}, and {meaning} must be above 0."
        )
    lengths = np.ones_like(values[kept]) if meaning == "hops" else values[kept]
    if meaning == "strengths":
        lengths = 1 / lengths
    low, high = np.sort(edges.ends[:, kept].astype(np.int64), axis=0)
    order = np.argsort(lengths, kind="stable")
    once = order[np.unique((low * count + high)[order], return_index=True)[1]]
    half = sparse.csr_array((lengths[once], (low[once], high[once])), shape=(count, count))
    how = {
        "hops": "each of length 1",
        "lengths": f"as long as {named}",
        "strengths": f"as long as 1 over {named}",
    }
    left = {
        "edges-repeated": ("Repeated or reversed edges", len(low) - len(once)),
        "edges-loops": ("Loops", loops.sum()),
        "edges-zero": ("Edges of value 0", absent.sum()),
    }
    sentence = f"The graph has {count} nodes and {len(once)} undirected edges, {how[meaning]}."
    items = items.noting(
        Note("graph-read", sentence, edges=len(once), meaning=meaning, name=edges.value_name)
    )
    for code, (what, number) in left.items():
        if number:
            items = items.noting(Note(code, f"{what} were left out ({number}).", count=int(number)))
    return replace(items, rows=sparse.csr_array(half + half.T))


def array_edges(array: Any, source: str) -> Edges:
    """From an adjacency matrix, or from pairs of node numbers in the rows or in two rows."""
    shape = tuple(array.shape)
    if array.dtype.kind in "biuf" and len(shape) == 2:
        if shape[0] == shape[1]:
            return adjacency_edges(in_memory(array), row_ids(shape[0]), source)
        if not sparse.issparse(array) and (shape[1] in (2, 3) or shape[0] == 2):
            columns = list(in_memory(array).T if shape[1] <= 3 else in_memory(array))
            return table_edges(Table(source, [""] * len(columns), columns), None)
    raise BadInput(
        f"{source} must be a square adjacency matrix, or have two nodes in each row; its shape is {shape}."
    )


def adjacency_edges(matrix: Any, ids: np.ndarray, source: str) -> Edges:
    entries = sparse.csr_array(matrix, dtype=np.float64).tocoo()
    there = (entries.data != 0) & ~np.isnan(entries.data)
    mirrored = entries.tocsr()[entries.col, entries.row] == entries.data if entries.nnz else there
    there &= (entries.row < entries.col) | ((entries.row > entries.col) & ~mirrored)
    return Edges(source, ids, np.stack([entries.row[there], entries.col[there]]), entries.data[there])


def read_network(file: File) -> Any:
    """A NetworkX graph."""
    import networkx

    if file.suffix == ".graphml":
        return networkx.parse_graphml(file.read(), force_multigraph=True)
    # Published files often repeat an edge without declaring that they may.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", decoded(file.read(), file.name), count=1)
    return networkx.parse_gml(text, label=None)


def network_items(graph: Any, source: str, reading: Reading) -> Items:
    """The nodes' attributes are kept for colouring. Their `label`, if all differ, is their id."""
    reading.only(f"{source}, which is a graph", "label", "variable", "edges", inputs=("graph",))
    if not len(graph):
        raise BadInput(f"{source} has no nodes.")
    attributes = _attributes([data for _, data in graph.nodes(data=True)])
    ids = np.array([str(node) for node in graph], TEXT)
    for name in ("label", "name"):
        if name in attributes and all(names := attributes[name].tolist()) and len(set(names)) == len(names):
            ids = attributes.pop(name)
            break
    table = Table(source, ["node", *attributes], [distinct(ids), *attributes.values()])
    label = reading.label
    if not label and "value" in attributes and 1 < len(set(attributes["value"].tolist())) <= len(ids) / 2:
        label = "value"  # the class, in Newman's collection and those that follow it
    nodes = described(
        table, reading.model_copy(update={"label": label}), "", 0, list(range(len(table.names)))
    )
    notes = [note for note in nodes.notes if note.code == LABELS_CHOSEN]
    if label != reading.label:
        notes.append(labels_chosen("value"))
    items = graph_items(_network_edges(graph, nodes.ids, source, reading.variable), reading.edges)
    return replace(items, labels=nodes.labels, columns=nodes.columns).noting(*notes).warning(*nodes.warnings)


def _network_edges(graph: Any, ids: np.ndarray, source: str, wanted: str | None) -> Edges:
    place, found = {node: at for at, node in enumerate(graph)}, list(graph.edges(data=True))
    ends = np.array([(place[start], place[end]) for start, end, _ in found], int).reshape(-1, 2).T
    attributes = _attributes([data for *_, data in found])
    if wanted and wanted not in attributes:
        raise unknown("edge attribute", wanted, attributes)
    if not (name := wanted or next((name for name in VALUES if name in attributes), None)):
        return Edges(source, ids, ends)
    table = Table(f"the edges of {source}", [name], [attributes[name]])
    return Edges(source, ids, ends, table.checked(0, table.numbers(0)), name)


def _attributes(records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """As columns of text, without those that are nested, such as a node's drawing."""
    plain = (name for data in records for name, value in data.items() if np.isscalar(value))
    return {
        str(name): as_text(
            np.array([v if np.isscalar(v := data.get(name)) else None for data in records], object)
        )
        for name in dict.fromkeys(plain)
    }
