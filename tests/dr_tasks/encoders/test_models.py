"""Pretrained models get what their own preprocessing would give them."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from nearfar.dr_tasks.encoders.devices import run_on
from nearfar.dr_tasks.encoders.encoder import check_encoder
from nearfar.dr_tasks.encoders.models import processor_resize
from nearfar.errors import BadInput
from nearfar.storage.ingest.decoding import PAGE
from nearfar.storage.ingest.framing import Need, choose_frame
from nearfar.storage.readers.images.pictures import decode, opened

# Processors, with the settings that published models' files give them.
PROCESSORS = {
    "ViT": ("ViTImageProcessor", {"size": 224}),
    "ViT, not square": ("ViTImageProcessor", {"size": {"height": 256, "width": 128}}),
    "DeiT": ("DeiTImageProcessor", {"size": 256, "crop_size": 224, "do_center_crop": True, "resample": 3}),
    "CLIP": ("CLIPImageProcessor", {"size": 224, "crop_size": 224, "do_center_crop": True, "resample": 3}),
    "DINOv2": ("BitImageProcessor", {"size": {"shortest_edge": 256}, "crop_size": 224, "resample": 3}),
    "ResNet": ("ConvNextImageProcessor", {"size": 224, "crop_pct": 0.875, "resample": 3}),
    "ConvNeXt at 384": ("ConvNextImageProcessor", {"size": 384, "crop_pct": 0.875, "resample": 3}),
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_models_processor_makes_the_same_of_a_banks_row_as_of_the_original(tmp_path, name):
    transformers = pytest.importorskip("transformers", reason="needs the extra `features`")
    pytest.importorskip("torchvision", reason="needs the extra `features`")
    kind, settings = PROCESSORS[name]
    processor = getattr(transformers, kind)(**settings, do_normalize=False, do_rescale=False)
    for width, height in ((600, 400), (404, 520)):
        # Noise shows any other filter, and any shift of a pixel.
        original = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
        original.save(tmp_path / "a.bmp")
        headers = np.array([(b"", b"", width, height, 3, 8, False, False)], PAGE)
        frame = choose_frame(headers, None, Need(*processor_resize(processor)), None)
        with (tmp_path / "a.bmp").open("rb") as stream:
            row = Image.fromarray(decode(opened(stream), 0, frame)[0])
        ours, theirs = (
            np.asarray(processor(images=one)["pixel_values"][0], float) for one in (row, original)
        )
        assert np.abs(ours - theirs).mean() < 0.5


def test_mps_is_used_from_one_thread_and_the_thread_count_is_put_back():
    torch = pytest.importorskip("torch", reason="needs the extra `features`")
    before, barrier = torch.get_num_threads(), threading.Barrier(3, timeout=120)

    def use(device):
        barrier.wait()
        return run_on(device, lambda: (threading.get_ident(), torch.get_num_threads()))

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(use, ["mps"] * 3))) == 1
        assert [count for _, count in set(pool.map(use, ["cpu"] * 3))] == [1] * 3
    assert run_on("cpu", torch.get_num_threads) == 1
    assert torch.get_num_threads() == before


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("timm/resnet18.a1_in1k", "timm", r"needs .*timm.*nearfar\[features\]"),
        ("hog", "skimage", r"needs scikit-image.*nearfar\[formats\]"),
    ],
)
def test_a_missing_package_is_named(monkeypatch, name, module, message):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BadInput, match=message):
        check_encoder(name)
