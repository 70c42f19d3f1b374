"""Large banks, generated from MNIST and Fashion-MNIST."""

from pathlib import Path

import numpy as np
from measuring import coil, idx_images
from methods import idx_labels
from PIL import Image

SHIFT, DEGREES = 1.5, 10


def jittered(path: Path, items: int) -> Path:
    """A .npy file of 28x28 images under small random shifts and rotations. A smaller bank is a prefix."""
    originals = np.concatenate([idx_images("mnist"), idx_images("fashion-mnist")]).reshape(-1, 28, 28)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(originals))
    out = np.lib.format.open_memmap(path, "w+", np.uint8, (items, 28, 28))
    for at, (angle, x, y) in enumerate(rng.uniform(-1, 1, (items, 3)) * [DEGREES, SHIFT, SHIFT]):
        image = Image.fromarray(originals[order[at % len(order)]])
        out[at] = image.rotate(angle, Image.Resampling.BILINEAR, translate=(x, y))
    out.flush()
    return path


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
