"""The GPU gives what the CPU gives. These tests skip without one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearfar.dr_tasks.encoders import models
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.neighbours.search import neighbour_graph
from nearfar.dr_tasks.numerics import gpu
from nearfar.dr_tasks.quality import assessment
from nearfar.dr_tasks.spaces.distances import distances
from nearfar.dr_tasks.spaces.space import Space

pytestmark = pytest.mark.skipif(not gpu.present(), reason="needs an NVIDIA GPU and PyTorch")


@pytest.fixture
def on_both(monkeypatch):
    """Runs a function with the GPU and without, and checks that each ran where it should."""

    def run(work):
        sent, calls = gpu.sent, []
        monkeypatch.setattr(gpu, "sent", lambda rows: calls.append(1) or sent(rows))
        with_gpu, used = work(), len(calls)
        monkeypatch.setenv("NEARFAR_GPU", "0")
        without = work()
        assert len(calls) == used > 0
        return with_gpu, without

    return run


def bank(items, pixels):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(items, 8)) @ rng.normal(size=(8, 300)) + rng.normal(size=(items, 300))
    rows[1] = rows[0]
    return np.clip(128 + 30 * rows, 0, 255).astype(np.uint8) if pixels else rows.astype(np.float32)


def test_distances_of_pixels_are_identical(on_both):
    rows = np.random.default_rng(0).integers(256, size=(1000, 5001), dtype=np.uint8)
    rows[0], rows[1], rows[2] = 0, 255, 255
    rows.flags.writeable = False
    np.testing.assert_array_equal(*on_both(lambda: distances(rows[:300], rows, "euclidean")))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_other_distances_agree_to_their_rounding(metric, on_both):
    rows = bank(4000, False)
    with_gpu, without = on_both(lambda: distances(rows[:300], rows, metric))
    np.testing.assert_allclose(with_gpu, without, rtol=1e-11)
    np.testing.assert_allclose(with_gpu, cdist(rows[:300], rows, metric), rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("search", ["exact", "cells"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_graph_is_the_same(search, metric, on_both):
    space = Space(bank(20_000, metric == "euclidean"), metric)
    with_gpu, without = on_both(lambda: neighbour_graph(space, 15, Threads(), search))
    np.testing.assert_array_equal(with_gpu.indices, without.indices)
    assert with_gpu.recall == without.recall


@pytest.mark.parametrize("queries", [None, 1000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_scores_are_the_same(queries, metric, on_both, monkeypatch):
    monkeypatch.setattr(assessment, "SCORES", [score for score in assessment.SCORES if not score.function])
    rows, sampling = bank(20_000, metric == "euclidean"), assessment.Sampling(10, queries, False)
    maps = [rows[:, :2].astype(float)]
    with_gpu, without = on_both(
        lambda: assessment.assess_maps(Space(rows, metric), maps, Threads(), sampling)[0]
    )
    assert with_gpu.scores == pytest.approx(without.scores, rel=0, abs=0 if metric == "euclidean" else 1e-10)


def saved_model(library, folder):
    """With random weights, so that nothing is fetched."""
    if library == "timm":
        timm = pytest.importorskip("timm")
        timm.models._hub.save_for_hf(timm.create_model("resnet18"), folder, safe_serialization=True)
    else:
        transformers = pytest.importorskip("transformers")
        transformers.ViTModel(transformers.ViTConfig(hidden_size=96, num_hidden_layers=2)).save_pretrained(
            folder
        )
        transformers.ViTImageProcessor().save_pretrained(folder)
    return models.find_model(str(folder))


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_model_encodes_as_on_the_cpu_from_several_threads(library, tmp_path, monkeypatch):
    import torch

    model = saved_model(library, tmp_path)
    pictures = np.random.default_rng(0).integers(256, size=(4, 8, 256, 256, 3), dtype=np.uint8)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with ThreadPoolExecutor(4) as pool:
        with_gpu = np.stack(list(pool.map(model.encode, pictures)))
    assert torch.cuda.max_memory_allocated() > before and torch.backends.cudnn.allow_tf32
    monkeypatch.setattr(models, "best_device", lambda: "cpu")
    without = np.stack([model.encode(batch) for batch in pictures])
    np.testing.assert_allclose(with_gpu, without, atol=2e-5 * np.abs(without).max())
