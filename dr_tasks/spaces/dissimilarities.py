"""Spaces without coordinates, from matrices as people keep them and from graphs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.spaces.checks import LARGEST, SMALLEST, Names, check_count, first_fault
from nearfar.dr_tasks.spaces.distances import dense
from nearfar.dr_tasks.spaces.given_graph import graph_distances
from nearfar.dr_tasks.spaces.space import Space
from nearfar.errors import BadInput
from nearfar.notes import Note

# Completing a matrix takes time in the cube of its side.
MOST_INCOMPLETE_ITEMS = 5000


def similarity_ceiling(similarities: np.ndarray) -> float:
    """The similarity of an item to itself: 1 on a scale that ends there, otherwise the largest."""
    return float(np.max(similarities, where=np.isfinite(similarities), initial=1.0))


def matrix_space(matrix: Any, names: Names, ceiling: float | None = None) -> tuple[Space, list[str]]:
    """NaN is unknown. With a ceiling, the matrix holds similarities s, which become ceiling - s."""
    found = _square(matrix, "A dissimilarity matrix")
    check_count(len(found))
    _blank_unused_triangle(found)
    if ceiling is not None:
        found = ceiling - found
        np.fill_diagonal(found, 0)
    warnings = _clear_diagonal(found)
    check_dissimilarities(found, names)
    found, difference = _symmetric(found)
    if difference > 1e-6 * np.nanmax(found):
        text = (
            f"The matrix is not symmetric (its halves differ by up to {difference:g}), so they were averaged."
        )
        warnings.append(Note("asymmetric-matrix", text, difference=difference))
    if np.nanmax(found) < SMALLEST:
        raise BadInput("All dissimilarities are 0 or missing, so there is nothing to map.")
    unknown = np.isnan(found)
    if not unknown.any():
        return Space(found, "precomputed"), warnings
    missing, pairs = int(unknown.sum()) // 2, len(found) * (len(found) - 1) // 2
    text = (
        f"{missing} of {pairs} dissimilarities are missing. Methods "
        "that take weights ignore them; the others, and the scores, use shortest paths through known ones."
    )
    warnings.append(Note("missing-dissimilarities", text, missing=missing, pairs=pairs))
    return Space(_completed(found, unknown, names), "precomputed", (~unknown).astype(np.float64)), warnings


def check_dissimilarities(matrix: np.ndarray, names: Names) -> None:
    """Rounding errors below 0, as 1 - cosine leaves them, are set to 0 in place."""
    message = "The dissimilarity {value} in {item}, {feature}, is too large to square."
    fault = first_fault(matrix, np.abs(matrix) > LARGEST, message, 0)
    message = "The dissimilarity {value} in {item}, {feature}, is negative. Are these similarities?"
    rounding = 1e-6 * np.max(matrix, where=np.isfinite(matrix), initial=0)
    if fault := fault or first_fault(matrix, matrix < -rounding, message, 0):
        raise fault.error(names)
    np.maximum(matrix, 0, out=matrix)


def pair_weights(weights: Any, space: Space, names: Names) -> np.ndarray:
    """The user's weights, symmetric, and 0 for the pairs that the space does not know."""
    found = _square(weights, "The matrix of weights")
    if len(found) != space.items:
        raise BadInput(f"There are weights for {len(found)} items, but {space.items} items.")
    _blank_unused_triangle(found)
    message = "The weight {value} in {item}, {feature}, is not a finite number of at least 0."
    if fault := first_fault(found, (found < 0) | np.isinf(found), message, 0):
        raise fault.error(Names(names.ids, names.ids))
    found = np.nan_to_num(_symmetric(found)[0])
    np.fill_diagonal(found, 0)
    if space.weights is not None:
        found *= space.weights[:]
    if (alone := ~found.any(axis=1)).any():
        raise BadInput(f"All weights of {names.item(int(alone.argmax()))} are 0, so it has no place.")
    return found


