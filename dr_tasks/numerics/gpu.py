"""Large matrix products on an NVIDIA GPU, where PyTorch is installed and finds one.

They are in float64, so distances of pixels are the CPU's to the last bit, and others to their rounding.
"""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

# The blocks of a space under 20,000 items have no more rows, and are done before PyTorch would have started.
MORE_ROWS_THAN, LEAST_PRODUCTS = 256, 2**28


def takes(rows: int, others: int, width: int) -> bool:
    large = rows > MORE_ROWS_THAN and rows * others * width >= LEAST_PRODUCTS
    return large and os.environ.get("NEARFAR_GPU") != "0" and present()


@cache
def present() -> bool:
    """PyTorch takes seconds to import, so the driver's device file is looked for first."""
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")) or not find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()


def sent(rows: np.ndarray) -> Any:
    """As float64 on the GPU. Pixels travel as bytes."""
    import torch

    return torch.tensor(rows, device="cuda").double()


def dots(a: Any, b: np.ndarray) -> np.ndarray:
    """`a` is there already."""
    return (a @ sent(b).T).cpu().numpy()


def pixel_distances(a: Any, b: np.ndarray) -> np.ndarray:
    others = sent(b)
    squares = (a * a).sum(dim=1, keepdim=True) + (others * others).sum(dim=1)
    return squares.addmm_(a, others.T, alpha=-2).sqrt_().cpu().numpy()
