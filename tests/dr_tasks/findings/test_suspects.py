import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.neighbors import kneighbors_graph

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.findings import copies, labels, strangeness, suspects
from nearfar.dr_tasks.findings.axes import Axes
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.spaces.space import Space

X, Y = (values[:700] for values in load_digits(return_X_y=True))


def found_in(space, codes=None, picture=None, executor=None):
    graph = exact_graph(space, min(15, space.items - 1), Threads(1))
    codes = np.full(space.items, -1) if codes is None else codes
    return suspects.find_suspects(space, graph, codes, picture, executor or Threads(1))


def planted():
    """Every 30th label is wrong, items 700 to 702 are noisy copies of items 0, 0 and 1, and 703 is noise."""
    rng = np.random.default_rng(0)
    x = np.vstack([X, X[[0, 0, 1]] + rng.normal(0, 0.2, (3, 64)), rng.uniform(0, 16, (1, 64))])
    true, wrong = np.r_[Y, 0, 0, 1, 5], np.arange(704) % 30 == 7
    return x, true, np.where(wrong, (true + rng.integers(1, 10, 704)) % 10, true), wrong


SPACES = {
    "dense": Space,
    "sparse cosine": lambda x: Space(sparse.csr_array(x), "cosine"),
    "manhattan": lambda x: Space(x, "manhattan"),
    "matrix": lambda x: Space(cdist(x, x), "precomputed"),
    "tiny units": lambda x: Space(x * 1e-100),
}


@pytest.mark.parametrize("kind", SPACES)
def test_what_was_planted_is_found_in_any_kind_of_space(kind):
    x, true, given, wrong = planted()
    found = found_in(SPACES[kind](x), given)
    assert average_precision_score(wrong, found.label_doubt) > 0.9
    assert (found.rival[wrong] == true[wrong]).mean() > 0.9
    assert found.label_doubt.min() >= 0 and found.label_doubt.max() <= 1
    assert {at: first for at, first in enumerate(found.copy_of) if first >= 0} == {700: 0, 701: 0, 702: 1}
    assert found.strangeness.argmax() == 703 and found.strangeness[703] > found.strange_from
    assert np.median(found.strangeness) == pytest.approx(1)


def test_in_blocks_and_from_a_training_sample_the_findings_hold_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(suspects, "ONE_TASK_ITEMS", 0)
    monkeypatch.setattr(labels, "TRAINING_ITEMS", 400)
    monkeypatch.setattr("nearfar.dr_tasks.findings.sample.BLOCK_ITEMS", 100)
    x, _, given, wrong = planted()
    one, two = (found_in(Space(x), given, executor=Threads(cores)) for cores in (1, 2))
    assert average_precision_score(wrong, one.label_doubt) > 0.85
    assert one.copy_of[700:].tolist() == [0, 0, 1, -1]
    np.testing.assert_array_equal(one.label_doubt, two.label_doubt)


def test_labels_that_have_nothing_to_do_with_the_data_are_not_doubted():
    assert (
        found_in(Space(X), np.random.default_rng(0).integers(0, 4, 700)).label_doubt.max() < labels.DOUBTFUL
    )


def test_only_classes_of_some_size_are_judged():
    names, codes = np.array(["", "a", "b", "c"], object), np.repeat([0, 1, 2, 3], [9, 5, 4, 6])
    judged, places = labels.judged_classes(names, codes)
    assert judged.tolist() == ["a", "c"]
    assert places.tolist() == [-1] * 9 + [0] * 5 + [-1] * 4 + [1] * 6
    assert (labels.judged_classes(names, codes[:18])[1] == -1).all()


def test_the_likelihoods_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(40, 3)), rng.normal(size=(40, 3)), rng.integers(0, 3, 40)
    weights = np.r_[0.1, 1, 0.5, rng.normal(size=12)]
    expected = approx_fprime(weights, lambda at: labels._loss(at, *arguments)[0], 1e-7)
    np.testing.assert_allclose(labels._loss(weights, *arguments)[1], expected, atol=1e-5)


