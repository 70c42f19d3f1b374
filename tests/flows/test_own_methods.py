"""Users' methods through whole comparisons, on workers that outlive an edit."""

import math
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearfar
from nearfar.dr_tasks.methods.own import PLACERS
from nearfar.dr_tasks.methods.user_code import load
from nearfar.storage.core import schema, upkeep

X = np.random.default_rng(0).normal(size=(40, 3))
PAGE = (Path(__file__).parents[2] / "docs/own-methods.md").read_text()


@pytest.fixture
def compare(compare, tmp_path, monkeypatch):
    """The workers do not have `tmp_path` on their import path."""
    monkeypatch.syspath_prepend(tmp_path)
    yield partial(compare, X)
    for name in ("theirs", "aid", "smooth"):
        sys.modules.pop(name, None)


def test_an_edit_behind_an_import_gives_a_new_map_and_a_notebook_s_code_is_never_reused(compare, tmp_path):
    (tmp_path / "theirs.py").write_text(
        "def mine(x, cap=None):\n import aid\n return x[:, :2] * (aid.GAIN if cap is None else min(cap, 9))"
    )
    exec("def typed(x): return x[:, 1:]", cell := {"__name__": "__main__"})
    methods = [
        "mine=theirs:mine",
        {"method": "theirs:mine", "name": "cap", "params": {"cap": math.inf}},
        cell["typed"],
    ]
    for gain, reused in ((2, False), (3, False), (2, True)):
        (tmp_path / "aid.py").write_text(f"GAIN = {gain}")
        run = compare(methods)
        np.testing.assert_array_equal(run.coordinates("mine"), gain * X[:, :2])
        np.testing.assert_array_equal(run.coordinates("cap"), 9 * X[:, :2])
        assert [one["reused"] for one in run.results] == [reused, reused, False]
        assert "typed is in no source file" in run.results[2]["notes"][0]


def test_the_record_in_the_docs_is_compared_and_places_items_by_its_own_rule(compare, tmp_path):
    (tmp_path / "smooth.py").write_text(re.findall(r"# smooth.py\n(.*?)```", PAGE, re.DOTALL)[0])
    run = compare(
        [{"method": load("smooth:SMOOTH"), "params": {"k": 4}}, "som:grid=3x3"], label=np.arange(40) % 2
    )
    coordinates = run.coordinates("smooth")
    np.testing.assert_allclose(coordinates, nearfar.embed(X, "smooth:SMOOTH", k=4), atol=1e-9)
    PLACERS.clear()  # as in another process
    nearest = np.argsort(cdist(X[:5] + 0.1, X), axis=1)[:, :4]
    np.testing.assert_allclose(run.place(X[:5] + 0.1, "smooth"), coordinates[nearest].mean(axis=1))

    assert upkeep.verify(run.store)[1] == []
    for artifact in (run.store.get(ref) for kind in schema.KINDS for ref in run.store.refs(kind)):
        undeclared = [name for name in artifact.arrays() if not schema.declared(artifact.ref, name)]
        undeclared += artifact.attrs.keys() - schema.kind_of(artifact.ref).attributes.keys()
        assert not undeclared, f"{artifact.ref}: declare these in storage/core/schema.py"


def test_deleting_work_does_not_undo_a_recompute(compare):
    first, second = compare("random"), compare("random", recompute="random")
    shutil.rmtree(first.store.files.url_of("work"))
    keys = [run.results[0]["embedding"] for run in (first, second, compare("random"))]
    assert keys[0] != keys[1] == keys[2]
