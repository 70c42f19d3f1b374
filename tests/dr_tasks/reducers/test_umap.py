import numpy as np
import pytest
from manifolds import cloud, fitted

import nearfar


def test_umap_runs_no_neighbour_search_of_its_own(monkeypatch):
    monkeypatch.setattr("umap.umap_.nearest_neighbors", lambda *_, **__: pytest.fail("searched"))
    x = cloud(200)
    y = fitted(x, "umap", "manhattan")[0].coordinates
    assert nearfar.assess(x, y, metric="manhattan").scores["rnx_auc"] > 0.4
    assert not np.allclose(y, fitted(x, "umap", "manhattan", seed=1)[0].coordinates)


def test_coil_20_is_mapped_as_well_as_by_umap_learn_alone(coil):
    assert nearfar.assess(coil[0], fitted(coil[0], "umap")[0].coordinates).scores["rnx_auc"] >= 0.46
