"""An encoder turns images into vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from nearfar.dr_tasks.encoders import models
from nearfar.dr_tasks.methods.user_code import UserCode, identify, load
from nearfar.errors import BadInput, unknown

PIXELS = "pixels"
OWN_SIDE = 224  # what large images are brought to for a user's function
BATCH = 32
# The package of each module that an encoder needs.
HOG_PACKAGES = {"skimage": "scikit-image"}
MODEL_PACKAGES = {name: name for name in ("torch", "torchvision", "timm", "transformers")}


@dataclass(frozen=True)
class Encoder:
    name: str
    identity: Any  # JSON: all that decides the vectors
    # uint8 (items, height, width, channels) to (items, features). It travels to the workers.
    encode: Callable[[np.ndarray], Any]
    # The resize that its own preprocessing begins with: side, the side then cut from that or 0, filter, and
    # a height if that differs.
    resize: tuple[int, ...] | None = None
    # Whether it takes a bank's own values, where those are not 8-bit.
    any_depth: bool = False
    # Why a user's code cannot be known, so that its vectors are never reused.
    unknown: str | None = None

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        vectors = np.asarray(self.encode(pictures))
        if vectors.dtype.kind not in "biuf" or vectors.ndim < 2 or len(vectors) != len(pictures):
            raise BadInput(
                f"The encoder {self.name} must give a row of numbers for each image. "
                f"For {len(pictures)} images it gave {vectors.dtype} of the shape {vectors.shape}."
            )
        return vectors.reshape(len(pictures), -1).astype(np.result_type(vectors.dtype, np.float32))


def find_encoder(name: str) -> Encoder | None:
    """None for `pixels`, which leaves a bank as it is."""
    check_encoder(name)
    if name.lower() == PIXELS:
        return None
    if name.lower() == "hog":
        return Encoder("hog", ["hog", version("scikit-image")], _hog, any_depth=True)
    if "/" not in name:
        if not callable(function := load(name)):
            raise BadInput(f"{name} is not a function.")
        code = identify(function, name)
        own = _Own(name, code, function)
        return Encoder(name, ["own", code.key], own, (OWN_SIDE,), any_depth=True, unknown=code.unknown)
    model = models.find_model(name)
    return Encoder(model.name, model.identity, model.encode, model.resize)


def check_encoder(name: str) -> None:
    """Refuse an unknown encoder, or one whose packages are missing. Nothing is loaded or fetched."""
    if "/" in name:
        packages, extra = MODEL_PACKAGES, "features"
    elif name.lower() == "hog":
        packages, extra = HOG_PACKAGES, "formats"
    elif name.lower() == PIXELS or ":" in name:
        return
    else:
        error = unknown("encoder", name, [PIXELS, "hog"])
        raise BadInput(f"{error} Or a model, such as timm/resnet18.a1_in1k, or module:function.")
    if missing := [package for module, package in packages.items() if find_spec(module) is None]:
        raise BadInput(
            f"The encoder {name} needs {', '.join(missing)}. Install with: pip install 'nearfar[{extra}]'"
        )


def _hog(pictures: np.ndarray) -> np.ndarray:
    """Dalal and Triggs (2005): 9 orientations, in blocks of 2x2 cells. Cells are an eighth of the image."""
    from skimage.feature import hog

    height, width = pictures.shape[1:3]
    cell = max(height // 8, 4), max(width // 8, 4)
    if min(height, width) < 8:
        raise BadInput(
            f"The encoder hog needs images of at least 8x8 pixels, and these have {width}x{height}."
        )
    found = [hog(one.astype(np.float32), 9, cell, (2, 2), channel_axis=2) for one in pictures]
    return np.array(found, np.float32)


@dataclass(frozen=True)
class _Own:
    name: str
    code: UserCode  # brings the user's modules to a worker
    function: Callable[[np.ndarray], Any]

    def __call__(self, pictures: np.ndarray) -> Any:
        try:
            return self.function(pictures)
        except Exception as error:  # the user's code may raise anything
            raise BadInput(f"The encoder {self.name} failed: {type(error).__name__}: {error}") from None
