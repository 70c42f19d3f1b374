"""Users' functions and records as methods."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearfar
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.own import PLACERS
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import describe, find_method, method_names
from nearfar.dr_tasks.methods.stored_recipe import stored_recipe
from nearfar.dr_tasks.methods.user_code import load
from nearfar.methods import Fit, Form, Method, Params

X = np.random.default_rng(0).normal(size=(20, 4))
PAGE = (Path(__file__).parents[3] / "docs/own-methods.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.DOTALL))


def test_a_function_gets_dims_seed_and_its_own_parameters():
    def mine(x, dims, seed, gain: float = 1.0):
        return x[:, :dims] * gain + seed

    np.testing.assert_array_equal(nearfar.embed(X, mine, 3, 7, gain=2), X[:, :3] * 2 + 7)
    with pytest.raises(ValueError, match="Did you mean 'gain'"):
        nearfar.embed(X, mine, gian=2)


def test_a_function_of_distances_gets_the_matrix():
    np.testing.assert_allclose(nearfar.embed(X, lambda distances: distances[:, :2]), cdist(X, X[:2]))


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: x, "shape"), (lambda x: x[:, :2] * np.nan, "finite")]
)
def test_a_bad_map_from_a_function_is_an_error(function, message):
    with pytest.raises(RuntimeError, match=message):
        nearfar.embed(X, function)


def smoothed(x, k, rounds):
    points, near = nearfar.embed(x, "pca"), np.argsort(cdist(x, x), axis=1)[:, 1 : k + 1]
    for _ in range(rounds):
        points = (points + points[near].mean(axis=1)) / 2
    return points


def test_the_record_in_the_docs_gets_its_parameters_graph_and_start_and_places_items(write):
    write(**EXAMPLES)
    assert nearfar.embed(X, "mine:project", density=0.9).shape == (20, 2)
    np.testing.assert_allclose(nearfar.embed(X, "smooth:SMOOTH", k=3, rounds=2), smoothed(X, 3, 2))
    reducer = nearfar.Reducer(load("smooth:SMOOTH"), k=3).fit(X)
    nearest = np.argsort(cdist(X[:4] + 0.1, X), axis=1)[:, :3]
    np.testing.assert_allclose(reducer.transform(X[:4] + 0.1), reducer.embedding_[nearest].mean(axis=1))
    with pytest.raises(ValueError, match="k=0: Input should be greater"):
        nearfar.embed(X, "smooth:SMOOTH", k=0)


def test_a_package_adds_functions_and_records_through_entry_points(write, tmp_path):
    write(**EXAMPLES)
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[nearfar.methods]\nsparse = mine:project\nsoft = smooth:SMOOTH\n")
    assert {"sparse", "soft"} < set(method_names())
    np.testing.assert_array_equal(nearfar.embed(X, "sparse"), nearfar.embed(X, "mine:project"))
    np.testing.assert_allclose(nearfar.embed(X, "soft", k=3), smoothed(X, 3, 3))
    assert describe(find_method("soft"))["needs"] == ["start", "graph"]


def test_a_stored_map_finds_its_placer_again_unless_the_code_has_changed(write):
    write(**EXAMPLES)
    fitted = make_recipe(find_method(load("smooth:SMOOTH")), {"k": 4}, Shape(20, 4, 2), 0)
    identity = json.loads(json.dumps(fitted.identity()))
    PLACERS.clear()  # as in another process
    found = stored_recipe(identity)
    assert (found.form.place.__qualname__, found.params.k) == ("place", 4)
    PLACERS.clear()
    write(smooth=EXAMPLES["smooth"].replace("mean(axis=1)", "max(axis=1)"))
    with pytest.raises(ValueError, match="has changed since the map was fitted"):
        stored_recipe(identity)


def first_two(problem):
    return Fit(problem.space.rows[:][:, :2])


CUT = Method("cut", "", Params, (Form("online", first_two, up_to=10), Form("batch", first_two, up_to=30)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forms": CUT.forms[0]}, "`forms` must be a tuple"),
        ({"params": dict}, "`params` must be"),
        ({"forms": (Form("exact", first_two, needs=("graph",)),)}, "`needs` must be"),
        ({"requires": ("numpy", "no-such-package")}, "Install with: pip install no-such-package$"),
    ],
)
def test_a_record_that_cannot_run_is_refused_with_the_cure(change, message):
    with pytest.raises(nearfar.BadInput, match=message):
        nearfar.embed(X, replace(CUT, **change))


def test_form_exact_stands_for_a_first_form_of_another_name():
    recipe = make_recipe(find_method(CUT), {"form": "exact"}, Shape(20, 4, 2), 0)
    assert (recipe.form_name, recipe.notes) == ("online", ())


def test_embed_warns_of_landmarks_that_were_not_asked_for_and_not_of_a_scalable_form():
    assert make_recipe(find_method(CUT), {}, Shape(20, 4, 2), 0).notes[0].fields == {"form": "batch"}
    with warnings.catch_warnings(action="error"):
        nearfar.embed(X, CUT)
        nearfar.embed(X, CUT, landmarks=9)
    with pytest.warns(UserWarning, match="13 landmarks of 40 items"):
        nearfar.embed(np.vstack([X, X + 1]), CUT)


def test_a_function_that_cannot_be_loaded_is_named():
    with pytest.raises(ValueError, match="Cannot load absent:mine"):
        find_method("absent:mine")
