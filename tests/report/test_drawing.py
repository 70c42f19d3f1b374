"""The palette, the alignment and the curves, against independent formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgba_array
from scipy import linalg, stats
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab

from nearfar.report.drawing import diagnostics, palette
from nearfar.report.drawing.picture import picture, turn
from nearfar.report.drawing.scatter import shortened
from nearfar.storage.core.records import Result

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protan": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deutan": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritan": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}


def seen(colours, vision):
    rgb = to_rgba_array(colours)[:, :3]
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    linear = np.clip(linear @ np.transpose(VISIONS[vision]), 0, 1)
    return rgb2lab(np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))


@pytest.mark.parametrize("vision", VISIONS)
def test_any_two_of_a_hundred_classes_differ_in_shape_or_clearly_in_colour(vision):
    colours, shapes = map(np.array, zip(*map(palette.style, range(100)), strict=True))
    assert pdist(seen(colours[:20], vision)).min() > 10
    for shape in set(shapes):
        assert pdist(seen(colours[shapes == shape], vision)).min() > 10


@given(st.integers(0, 2**32 - 1))
def test_maps_are_aligned_by_the_orthogonal_procrustes_rotation(seed):
    points, onto = np.random.default_rng(seed).normal(size=(2, 30, 2))
    result = Result(name="a", method="tsne", source="", space="", dims=2, status="done")
    expected = linalg.orthogonal_procrustes(points - points.mean(0), onto - onto.mean(0))[0]
    np.testing.assert_allclose(turn(result, points, onto), expected, atol=1e-9)


def test_items_on_one_node_are_spread_but_stay_nearest_to_it():
    nodes = np.random.default_rng(0).integers(0, 5, (400, 2)).astype(float)
    drawing = picture(nodes)
    assert len(np.unique(drawing.points, axis=0)) == 400
    np.testing.assert_array_equal(drawing.points.round(), nodes)
    assert drawing.note


@pytest.mark.parametrize("dims", [1, 2, 30, 16384])
def test_the_chi_curves_are_scipys(dims):
    line, chi = diagnostics.chi_density(dims), stats.chi(dims)
    np.testing.assert_allclose(line.y, chi.mean() * chi.pdf(line.x * chi.mean()), rtol=1e-6)


def test_long_names_in_a_figure_keep_what_tells_them_apart():
    names = [f"{'folder/' * 8}{side} wall{'/scan' * 8}" for side in ("east", "west")]
    assert shortened(names, 12) == ["…east wall/…", "…west wall/…"]
    assert shortened(["short", "a" * 20 + "z"], 7) == ["short", "aaa…aaz"]