def test_the_axes_from_distances_are_those_of_pca():
    landmarks, others = X[:200], X[200:]
    along, off = Axes.fit(cdist(landmarks, landmarks), np.ones(200, bool)).locate(cdist(others, landmarks))
    pca = PCA(32, svd_solver="full").fit(landmarks)
    np.testing.assert_allclose(np.abs(along[:, ::-1]), np.abs(pca.transform(others)), atol=1e-6)
    residuals = others - pca.inverse_transform(pca.transform(others))
    np.testing.assert_allclose(off, np.linalg.norm(residuals, axis=1), atol=1e-6)


def test_chance_neighbours_in_few_dimensions_are_no_copies():
    assert (found_in(Space(make_swiss_roll(1500, random_state=0)[0])).copy_of >= 0).sum() <= 1


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_set_larger_than_the_graph_is_wide_names_every_member(noise):
    x = np.vstack([X, X[5] + np.random.default_rng(0).normal(0, noise, (40, 64))])
    assert copies.members(found_in(Space(x)).copy_of).tolist() == [5, *range(700, 740)]


@pytest.mark.parametrize(("shape", "stated"), [((24, 30, 3), True), ((24, 24, 1), False)])
def test_a_blurred_picture_is_a_copy(shape, stated):
    rng = np.random.default_rng(0)
    pictures = ndimage.gaussian_filter(rng.normal(size=(200, *shape)), (0, 1.5, 1.5, 3))
    rows = np.vstack([pictures, ndimage.gaussian_filter(pictures[:3], (0, 1, 1, 0))]).reshape(203, -1)
    copy_of = found_in(Space(rows), picture=shape if stated else None).copy_of
    assert copy_of.tolist() == [-1] * 200 + [0, 1, 2]


def test_a_set_spans_values_only_if_two_members_have_different_ones():
    copy_of = np.array([-1, 0, -1, 2, -1, -1, 5])
    members = copies.members(copy_of)
    assert copies.spanning(copy_of, members, np.array(["a", "b", "a", "a", "", "c"])).tolist() == [0, 1]


@pytest.mark.parametrize(
    "x", [np.ones((30, 3)), np.eye(4), np.arange(5.0)[:, None], np.eye(3)[np.arange(60) % 3]]
)
def test_degenerate_data_gives_finite_findings(x):
    found = found_in(Space(x), np.arange(len(x)) % 2)
    assert np.isfinite(found.strangeness).all() and np.isfinite(found.label_doubt).all()


def test_a_graphs_nodes_are_judged_by_their_paths():
    blocks = np.arange(700) // 350
    links = np.triu(
        np.random.default_rng(0).random((700, 700)) < np.where(blocks[:, None] == blocks, 0.04, 0.001), 1
    )
    given = np.where(np.arange(700) % 100 == 3, 1 - blocks, blocks)
    found = found_in(Space(sparse.csr_array((links | links.T).astype(float)), "path"), given)
    assert np.flatnonzero(found.label_doubt > labels.DOUBTFUL).tolist() == list(range(3, 700, 100))
    assert (found.copy_of < 0).all()


def test_a_large_given_graph_is_judged_mostly_by_its_neighbours(monkeypatch):
    monkeypatch.setattr("nearfar.dr_tasks.spaces.given_graph.ALL_METHODS_UP_TO", 100)
    x, _, given, wrong = planted()
    space = Space(
        sparse.csr_array(kneighbors_graph(x, 15, mode="distance")), "neighbours", unreachable=1000.0
    )
    found = suspects.find_suspects(space, exact_graph(Space(x), 15, Threads(1)), given, None, Threads(1))
    assert average_precision_score(wrong, found.label_doubt) > 0.85
    assert found.copy_of[700:].tolist() == [0, 0, 1, -1]


def test_new_items_are_strange_only_if_they_are_of_another_kind():
    x = np.random.default_rng(0).permutation(X)
    space, rows = Space(x[:500]), np.vstack([x[500:], x[:20, ::-1] ** 2 / 16 + 3])
    values, limit = strangeness.strangeness_of_new(
        space, exact_graph(space, 15, Threads(1)), rows, Threads(1)
    )
    assert np.median(values[:200]) == pytest.approx(1, abs=0.1)
    assert (values[:200] > limit).mean() < 0.05 and (values[200:] > limit).mean() > 0.9
