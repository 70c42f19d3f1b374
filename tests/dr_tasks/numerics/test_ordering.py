"""The packed keys' order against NumPy's stable sort."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearfar.dr_tasks.numerics.ordering import _radix_sort, index_bits, nearest, pack, sort_keys

SHAPES = {
    "spread": lambda rng, count: rng.integers(0, 2**20, count) / 7,
    "lattice": lambda rng, count: np.hypot(*rng.integers(0, 4, (2, count))),
    "descending": lambda rng, count: np.arange(count, 0.0, -1),
    "zeros": lambda rng, count: np.zeros(count),
    "crowded, with an outlier": lambda rng, count: (
        np.r_[1e9, 2**30 + rng.integers(0, 999, count - 1)] / 2**30
    ),
}
ROWS = st.tuples(st.sampled_from(sorted(SHAPES)), st.integers(2, 5000), st.integers(0, 99))


def drawn(shape, count, seed):
    """Distances, one's own place among them, and their order with that place first."""
    values, own = SHAPES[shape](np.random.default_rng(seed), count), seed % count
    return values, own, np.argsort(np.where(np.arange(count) == own, -1, values), kind="stable")


@given(ROWS)
def test_either_sort_orders_by_distance_and_then_by_index(row):
    values, own, order = drawn(*row)
    bits, keys = index_bits(len(values)), np.empty(len(values), np.uint64)
    pack(values, own, bits, keys)
    finished = _radix_sort(by_radix := keys[None].copy(), bits)
    sort_keys(keys, bits)
    np.testing.assert_array_equal(keys % 2**bits, order)
    np.testing.assert_array_equal(by_radix[0] if finished else np.sort(by_radix[0]), keys)
    assert finished or row[0].startswith("crowded")


@given(ROWS, st.integers(1, 200))
def test_the_nearest_are_the_first_of_that_order(row, k):
    values, own, order = drawn(*row)
    k = min(k, len(values) - 1)
    np.testing.assert_array_equal(nearest(values[None], k, np.array([own]))[0][0], order[1 : k + 1])
