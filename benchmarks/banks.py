"""Large banks, generated from MNIST and Fashion-MNIST."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numba
import numpy as np
from measuring import coil, idx_images
from methods import idx_labels
from PIL import Image

SHIFT, DEGREES = 1.5, 10
FRAME = 6  # black pixels round an original, which no move can leave


def jittered(path: Path, items: int) -> Path:
    """A .npy file of 28x28 images under small random shifts and rotations. A smaller bank is a prefix."""
    originals = np.concatenate([idx_images("mnist"), idx_images("fashion-mnist")]).reshape(-1, 28, 28)
    rng = np.random.default_rng(0)
    framed = np.pad(originals[rng.permutation(len(originals))], ((0, 0), (FRAME, FRAME), (FRAME, FRAME)))
    out = np.lib.format.open_memmap(path, "w+", np.uint8, (items, 28, 28))
    _move(framed, rng.uniform(-1, 1, (items, 3)) * [np.radians(DEGREES), SHIFT, SHIFT], np.asarray(out))
    out.flush()
    return path


@numba.njit(parallel=True)
def _move(framed: np.ndarray, moves: np.ndarray, out: np.ndarray) -> None:
    """Bilinear."""
    for at in numba.prange(len(out)):
        image, cos, sin = framed[at % len(framed)], np.cos(moves[at, 0]), np.sin(moves[at, 0])
        for row in range(28):
            for column in range(28):
                u, v = column - 13.5 - moves[at, 1], row - 13.5 - moves[at, 2]
                x, y = FRAME + 13.5 + cos * u - sin * v, FRAME + 13.5 + sin * u + cos * v
                i, j = int(y), int(x)
                upper = (j + 1 - x) * image[i, j] + (x - j) * image[i, j + 1]
                lower = (j + 1 - x) * image[i + 1, j] + (x - j) * image[i + 1, j + 1]
                out[at, row, column] = int((i + 1 - y) * upper + (y - i) * lower + 0.5)


def kept_bank(folder: Path, items: int) -> Path:
    path = folder / f"{items}.npy"
    return path if path.exists() else jittered(folder / "partial.npy", items).rename(path)


@contextmanager
def workplace() -> Iterator[Path]:
    """With NEARFAR_BENCHMARKS naming a folder, large banks and stores are kept there for other suites."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(os.environ.get("NEARFAR_BENCHMARKS", name))


def jittered_labels(items: int) -> np.ndarray:
    """Digits are 0 to 9, and garments 10 to 19."""
    originals = np.concatenate([idx_labels("mnist"), 10 + idx_labels("fashion-mnist")])
    return np.resize(originals[np.random.default_rng(0).permutation(len(originals))], items)


def coil_100_layout(folder: Path) -> Path:
    """7200 RGB images of 128x128: COIL-20 in five tints."""
    folder.mkdir()
    tints = np.random.default_rng(0).uniform(0.3, 1, (100, 3))
    for thing, tint in enumerate(tints):
        for pose in range(72):
            picture = coil()[thing % 20 * 72 + pose].reshape(128, 128, 1) * tint
            Image.fromarray(picture.astype(np.uint8)).save(
                folder / f"obj{thing + 1}__{5 * pose}.png", compress_level=1
            )
    return folder
