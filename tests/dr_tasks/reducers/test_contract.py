"""What every registered method owes its user, over the kinds of numbers that break other tools."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, place_items, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.dr_tasks.spaces.space import Space

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
every_method = pytest.mark.parametrize("method", BUILT_IN)

ITEMS = 120


def sheet(items=ITEMS, seed=0):
    """A gently bent sheet in six dimensions."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, items))
    return np.column_stack([3 * u, 2 * v, u * u / 2, u * v / 2, *0.02 * rng.normal(size=(2, items))])


def area(x, y):
    return nearfar.assess(x, y).scores["rnx_auc"]


@cache
def plain_map(method):
    return nearfar.embed(sheet(), method)


@every_method
def test_it_beats_chance_and_the_same_seed_gives_the_same_map(method):
    assert area(sheet(), plain_map(method)) > (-0.05 if method == "random" else 0.3)
    np.testing.assert_array_equal(nearfar.embed(sheet(), method), plain_map(method))


@every_method
@pytest.mark.parametrize("change", [lambda x: x + 1e6, lambda x: x * 1e-12, lambda x: x * 1e12])
def test_offset_and_scale_do_not_change_the_quality(method, change):
    found = nearfar.embed(change(sheet()), method)
    assert area(sheet(), found) == pytest.approx(area(sheet(), plain_map(method)), abs=0.04)


def pixels():
    x = sheet()
    return np.rint(255 * (x - x.min()) / np.ptp(x)).astype(np.uint8)


AWKWARD = {
    "8-bit pixels": pixels,
    "more duplicates than neighbours": lambda: np.vstack([sheet(75), np.tile(sheet(1, 1), (45, 1))]),
    "every item twice": lambda: np.tile(sheet(ITEMS // 2), (2, 1)),
    "a graph in pieces": lambda: sheet() + 100 * (np.arange(ITEMS) % 3)[:, None] * np.eye(6)[5],
    "rank one": lambda: sheet()[:, :1] * np.arange(6),
    "binary features": lambda: (sheet() > 0).astype(float),
    "sparse rows": lambda: sparse.csr_array(np.maximum(sheet(), 0)),
}


@every_method
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_numbers_give_a_finite_map_that_has_not_collapsed(method, kind):
    x = AWKWARD[kind]()
    found = nearfar.embed(x, method)
    assert found.shape == (ITEMS, 2)
    assert np.isfinite(found).all()
    assert method == "random" or area(x, found) > 0.1


@every_method
def test_defaults_are_lowered_for_four_items(method):
    assert np.ptp(nearfar.embed(sheet(4), method)) > 0


@every_method
@pytest.mark.parametrize(
    ("x", "message"),
    [(np.ones((9, 3)), "equal"), (sheet(3), "at least 4"), (np.where(np.eye(9, 3, -4), np.nan, 1), "row 4")],
)
def test_hopeless_data_is_refused(method, x, message):
    with pytest.raises(ValueError, match=message):
        nearfar.embed(x, method)


@every_method
def test_dissimilarities_are_mapped_unless_the_method_needs_coordinates(method):
    triangle = np.tril(squareform(pdist(sheet())))
    if "rows" in find_method(method).forms[0].needs:
        with pytest.raises(ValueError, match="needs coordinates"):
            nearfar.embed(triangle, method, metric="precomputed")
    else:
        found = nearfar.embed(triangle, method, metric="precomputed")
        assert method == "random" or area(sheet(), found) > 0.3


@every_method
@pytest.mark.parametrize("dims", [1, 3])
def test_other_dimensions_are_given_or_refused_with_the_bound(method, dims):
    if dims > (find_method(method).max_dims or dims):
        with pytest.raises(ValueError, match="at most"):
            nearfar.embed(sheet(), method, dims)
    else:
        assert nearfar.embed(sheet(), method, dims).shape == (ITEMS, dims)


@pytest.mark.parametrize(
    ("method", "form"),
    [
        (name, form)
        for name in BUILT_IN
        for form in [*(one.name for one in find_method(name).forms), "landmarks"]
    ],
)
def test_every_form_places_an_item_near_its_neighbours_whatever_its_batch(method, form):
    space, new = Space(sheet(3 * ITEMS if form == "landmarks" else ITEMS)), sheet(30, seed=5)
    recipe = make_recipe(find_method(method), {"form": form}, shape_of(space, 2), 0)
    fit = fit_map(recipe, space, Threads())
    before = fit.coordinates.copy()
    together, alone = (place_items(recipe, space, fit, rows, Threads()) for rows in (new, new[7:8]))
    np.testing.assert_allclose(alone[0], together[7], atol=1e-4 * before.std())
    np.testing.assert_array_equal(fit.coordinates, before)
    gaps = np.linalg.norm(together - before[space.distances_from(new).argmin(axis=1)], axis=1)
    assert method == "random" or np.median(gaps) < 0.25 * pdist(before).mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "tnse"}, "Did you mean 'tsne'"),
        ({"method": "tsne", "perplexty": 5}, "Did you mean 'perplexity'"),
        ({"method": "tsne", "perplexity": "high"}, "perplexity='high'"),
        ({"method": "tsne", "perplexity": 500}, "at most"),
        ({"method": "pca", "dims": 0}, "dims must be"),
    ],
)
def test_a_wrong_request_is_refused_with_what_would_be_right(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearfar.embed(sheet(), **arguments)