def graph_space(lengths: Any) -> tuple[Space, list[str]]:
    """From a symmetric sparse matrix of positive edge lengths."""
    from scipy.sparse.csgraph import connected_components

    check_count(lengths.shape[0])
    if not lengths.nnz:
        raise BadInput("The graph has no edges, so there is nothing to map.")
    count, piece = connected_components(lengths, directed=False)
    if count == 1:
        return Space(lengths, "path"), []
    unreachable = _diameter(lengths, piece) + float(np.median(lengths.data))
    warning = (
        f"The graph is in {count} pieces, the largest with {np.bincount(piece).max()} of {len(piece)} nodes. "
        f"Nodes that no path joins get the distance {unreachable:g}: the longest shortest path plus one edge."
    )
    return Space(lengths, "path", unreachable=unreachable), [
        Note("graph-in-pieces", warning, pieces=int(count))
    ]


def neighbour_space(matrix: Any, names: Names) -> tuple[Space, list[str], Note]:
    """From a sparse matrix whose row i holds the distances to i's neighbours. Gives the warnings, and a
    note on which scores the graph itself decides."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    if not sparse.issparse(matrix) or matrix.shape[0] != matrix.shape[1]:
        raise BadInput("A neighbour graph is a square sparse matrix of distances.")
    check_count(matrix.shape[0])
    graph = _listed_neighbours(matrix, names, own=np.arange(matrix.shape[0]))
    if not graph.nnz or graph.data.max() < SMALLEST:
        raise BadInput("The neighbour graph has no distance above 0, so there is nothing to map.")
    count, piece = connected_components(graph, directed=False)
    # No path is longer than two to one item of its piece.
    radius = dijkstra(
        graph, directed=False, indices=np.unique(piece, return_index=True)[1], min_only=True
    ).max()
    space = Space(graph, "neighbours", unreachable=2 * float(radius) + 2 * float(graph.data.max()))
    k, warnings = int(np.diff(graph.indptr).min()), list[str]()
    text = (
        f"The neighbour graph is taken as given; every item lists at least {k} neighbours. Up to K = {k}, "
        "the curves, continuity and the label accuracy in the data are those of the original data. Farther "
        "items are ranked by shortest paths, for the other scores and for methods that ask for more."
    )
    if count > 1:
        warning = (
            f"The neighbour graph is in {count} pieces, the largest with {np.bincount(piece).max()} of "
            f"{len(piece)} items. The distances between pieces are unknown, so their layout means nothing."
        )
        warnings.append(Note("graph-in-pieces", warning, pieces=int(count)))
    return space, warnings, Note("given-graph", text, k=k)


def _listed_neighbours(matrix: Any, names: Names, own: np.ndarray | None = None) -> Any:
    """As checked float64 CSR rows, without row i's entry in column `own[i]`. A stored 0 is a duplicate."""
    graph = sparse.csr_array(matrix).astype(np.float64)
    rows = np.repeat(np.arange(graph.shape[0], dtype=np.int32), np.diff(graph.indptr))
    rounding = 1e-6 * np.max(graph.data, where=np.isfinite(graph.data), initial=0)
    if (bad := ~((graph.data >= -rounding) & (graph.data <= LARGEST))).any():
        at = int(bad.argmax())
        raise BadInput(
            f"The neighbour graph has {graph.data[at]:g} in {names.item(int(rows[at]))}, "
            f"{names.feature(int(graph.indices[at]))}. A distance is a finite number of at least 0."
        )
    kept = np.ones(graph.nnz, bool) if own is None else graph.indices != own[rows]
    starts = np.r_[0, np.cumsum(np.bincount(rows[kept], minlength=graph.shape[0]))]
    kind = np.int32 if graph.nnz < 2**31 else np.int64  # SciPy's searches take no other
    parts = np.maximum(graph.data[kept], 0), graph.indices[kept].astype(kind), starts.astype(kind)
    return sparse.csr_array(parts, graph.shape)


