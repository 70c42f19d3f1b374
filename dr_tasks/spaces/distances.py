"""Distances from a block of rows to a whole bank, which is read panel by panel."""

from typing import Any, Protocol

import numba
import numpy as np
from scipy import sparse

from nearfar.dr_tasks.executor import row_blocks
from nearfar.dr_tasks.numerics import integer_products

BINARY_METRICS = ("jaccard", "hamming")
METRICS = ("euclidean", "cosine", "correlation", "manhattan", *BINARY_METRICS)

PANEL_VALUES = 2**21
# Centred on 128, a dot product of 8-bit pixels over this many columns stays within 2**24, up to
# which float32 holds every integer.
EXACT_COLUMNS = 1024
# |a|² + |b|² - 2ab loses digits when it is this small a share of |a|² + |b|².
CANCELLATION = 1e-3
PARALLEL = 1e-30  # a smaller cosine distance is the rounding of a row's length


class Rows(Protocol):
    """An array, a CSR matrix or a stored bank. A slice or an index array gives those rows in memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, items: Any, /) -> Any: ...


def dense(rows: Any, dtype: Any = np.float64) -> np.ndarray:
    """Rows in memory as a C-ordered array, which may be the one given."""
    return np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=dtype)


def distances(rows: Any, bank: Rows, metric: str) -> np.ndarray:
    """float64, (rows, bank). Euclidean and Manhattan distances of 8-bit pixels have no rounding error
    but the root's. Cosine and correlation distances are 1 less the cosine or the correlation.

    Jaccard is the share of the columns where either is not 0 in which only one is; Hamming is the share
    of all columns in which the two differ.
    """
    items, width = bank.shape
    out = np.empty((rows.shape[0], items))
    if sparse.issparse(bank[:1]) and metric != "correlation":
        for panel in row_blocks(items, 4096):
            out[:, panel] = _sparse(sparse.csr_array(rows), sparse.csr_array(bank[panel]), metric)
        return out
    panels = row_blocks(items, min(max(PANEL_VALUES // width, 128), 2048))
    pixels = rows.dtype == bank.dtype == np.uint8
    if metric == "jaccard":
        a = dense(rows != 0, np.float32 if width <= 2**24 else np.float64)
        for panel in panels:
            b = dense(bank[panel] != 0, a.dtype)
            out[:, panel] = _jaccard(a @ b.T, a.sum(axis=1), b.sum(axis=1))
    elif metric in ("manhattan", "hamming"):
        kind = np.uint8 if pixels else np.float64
        a = dense(rows, kind)
        kernel: Any = _hamming if metric == "hamming" else _manhattan_pixels if pixels else _manhattan
        for panel in panels:
            kernel(a, dense(bank[panel], kind), out, panel.start)
    elif metric == "euclidean" and pixels and integer_products.FASTER_THAN_BLAS:
        a = dense(rows, np.uint8)
        for panel in row_blocks(items, 4 * panels[0].stop):
            integer_products.pixel_distances(a, dense(bank[panel], np.uint8), out, panel.start)
    elif metric == "euclidean" and pixels:
        a, a_norms = _centred_pixels(dense(rows, np.uint8))
        for panel in panels:
            b, b_norms = _centred_pixels(dense(bank[panel], np.uint8))
            _roots(_exact_dots(a, b), a_norms, b_norms, out, panel.start)
    else:
        # A value from the data as the origin removes a large offset and keeps integers whole.
        first = on_sphere(dense(bank[: min(items, 9)]), metric)
        origin = np.sort(first, axis=0)[len(first) // 2]
        a = on_sphere(dense(rows), metric) - origin
        a_norms = np.einsum("ij,ij->i", a, a)
        for panel in panels:
            b = on_sphere(dense(bank[panel]), metric) - origin
            b_norms = np.einsum("ij,ij->i", b, b)
            _repaired(a @ b.T, a, b, a_norms, b_norms, metric == "euclidean", out, panel.start)
    return out


def on_sphere(rows: np.ndarray, metric: str) -> np.ndarray:
    """Rows whose squared Euclidean distance is twice their cosine or correlation distance.
    Jaccard makes them 0 and 1, and other metrics leave them as they are."""
    if metric == "jaccard":
        return (rows != 0).astype(np.float64)
    if metric == "correlation":
        rows = rows - rows.mean(axis=1, keepdims=True)
    elif metric != "cosine":
        return rows
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def full_columns(rows: Any) -> np.ndarray:
    """The columns of a CSR matrix that are stored for at least half of its rows."""
    return np.flatnonzero(2 * np.bincount(rows.indices, minlength=rows.shape[1]) >= rows.shape[0])


def centre_full_columns(rows: Any, centre: np.ndarray) -> tuple[Any, np.ndarray]:
    """Sparse rows with the centre taken out of their full columns, and what is left of the centre.

    Only a full column can have an offset so large beside its spread that a product loses its digits.
    """
    taken, columns = np.zeros_like(centre), full_columns(rows)
    taken[columns] = centre[columns]
    return _less(rows, taken), centre - taken


def _less(rows: Any, point: np.ndarray) -> Any:
    if not point.any():
        return sparse.csr_array(rows)
    return sparse.csr_array(rows) - sparse.csr_array(point[None])[np.zeros(rows.shape[0], int)]


def _exact_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.shape[1] <= EXACT_COLUMNS:
        return a @ b.T
    dots = np.zeros((len(a), len(b)))
    for columns in row_blocks(a.shape[1], EXACT_COLUMNS):
        dots += a[:, columns] @ b[:, columns].T
    return dots


def _sparse(a: Any, b: Any, metric: str) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    if metric == "manhattan":
        from sklearn.metrics.pairwise import manhattan_distances

        return manhattan_distances(a, b)
    if metric == "hamming":
        return _sparse_hamming(a.indptr, a.indices, a.data, b.indptr, b.indices, b.data, a.shape[1])
    if metric == "jaccard":
        a, b = (a != 0).astype(np.float64), (b != 0).astype(np.float64)
        return _jaccard((a @ b.T).toarray(), a.sum(axis=1), b.sum(axis=1))
    if metric == "euclidean":
        # A value from the data as the origin of full columns removes a large offset.
        origin, columns = np.zeros(b.shape[1]), full_columns(b)
        first = dense(b[:9][:, columns])
        origin[columns] = np.sort(first, axis=0)[len(first) // 2]
        a, b = _less(a, origin), _less(b, origin)
    dots = (a @ b.T).toarray()
    a_norms, b_norms = a.multiply(a).sum(axis=1)[:, None], b.multiply(b).sum(axis=1)
    if metric == "euclidean":
        squared = a_norms + b_norms - 2 * dots
        return np.sqrt(_summed_again(squared, squared < CANCELLATION * (a_norms + b_norms), a, b))
    squared = 2 - 2 * (dots / np.sqrt(a_norms) / np.sqrt(b_norms))
    a.data /= np.repeat(np.sqrt(a_norms), np.diff(a.indptr))
    b.data /= np.repeat(np.sqrt(b_norms), np.diff(b.indptr))
    found = _summed_again(squared, squared < 2 * CANCELLATION, a, b) / 2
    return np.where(found > PARALLEL, found, 0)


def _summed_again(squared: np.ndarray, close: np.ndarray, a: Any, b: Any) -> np.ndarray:
    pairs = np.argwhere(close)
    for block in row_blocks(len(pairs), 2**14):
        i, j = pairs[block].T
        squared[i, j] = (a[i] - b[j]).power(2).sum(axis=1)
    return squared


def _jaccard(shared: np.ndarray, a_counts: np.ndarray, b_counts: np.ndarray) -> np.ndarray:
    """Two rows of zeros are equal."""
    either = np.add.outer(a_counts, b_counts, dtype=np.float64) - shared
    return (either - shared) / np.maximum(either, 1)


@numba.njit(nogil=True, cache=True)
def _hamming(a: np.ndarray, b: np.ndarray, out: np.ndarray, at: int) -> None:
    for tile in range(0, len(b), 16):
        for i in range(len(a)):
            for j in range(tile, min(tile + 16, len(b))):
                total = np.uint32(0)
                for c in range(a.shape[1]):
                    total = np.uint32(total + np.uint8(a[i, c] != b[j, c]))
                out[i, at + j] = total / a.shape[1]


@numba.njit(nogil=True, cache=True)
def _sparse_hamming(
    a_starts: Any, a_columns: Any, a_values: Any, b_starts: Any, b_columns: Any, b_values: Any, width: int
) -> np.ndarray:
    """From the row's count against a row of zeros, corrected at each stored value of the other."""
    out, row = np.empty((len(a_starts) - 1, len(b_starts) - 1)), np.zeros(width)
    for i in range(len(out)):
        filled = 0
        for at in range(a_starts[i], a_starts[i + 1]):
            row[a_columns[at]] = a_values[at]
            filled += a_values[at] != 0
        for j in range(out.shape[1]):
            total = filled
            for at in range(b_starts[j], b_starts[j + 1]):
                own = row[b_columns[at]]
                total += int(own != b_values[at]) - int(own != 0)
            out[i, j] = total / width
        for at in range(a_starts[i], a_starts[i + 1]):
            row[a_columns[at]] = 0
    return out


