"""t-SNE of a million images, from pixels to map, timed as in large.py."""

from collections.abc import Iterator

import numpy as np
from banks import kept_bank, workplace
from large import contest, warm
from measuring import Row


def measure() -> Iterator[Row]:
    with workplace() as folder:
        x = np.load(kept_bank(folder, 1_000_000)).reshape(-1, 784)
    warm("tsne", form="tiled")
    yield contest("tsne", "a million images", x, 10)
