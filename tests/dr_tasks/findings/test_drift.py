import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.findings import drift
from nearfar.dr_tasks.spaces.space import Space

X, Y = (values[np.random.default_rng(0).permutation(1797)] for values in load_digits(return_X_y=True))
USUAL, FOURS = X[Y != 4], X[Y == 4]


def after(space, earlier, unseen=None):
    return drift.find_drift(space, np.arange(earlier), np.arange(earlier, space.items), Threads(1), unseen)


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(size=(70, 4)), lambda rng: rng.integers(0, 2, (70, 3))]
)
def test_without_a_change_p_is_uniform_even_where_distances_tie(draw):
    values = np.array([after(Space(draw(np.random.default_rng(seed)) * 1.0), 50).p for seed in range(40)])
    assert 0.35 < values.mean() < 0.65 and (values <= drift.ALARM).sum() <= 3


@pytest.mark.parametrize(
    "make",
    [Space, lambda x: Space(sparse.csr_array(x), "cosine"), lambda x: Space(cdist(x, x), "precomputed")],
)
def test_a_new_class_is_drift_and_its_items_are_novel(make):
    found = after(make(np.vstack([USUAL[:670], FOURS[:30]])), 500)
    assert found.drifted and found.novel[-30:].mean() > 0.8 and found.novel[:-30].mean() < 0.03
    assert found.beside.max() < 500


def test_more_of_the_same_is_not_and_neither_is_a_label_that_names_a_batch():
    for unseen in (None, np.arange(200) < 50):
        found = after(Space(USUAL[:700]), 500, unseen)
        assert not found.drifted and found.novel.mean() < 0.03


def test_a_few_far_items_are_drift_although_they_form_no_crowd():
    x = np.random.default_rng(0).normal(size=(303, 10))
    x[300:] *= 5
    found = after(Space(x), 300)
    assert found.drifted and found.novel.all()


def test_every_added_item_is_judged_although_the_test_takes_a_sample(monkeypatch):
    monkeypatch.setattr(drift, "POOL", 250)
    found = after(Space(np.vstack([USUAL[:600], FOURS])), 400)
    assert found.drifted and found.pool == (150, 100)
    assert found.novel[200:].mean() > 0.8 and found.novel[:200].mean() < 0.05
