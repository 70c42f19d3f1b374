"""Banks larger than the workers' memory."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from banks import coil_100_layout
from measuring import Row, command, idx_images

MEMORY = 10**9  # of the one worker
SMALL = ["--workers", 1, "--cores", 2, "--memory", MEMORY]


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for work, words in (
            (
                "A bank of twice the workers' memory: graph, `pca`, scores",
                ["compare", _wide_bank(folder), "-mpca"],
            ),
            (
                "COIL-100's layout: graph, `pca`, scores",
                ["compare", coil_100_layout(folder / "coil"), "-mpca"],
            ),
            ("All pairs of MNIST 30,000, stored", ["distances", "mnist", "--limit", 30_000]),
        ):
            done = command(*words, *SMALL, "--store", folder / "small")
            size = command("store", "du", "--store", folder / "small").result["bytes"]
            text = f"{done.seconds:.0f} s with a worker of 1 GB; {size / 1e9:.1f} GB stored, "
            text += f"{done.peak / 1e9:.1f} GB in all processes"
            yield Row(work, text, "completes", True)
            shutil.rmtree(folder / "small")


def _wide_bank(folder: Path) -> Path:
    """MNIST's digits as float64 features, in shifted copies."""
    digits = idx_images("mnist")
    items = 2 * MEMORY // (8 * 784) + 1
    out = np.lib.format.open_memmap(folder / "wide.npy", "w+", np.float64, (items, 784))
    for copy, at in enumerate(range(0, items, len(digits))):
        out[at : at + len(digits)] = np.roll(digits[: items - at], copy, axis=1) / 255
    out.flush()
    return folder / "wide.npy"
