import contextvars
import gzip
import os
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from nearfar.flows.runtime.prefect_server import forbid_telemetry, prefect_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if not os.environ.get("NEARFAR_DATA"):
        pytest.skip("needs the real data sets: set NEARFAR_DATA")
    return Path(os.environ["NEARFAR_DATA"]).resolve()


@pytest.fixture(scope="session")
def mnist(data):
    """The first 6000 training images as uint8 rows, and their labels."""
    with gzip.open(data / "mnist/train-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 6000 * 784), np.uint8, offset=16)
    with gzip.open(data / "mnist/train-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read(8 + 6000), np.uint8, offset=8)
    return images.reshape(6000, 784).copy(), labels.copy()


@pytest.fixture(scope="session")
def coil(data):
    """COIL-20 as uint8 rows, and its labels."""
    names = [f"obj{thing}__{pose}.png" for thing in range(1, 21) for pose in range(72)]
    rows = np.stack([np.asarray(Image.open(data / "coil-20-proc" / name)).ravel() for name in names])
    return rows, np.repeat(np.arange(1, 21), 72)


@pytest.fixture(scope="session")
def cluster():
    """The address of a Dask cluster, for `scheduler=`; flows meanwhile go to one Prefect server."""
    from nearfar.flows.runtime.local_cluster import Size, local_cluster

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PREFECT_API_URL", raising=False)
        with prefect_server() as server, local_cluster(Size(2, 1, 1, 4 * 2**30)) as address:
            server.wait()
            patch.setenv("PREFECT_API_URL", server.url)
            yield address()


@pytest.fixture(scope="session")
def _one_session(cluster):
    """The context of one open session, kept apart so that it reaches only the tests that ask for it."""
    import nearfar

    context, opened = contextvars.copy_context(), nearfar.session(scheduler=cluster)
    context.run(opened.__enter__)
    yield context
    context.run(opened.__exit__, None, None, None)


@pytest.fixture
def shared(_one_session):
    """The test runs inside the session that all tests share, so a comparison joins and starts nothing."""
    from nearfar.flows.session import setting

    with ExitStack() as stack:
        for variable, value in _one_session.items():
            if variable.get(None) is not value:
                stack.enter_context(setting(variable, value))
        yield


@pytest.fixture
def compare(shared, tmp_path):
    """`nearfar.compare` in the shared session, with a store of the test's own."""
    import nearfar

    return partial(nearfar.compare, store=tmp_path / "store")


def pytest_configure(config):
    """Prefect reads its home when it is imported, and the tests keep out of the user's."""
    home = tempfile.TemporaryDirectory(prefix="nearfar-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    os.environ["PREFECT_HOME"] = home.name
    for name in ("PREFECT_API_URL", "NEARFAR_STORE"):
        os.environ.pop(name, None)
    forbid_telemetry()
