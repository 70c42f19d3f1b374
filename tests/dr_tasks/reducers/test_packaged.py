"""The methods of other packages: each is that method, on the shared graph."""

import subprocess
import sys

import numpy as np
import pytest
from manifolds import cloud, fitted, spearman
from scipy.spatial.distance import cdist
from short_fits import methods, sheet
from sklearn.datasets import load_digits

import nearfar
from nearfar.dr_tasks.encoders.devices import run_on
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.graph import exact_graph
from nearfar.dr_tasks.reducers.packaged import phate as our_phate
from nearfar.dr_tasks.reducers.packaged.pacmap import neighbour_pairs
from nearfar.dr_tasks.spaces.space import Space

DIGITS = load_digits().data[:200]


def by_the_package_alone(method, x):
    if method == "trimap":
        from trimap import TorchTRIMAP

        return run_on("cpu", lambda: TorchTRIMAP(device="cpu").fit_transform(x).numpy())
    import pacmap

    return {"pacmap": pacmap.PaCMAP, "localmap": pacmap.LocalMAP}[method](random_state=0).fit_transform(x)


@methods("pacmap", "localmap", "trimap")
def test_digits_are_mapped_as_well_as_by_the_package_alone(method):
    ours, theirs = fitted(DIGITS, method)[0].coordinates, by_the_package_alone(method, DIGITS)
    areas = [nearfar.assess(DIGITS, y).scores["rnx_auc"] for y in (ours, theirs)]
    assert areas[0] == pytest.approx(areas[1], abs=0.03)


def test_pacmap_gets_the_neighbour_pairs_that_it_would_choose():
    package = pytest.importorskip("pacmap.pacmap")
    x = cloud(200).astype(np.float32)
    theirs = package.generate_pair(x, 10, 5, 20, verbose=False)[0]
    # Its search is approximate.
    assert np.mean(neighbour_pairs(exact_graph(Space(x), 60, Threads()), 10)[:, 1] == theirs[:, 1]) > 0.9


def test_phate_gives_the_map_of_the_package_alone():
    package = pytest.importorskip("phate")
    layout, (fit, _) = package.PHATE(random_state=0, verbose=-1), fitted(sheet(), "phate")
    assert spearman(fit.coordinates, layout.fit_transform(sheet())) > 0.9999
    assert fit.facts["t"] == layout.optimal_t


@methods("phate")
def test_phate_walks_between_clusters_of_many_items(method, monkeypatch):
    monkeypatch.setattr(our_phate, "CLUSTERS", 60)
    fit, _ = fitted(sheet(300), method)
    assert fit.facts["clusters"] == 60
    assert spearman(fit.coordinates, sheet(300)) > 0.8


@methods("phate")
def test_phate_says_when_its_walk_cannot_cross(method):
    fit, _ = fitted(np.vstack([sheet(40), sheet(40) + 20]), method)
    assert [note.code for note in fit.warnings] == ["pieces-apart"]


def test_densmap_draws_a_diffuse_cluster_larger_and_umap_does_not():
    x = np.random.default_rng(0).normal(size=(300, 5))
    x[150:] = 4 * x[150:] + 30

    def ratio(method):
        y = fitted(x, method, epochs=300)[0].coordinates
        tight, diffuse = (np.median(cdist(part, part)) for part in np.split(y, 2))
        return diffuse / tight

    assert ratio("densmap") > 2 > 1.3 > ratio("umap")


@methods("pacmap", "localmap", "trimap", "phate")
def test_a_fit_prints_nothing_and_follows_its_seed(method, capfd, caplog):
    one, other = (fitted(sheet(40), method, seed=seed)[0].coordinates for seed in (0, 1))
    assert not np.array_equal(one, other)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_listing_the_methods_imports_none_of_their_packages():
    script = (
        "import sys; from nearfar.dr_tasks.methods.registry import BUILT_IN, describe, find_method;"
        "[describe(find_method(name)) for name in BUILT_IN];"
        "assert not {'pacmap', 'phate', 'trimap', 'torch', 'umap'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
