"""The maps are made by hand, so that what they tear or mix is known."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import kneighbors_graph

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.findings import borders, gaps, groups
from nearfar.dr_tasks.spaces.space import Space


def borders_of(space, points):
    return borders.find_borders(space, [points], Threads(1))[0]


def torn(points):
    """The four quadrants, pulled apart."""
    points = (points - np.median(points, axis=0)) / points.std(axis=0)
    return points + np.sign(points)


def blobs(items=600):
    rng, classes = np.random.default_rng(0), np.arange(items) % 4
    x = rng.normal(size=(items, 12)) + 5 * np.eye(12)[classes]
    return x, classes, rng.normal(size=(items, 2)) + 12 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[classes]


@pytest.mark.parametrize("dims", [2, 5, 80])
def test_gaps_torn_into_a_gaussian_are_false(dims):
    x = np.random.default_rng(dims).normal(size=(600, dims))
    found = borders_of(Space(x), torn(x[:, :2]))
    assert (found["region"].tolist(), len(found["real"]), found["real"].any()) == ([0] * 4, 6, False)
    assert not len(found["overlaps"])


def test_pieces_of_a_swiss_roll_are_joined_along_the_sheet_although_the_line_between_them_is_empty():
    x, turn = make_swiss_roll(1000, random_state=0)
    piece = np.searchsorted(np.quantile(turn, [0.25, 0.5, 0.75]), turn)
    found = borders_of(Space(x), np.column_stack([8 * turn + 30 * piece, x[:, 1]]))
    assert len(found["region"]) >= 4 and not found["real"].any()


@pytest.mark.parametrize("matrix", [False, True])
def test_gaps_between_planted_groups_are_real(matrix):
    x, classes, points = blobs()
    found = borders_of(Space(cdist(x, x), "precomputed") if matrix else Space(x), points)
    assert len({*zip(found["group"], classes, strict=True)}) == len(set(found["region"])) == 4
    assert found["real"].all() and found["z"].min() > 4
    np.testing.assert_array_equal(found["group"][found["ends"]], found["pairs"])


def test_gaps_are_found_in_a_large_given_graph(monkeypatch):
    monkeypatch.setattr("nearfar.dr_tasks.spaces.given_graph.ALL_METHODS_UP_TO", 100)
    monkeypatch.setattr(borders, "SAMPLE", 400)
    x, _, points = blobs()
    graph = sparse.csr_array(kneighbors_graph(x, 15, mode="distance"))
    assert borders_of(Space(graph, "neighbours", unreachable=1000.0), points)["real"].all()


def test_groups_that_are_drawn_on_each_other_are_reported_even_from_a_sample(monkeypatch):
    monkeypatch.setattr(borders, "SAMPLE", 500)
    x, classes, points = blobs(1200)
    points[classes == 3] -= 12
    found = borders_of(Space(x), points)
    assert sorted(classes[found["overlaps"]].ravel()) == [0, 3]
    np.testing.assert_allclose(found["overlap_sizes"], 300, rtol=0.2)
    assert len({*zip(found["group"], classes % 3, strict=True)}) == 3
    np.testing.assert_array_equal(found["group"][found["ends"]], found["pairs"])


def test_one_cloud_is_one_group_unless_it_is_drawn_as_specks():
    rng = np.random.default_rng(0)
    for cloud in (rng.normal(size=(1500, 2)), rng.uniform(size=(1500, 2)), rng.normal(size=(900, 3))):
        assert groups.visible_groups(cloud).max() == 0
    spots = np.repeat(np.argwhere(np.ones((10, 10))), 6, axis=0)
    assert groups.visible_groups(spots + rng.normal(0, 0.03, spots.shape)).max() == 99


@pytest.mark.parametrize("x", [np.ones((50, 2)), np.eye(4), np.eye(3)[np.arange(90) % 3]])
@pytest.mark.parametrize("dims", [1, 2])
def test_degenerate_data_has_as_many_groups_as_it_has_heaps(x, dims):
    found = borders_of(Space(x), x @ np.arange(x.shape[1] * dims).reshape(-1, dims))
    assert len(set(found["region"])) == (3 if len(x) == 90 else 1)
    assert np.isfinite(found["z"]).all()


def test_places_on_the_line_from_distances_are_those_from_coordinates():
    a, b = np.random.default_rng(0).normal(size=(2, 9, 5))
    centres = (a.sum(axis=0) - a) / 8
    lines = b.mean(axis=0) - centres
    found = gaps._along(*(cdist(*pair, "sqeuclidean") for pair in ((a, a), (a, b), (b, b))))
    np.testing.assert_allclose(found, ((a - centres) * lines).sum(axis=1) / (lines**2).sum(axis=1))
