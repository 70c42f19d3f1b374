import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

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
