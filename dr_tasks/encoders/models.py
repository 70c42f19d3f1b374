"""Pretrained vision models from timm and Hugging Face, each with its own preprocessing.

Only safetensors weights are loaded, and no code that comes with a model is run.
"""

import json
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from PIL import Image

from nearfar.dr_tasks.encoders.encoder import Encoder
from nearfar.errors import BadInput

FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json"]
_loading = threading.Lock()


def model_encoder(name: str) -> Encoder:
    """`name` is a model of the Hugging Face hub, perhaps with @revision, or a folder."""
    if not all(map(find_spec, ("torch", "torchvision", "timm", "transformers"))):
        raise BadInput(
            f"The encoder {name} needs the extra `features`. "
            "Install it with: pip install torch torchvision timm transformers"
        )
    folder = _folder(name)
    if not (folder / "config.json").exists() or not (weights := sorted(folder.glob("model*.safetensors"))):
        raise BadInput(f"The model {name} has no config.json, or no weights in safetensors form.")
    config = json.loads((folder / "config.json").read_text())
    if "pretrained_cfg" in config:
        library, resize = "timm", _timm_resize(config["pretrained_cfg"])
    elif (folder / "preprocessor_config.json").exists():
        library, resize = (
            "transformers",
            _resize(json.loads((folder / "preprocessor_config.json").read_text())),
        )
    else:
        raise BadInput(f"The model {name} has no image preprocessing, so it is not a vision model.")
    if Path(name).expanduser().is_dir():
        name, revision = str(folder), _digest([*weights, *sorted(folder.glob("*config.json"))])
        pinned = name
    else:
        name, revision = name.partition("@")[0], folder.name
        pinned = f"{name}@{revision}"
    identity = [library, version(library), revision]
    return Encoder(pinned, identity, partial(_encode, pinned, library, revision), resize)


def _folder(name: str) -> Path:
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser().resolve()
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    model, _, revision = name.partition("@")
    try:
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


def _timm_resize(settings: dict[str, Any]) -> tuple[int, ...]:
    crop = max(settings["input_size"][1:])
    keeps_shape = settings.get("crop_mode", "center") == "center"
    resample = Image.Resampling[settings.get("interpolation", "bicubic").upper()]
    return int(crop / settings.get("crop_pct", 0.875)), crop * keeps_shape, resample.value


def _resize(settings: dict[str, Any]) -> tuple[int, ...]:
    size, resample = settings.get("size", 224), settings.get("resample", Image.Resampling.BICUBIC.value)
    side = max(filter(None, size.values())) if isinstance(size, dict) else size
    crop = settings.get("crop_size") if settings.get("do_center_crop") else None
    crop = crop["height"] if isinstance(crop, dict) else crop
    if settings.get("crop_pct") and side < 384:  # the rule of ConvNeXt's processor, which ResNets use
        return int(side / settings["crop_pct"]), side, resample
    stretched = isinstance(size, dict) and "height" in size
    return side, min(crop, side) if crop and not stretched else 0, resample


def _encode(name: str, library: str, revision: str, pictures: np.ndarray) -> np.ndarray:
    import torch

    with _loading:
        run = _loaded(name, library, revision)
    images = [Image.fromarray(one if one.shape[2] == 3 else one[..., 0]).convert("RGB") for one in pictures]
    with torch.inference_mode():
        return run(images).float().flatten(1).cpu().numpy()


@lru_cache(maxsize=1)
def _loaded(name: str, library: str, revision: str) -> Callable[[list[Image.Image]], Any]:
    import torch

    torch.set_num_threads(1)  # the executor's blocks fill the cores
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return (_timm if library == "timm" else _transformers)(_folder(name), device)


def _timm(folder: Path, device: str) -> Callable[[list[Image.Image]], Any]:
    import timm
    import torch

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval().to(device)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return lambda images: model(torch.stack([prepare(image) for image in images]).to(device))


def _transformers(folder: Path, device: str) -> Callable[[list[Image.Image]], Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    prepare = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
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
