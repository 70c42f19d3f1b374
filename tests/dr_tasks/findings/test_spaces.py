from statistics import mode

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.findings.spaces import View, compare_spaces
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.spaces.space import Space

X, Y = (values[:400] for values in load_digits(return_X_y=True))


def view(x, kept):
    return View(exact_graph(Space(x[kept]), 15, Threads(1)), kept)


def test_agreement_and_paired_intervals_are_the_textbooks():
    rng, items = np.random.default_rng(0), np.arange(400)
    spaces = [X + rng.normal(0, noise, X.shape) for noise in (6, 0.1)]
    found = compare_spaces([view(x, items) for x in spaces], Y, Threads(1))
    lists = [NearestNeighbors(n_neighbors=10).fit(x).kneighbors()[1] for x in spaces]
    common = np.mean([len({*a} & {*b}) for a, b in zip(*lists, strict=True)]) / 10
    np.testing.assert_allclose(found.agreement, [[1, common], [common, 1]])
    right = [[float(mode(Y[own[at]]) == Y[at]) for at in items] for own in lists]  # ties to the first
    assert found.accuracy == pytest.approx(np.mean(right, axis=1))
    assert found.behind[0] == pytest.approx(tuple(stats.ttest_rel(right[1], right[0]).confidence_interval()))
    assert found.behind[1] == (0, 0)


def test_spaces_that_dropped_items_are_compared_on_those_that_all_kept():
    found = compare_spaces([view(X, np.arange(400)), view(X, np.arange(4, 400))], None, Threads(1))
    assert (found.items, found.accuracy) == (396, None) and found.agreement[0, 1] > 0.97