@dataclass(frozen=True)
class NewNeighbours:
    """New items for a given graph, as rows of distances to its items.

    Unlisted items are as far as their shortest paths. In a graph that is too large for those, whose methods
    look only at neighbours, they are out of reach.
    """

    listed: Any
    space: Space
    dtype = np.dtype(np.float64)

    @classmethod
    def of(cls, matrix: Any, space: Space, names: Names) -> "NewNeighbours":
        listed = _listed_neighbours(matrix, names)
        if (alone := np.diff(listed.indptr) == 0).any():
            raise BadInput(f"The new {names.item(int(alone.argmax()))} lists none of the map's items.")
        return cls(listed, space)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.listed.shape

    def __getitem__(self, items: Any) -> np.ndarray:
        listed, size = self.listed[items], self.space.items
        unreachable = max(self.space.unreachable, 2 * float(self.listed.data.max()))
        if self.space.graph_only:
            found, entries = np.full(listed.shape, unreachable), listed.tocoo()
            found[entries.coords] = entries.data
            return found
        graph, found = self.space.rows[:], np.empty(listed.shape)
        for row in range(len(found)):
            joined = sparse.vstack([graph, listed[[row]]], format="csr")
            joined.resize(size + 1, size + 1)
            found[row] = graph_distances(joined, np.array([size]), unreachable)[0, :size]
        return found


def _diameter(lengths: Any, piece: np.ndarray) -> float:
    """Two nodes within r of their piece's hub are within 2r of each other, so few need a search."""
    from scipy.sparse.csgraph import dijkstra

    by_degree = np.argsort(-np.diff(lengths.indptr), kind="stable")
    hubs = by_degree[np.unique(piece[by_degree], return_index=True)[1]]
    radius = dijkstra(lengths, indices=hubs, min_only=True)
    order, longest = np.argsort(-radius), 0.0
    for block in row_blocks(len(order), min(64, 2**23 // len(order))):
        if 2 * radius[order[block.start]] <= longest:
            break
        paths = dijkstra(lengths, indices=order[block])
        longest = max(longest, float(paths[np.isfinite(paths)].max()))
    return longest


def _square(matrix: Any, what: str) -> np.ndarray:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise BadInput(f"{what} must be square, and this is {' x '.join(map(str, matrix.shape))}.")
    return dense(matrix).copy()


def _blank_unused_triangle(matrix: np.ndarray) -> None:
    """A half that holds only zeros, where the other does not, was never filled in."""
    filled = np.nan_to_num(matrix) != 0
    above = np.triu(np.ones(matrix.shape, bool), 1)
    if filled[above].any() != filled[above.T].any():
        matrix[above.T if filled[above].any() else above] = np.nan


def _clear_diagonal(matrix: np.ndarray) -> list[str]:
    diagonal = np.nan_to_num(matrix.diagonal(), posinf=0)
    np.fill_diagonal(matrix, 0)
    largest = np.max(matrix, where=np.isfinite(matrix), initial=0)
    if diagonal.min() >= largest > 0:
        raise BadInput(
            "The matrix is largest on its diagonal, so it holds similarities, not dissimilarities. "
            "Use --input similarity, or subtract it from its maximum."
        )
    if (held := float(np.abs(diagonal).max())) > 1e-6 * largest:
        return [
            Note(
                "diagonal-cleared",
                f"The diagonal held values up to {held:g}, and was set to 0.",
                largest=held,
            )
        ]
    return []


def _symmetric(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of the halves, or the one that is known; and their largest difference."""
    low, high = np.fmin(matrix, matrix.T), np.fmax(matrix, matrix.T)
    high -= low
    difference = float(np.max(high, where=~np.isnan(high), initial=0))
    high /= 2
    low += high
    return low, difference


def _completed(matrix: np.ndarray, unknown: np.ndarray, names: Names) -> np.ndarray:
    from scipy.sparse.csgraph import shortest_path

    if len(matrix) > MOST_INCOMPLETE_ITEMS:
        raise BadInput(
            f"A matrix with missing entries may have {MOST_INCOMPLETE_ITEMS} items, and this has "
            f"{len(matrix)}. Give the known pairs as a sparse matrix or a list, with --input neighbours."
        )
    # Built from coordinates, so that a known dissimilarity of 0 is an edge.
    edges = sparse.csr_matrix((matrix[~unknown], np.nonzero(~unknown)), shape=matrix.shape)
    paths = shortest_path(edges, directed=False)
    if np.isinf(paths[0]).any():
        other = names.item(int(np.isinf(paths[0]).argmax()))
        raise BadInput(f"No chain of known dissimilarities joins {names.item(0)} to {other}.")
    return np.where(unknown, np.minimum(paths, paths.T), matrix)
