import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nearfar.dr_tasks.quality.contest import holm, nemenyi, places, tied_ranks


@given(st.integers(0, 10**6), st.integers(2, 12), st.booleans())
def test_two_methods_are_tied_exactly_when_scipys_t_test_keeps_its_null(seed, count, paired):
    random = np.random.default_rng(seed)
    shared = random.normal(size=count)
    a, b = shared + random.normal(1, 0.5, count), shared + random.normal(0, 1, count)
    p = (stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)).pvalue
    assert (tied_ranks([a, b], paired) == [1, 1]) == (p > 0.05)


def test_a_certain_value_is_tested_against_the_others_spread():
    seeds = np.array([0.50, 0.52, 0.54])
    for value in (0.48, 0.46):
        tied = stats.ttest_1samp(seeds, value).pvalue > 0.05
        assert tied_ranks([seeds, np.array([value])], False) == [1, 1 if tied else 2]


def test_certain_values_tie_only_when_they_read_the_same():
    assert tied_ranks([np.array([v]) for v in (0.3, 0.5, 0.5001, 0.49)], False) == [4, 1, 1, 3]


def test_equal_methods_are_parted_in_at_most_one_study_of_twenty():
    studies = np.random.default_rng(0).normal(size=(600, 6, 5))
    assert np.mean([set(tied_ranks(list(one), False)) != {1} for one in studies]) <= 0.05


def test_holms_steps_end_at_the_first_that_fails():
    assert holm(np.array([0.04, 0.012, 0.03, 0.016])).tolist() == [False, True, False, True]


def test_places_are_ranks_with_ties_averaged():
    merits = np.array([0.2, 0.9, 0.2, 0.5])
    np.testing.assert_array_equal(places(merits), stats.rankdata(-merits))


def test_the_critical_difference_is_that_of_demsars_example():
    ranks, critical = nemenyi(np.array([3.143, 2.0, 2.893, 1.964]), 14)
    assert (ranks, critical) == ([1, 1, 1, 1], pytest.approx(1.25, abs=0.005))
    assert nemenyi(np.array([3.0, 1.0, 2.0]), 30)[0] == [3, 1, 2]
