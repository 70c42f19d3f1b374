import numpy as np
import pytest

import nearfar


@pytest.fixture(autouse=True)
def no_wait_for_more_workers(monkeypatch):
    """The clusters of these tests are whole from the start."""
    monkeypatch.setattr("nearfar.flows.runtime.client.SETTLED_AFTER", 0)


@pytest.fixture(scope="session")
def rows(tmp_path_factory):
    """A source of several blocks."""
    path = tmp_path_factory.mktemp("source") / "rows.npy"
    np.save(path, np.random.default_rng(0).integers(256, size=(900, 40), dtype=np.uint8))
    return path


@pytest.fixture(scope="session")
def methods():
    return ["pca", "mds", "isomap"]


@pytest.fixture(scope="session")
def undisturbed(rows, methods, cluster, tmp_path_factory):
    """Asserts that results are those of a run without faults."""
    calm = nearfar.compare(rows, methods, scheduler=cluster, store=tmp_path_factory.mktemp("calm"))

    def check(results):
        assert [(one["content"], one["scores"]) for one in results] == [
            (one["content"], one["scores"]) for one in calm.results
        ]

    return check
