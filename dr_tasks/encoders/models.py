"""Pretrained vision models from timm and Hugging Face, each with its own preprocessing.

Only safetensors weights are loaded, and no code that comes with a model is run.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from PIL import Image

from nearfar.dr_tasks.encoders.devices import best_device, run_on
from nearfar.errors import BadInput

FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json"]
_loading = threading.RLock()


@dataclass(frozen=True)
class VisionModel:
    name: str  # with its revision
    identity: list[Any]
    encode: Callable[[np.ndarray], np.ndarray]
    resize: tuple[int, ...] | None


def find_model(name: str) -> VisionModel:
    """`name` is a model of the Hugging Face hub, perhaps with @revision, or a folder."""
    folder = _folder(name)
    if not (folder / "config.json").exists() or not (weights := sorted(folder.glob("model*.safetensors"))):
        raise BadInput(f"The model {name} has no config.json, or no weights in safetensors form.")
    config = json.loads((folder / "config.json").read_text())
    if "pretrained_cfg" in config:
        library, resize = "timm", _timm_resize(config["pretrained_cfg"])
    elif (folder / "preprocessor_config.json").exists():
        library, resize = "transformers", processor_resize(_processor(folder))
    else:
        raise BadInput(f"The model {name} has no image preprocessing, so it is not a vision model.")
    if Path(name).expanduser().is_dir():
        name, revision = str(folder), _digest([*weights, *sorted(folder.glob("*config.json"))])
        pinned = name
    else:
        name, revision = name.partition("@")[0], folder.name
        pinned = f"{name}@{revision}"
    identity = [library, version(library), revision]
    return VisionModel(pinned, identity, partial(_encode, pinned, library, revision), resize)


def _folder(name: str) -> Path:
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser().resolve()
    from huggingface_hub import snapshot_download

    model, _, revision = name.partition("@")
    try:
        with _quiet_hub():
            return Path(snapshot_download(model, revision=revision or None, allow_patterns=FILES))
    except Exception as error:  # the hub's client has many errors
        raise BadInput(f"Cannot fetch the model {model}: {str(error).splitlines()[0]}") from None


def _digest(paths: list[Path]) -> str:
    found = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as stream:
            while part := stream.read(2**22):
                found.update(part)
    return found.hexdigest()


def _timm_resize(settings: dict[str, Any]) -> tuple[int, ...] | None:
    crop = max(settings["input_size"][1:])
    keeps_shape = settings.get("crop_mode", "center") == "center"
    resample = Image.Resampling[settings.get("interpolation", "bicubic").upper()]
    return int(crop / settings.get("crop_pct", 0.875)), crop * keeps_shape, resample.value


def processor_resize(processor: Any) -> tuple[int, ...] | None:
    """From a Hugging Face processor itself, since its class has defaults that its file does not state."""
    size = _sides(getattr(processor, "size", None))
    resample = getattr(processor, "resample", None)
    resample = int(Image.Resampling.BILINEAR if resample is None else resample)
    if "height" in size:
        return size["width"], 0, resample, size["height"]
    if "shortest_edge" not in size:
        return None
    side = size["shortest_edge"]
    if getattr(processor, "crop_pct", None):  # the rule of ConvNeXt's processor, which ResNets use
        return (int(side / processor.crop_pct), side, resample) if side < 384 else (side, 0, resample)
    crop = _sides(processor.crop_size) if getattr(processor, "do_center_crop", False) else {}
    # A bank's rows have one shape, so a model that takes any gets the central square.
    return side, min(crop.get("height", side), side), resample


def _sides(size: Any) -> dict[str, int]:
    found = size if isinstance(size, dict) else getattr(size, "__dict__", {})
    return {name: side for name, side in found.items() if side}


def _processor(folder: Path) -> Any:
    import transformers

    with _quiet_transformers():
        return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


@contextmanager
def _quiet_hub() -> Iterator[None]:
    """These settings are the process's, and are put back."""
    from huggingface_hub import utils

    with _loading, ExitStack() as restore:
        if not utils.are_progress_bars_disabled():
            utils.disable_progress_bars()
            restore.callback(utils.enable_progress_bars)
        yield


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers import logging

    with _loading, ExitStack() as restore:
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            restore.callback(logging.enable_progress_bar)
        yield


def _encode(name: str, library: str, revision: str, pictures: np.ndarray) -> np.ndarray:
    import torch

    if pictures.shape[3] not in (1, 3):
        raise BadInput(
            f"The model {name} takes grey or RGB images, and these have {pictures.shape[3]} channels."
        )
    images = [Image.fromarray(one if one.shape[2] == 3 else one[..., 0]).convert("RGB") for one in pictures]
    device = best_device()

    def vectors() -> np.ndarray:
        with _loading:
            run = _loaded(name, library, revision, device)
        with torch.inference_mode():
            return run(images).float().flatten(1).cpu().numpy()

    return run_on(device, vectors)


@lru_cache(maxsize=1)
def _loaded(name: str, library: str, revision: str, device: str) -> Callable[[list[Image.Image]], Any]:
    return (_timm if library == "timm" else _transformers)(_folder(name), device)


def _timm(folder: Path, device: str) -> Callable[[list[Image.Image]], Any]:
    import timm
    import torch

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval().to(device)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return lambda images: model(torch.stack([prepare(image) for image in images]).to(device))


def _transformers(folder: Path, device: str) -> Callable[[list[Image.Image]], Any]:
    import transformers

    prepare = _processor(folder)
    with _quiet_transformers():
        model, loading = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    model = model.eval().to(device)
    # A classifier's checkpoint often lacks the pooling layer, which then has random weights.
    pooled = not any("pooler" in key for key in loading["missing_keys"])

    def run(images: list[Image.Image]) -> Any:
        pixels = prepare(images=images, return_tensors="pt")["pixel_values"].to(device, model.dtype)
        output = getattr(model, "get_image_features", model)(pixel_values=pixels)
        if not hasattr(output, "last_hidden_state"):
            return output
        if pooled and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))

    return run
