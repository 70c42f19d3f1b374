import sys
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearfar
from nearfar.dr_tasks.methods.registry import find_method, method_names
from nearfar.dr_tasks.methods.user_code import fingerprint, load_function

X = np.random.default_rng(0).normal(size=(20, 4))


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes the user's file `theirs.py`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (tmp_path / "theirs.py").write_text
    sys.modules.pop("theirs", None)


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


SOURCE = """GAIN = 2
def scaled(x):
    return x * GAIN
def mine(x, bias=0):
    return scaled(x)[:, :2] + bias
"""


@pytest.mark.parametrize(
    ("old", "new"), [("GAIN = 2", "GAIN = 3"), ("x * G", "x / G"), ("+ b", "- b"), ("=0", "=1")]
)
def test_any_edit_that_the_function_reaches_changes_its_fingerprint(module, old, new):
    module(SOURCE)
    before = fingerprint(load_function("theirs:mine"))
    module(f"# a comment\n{SOURCE}")
    assert fingerprint(load_function("theirs:mine")) == before
    module(SOURCE.replace(old, new))
    assert fingerprint(load_function("theirs:mine")) != before


def test_closures_and_partials_differ_by_the_values_that_they_hold():
    def projection(matrix):
        return lambda x: x @ matrix

    assert fingerprint(projection(np.eye(4))) == fingerprint(projection(np.eye(4)))
    assert fingerprint(projection(np.eye(4))) != fingerprint(projection(-np.eye(4)))
    assert fingerprint(partial(np.round, decimals=1)) != fingerprint(partial(np.round, decimals=2))


def test_a_package_adds_a_method_through_an_entry_point(module, tmp_path):
    module(SOURCE)
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[nearfar.methods]\ndoubled = theirs:mine\n")
    assert "doubled" in method_names()
    np.testing.assert_array_equal(nearfar.embed(X, "doubled"), 2 * X[:, :2])


def test_a_function_that_cannot_be_loaded_is_named():
    with pytest.raises(ValueError, match="Cannot load absent:mine"):
        find_method("absent:mine")