@numba.njit(nogil=True, cache=True)
def _centred_pixels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred, norms = np.empty(pixels.shape, np.float32), np.empty(len(pixels))
    for i in range(len(pixels)):
        total = np.int64(0)
        for c in range(pixels.shape[1]):
            value = np.int32(pixels[i, c]) - np.int32(128)
            centred[i, c] = value
            total += np.int32(value * value)
        norms[i] = total
    return centred, norms


@numba.njit(nogil=True, cache=True)
def _roots(dots: np.ndarray, a_norms: np.ndarray, b_norms: np.ndarray, out: np.ndarray, at: int) -> None:
    for i in range(len(a_norms)):
        row, dot, norm = out[i, at : at + len(b_norms)], dots[i], a_norms[i]
        for j in range(len(b_norms)):
            row[j] = np.sqrt(norm + b_norms[j] - 2.0 * dot[j])


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _repaired(
    dots: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    a_norms: np.ndarray,
    b_norms: np.ndarray,
    root: bool,
    out: np.ndarray,
    at: int,
) -> None:
    """Close pairs are summed again directly, so duplicates are at exactly 0."""
    for i in range(len(a)):
        row = out[i, at : at + len(b)]
        for j in range(len(b)):
            norms = a_norms[i] + b_norms[j]
            squared = norms - 2 * dots[i, j]
            if squared < CANCELLATION * norms:
                squared = 0.0
                for c in range(a.shape[1]):
                    squared += (a[i, c] - b[j, c]) ** 2
            row[j] = squared
        for j in range(len(b)):
            row[j] = np.sqrt(row[j]) if root else row[j] / 2


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _manhattan(a: np.ndarray, b: np.ndarray, out: np.ndarray, at: int) -> None:
    for tile in range(0, len(b), 16):
        for i in range(len(a)):
            for j in range(tile, min(tile + 16, len(b))):
                total = 0.0
                for c in range(a.shape[1]):
                    total += abs(a[i, c] - b[j, c])
                out[i, at + j] = total


@numba.njit(nogil=True, cache=True)
def _manhattan_pixels(a: np.ndarray, b: np.ndarray, out: np.ndarray, at: int) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            total = np.uint32(0)
            for c in range(a.shape[1]):
                total = np.uint32(total + np.uint8(max(a[i, c], b[j, c]) - min(a[i, c], b[j, c])))
            out[i, at + j] = total
