"""Preprocessing and encoders, and their replay on new items."""

import numpy as np
import pytest
from banks import bank_of, space_of, store_in
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.spaces.checks import Names
from nearfar.dr_tasks.spaces.preprocess import fit_steps
from nearfar.errors import BadInput
from nearfar.flows.stored.replay import replay

X = np.random.default_rng(0).lognormal(size=(60, 5))


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path)


def stepped(x, *steps):
    """In blocks of a few rows."""
    return fit_steps(x, steps, Threads(1, 2**12), Names())[0][:]


@given(st.integers(0, 99), st.sampled_from([0, 1e6]), st.sampled_from([1e-12, 1, 1e12]))
def test_z_is_the_standard_score_at_any_offset_and_scale(seed, offset, scale):
    x = np.random.default_rng(seed).normal(size=(50, 4))
    assert np.allclose(stepped((x + offset) * scale, "z"), StandardScaler().fit_transform(x), atol=1e-8)


def test_steps_apply_in_the_order_given():
    assert np.allclose(stepped(X, "log", "centre"), np.log(X) - np.log(X).mean(axis=0))
    assert np.allclose(stepped(X, "log1p"), np.log(1 + X))
    assert np.allclose(stepped(X, "double-centre"), X - X.mean(0) - X.mean(1, keepdims=True) + X.mean())


def test_sparse_data_stays_sparse_with_the_distances_of_the_dense():
    counts = np.random.default_rng(0).poisson(0.4, (50, 30))
    counts[:, 3] = 2
    found = stepped(sparse.csr_array(counts), "log1p", "z")
    assert np.allclose(pdist(found.toarray()), pdist(StandardScaler().fit_transform(np.log1p(counts))))
    expected = TfidfTransformer(norm=None).fit_transform(counts).toarray()
    assert np.allclose(stepped(sparse.csr_array(counts), "tfidf").toarray(), expected)
    with pytest.raises(BadInput, match="sparse"):
        stepped(sparse.csr_array(counts), "centre")


def test_a_constant_feature_becomes_0_with_a_warning(store):
    space = space_of(store, np.column_stack([X, np.full(60, 0.1)]), preprocess="z")
    assert not space.rows[:][:, 5].any()
    assert "column 5" in space.warnings[0]


def test_log_refuses_a_zero_by_its_column(store, tmp_path):
    (tmp_path / "t.csv").write_text("iron,zinc\n1,2\n3,4\n5,0\n7,9\n8,1\n")
    with pytest.raises(BadInput, match=r"column 'zinc' has 0 in row 2"):
        space_of(store, tmp_path / "t.csv", preprocess="log")


def test_outliers_are_dropped_and_recorded_before_later_steps_are_fitted(store):
    x = np.random.default_rng(0).normal(size=(60, 5))
    x[[7, 40]] += 50
    space = space_of(store, x, preprocess="outliers,z")
    assert np.setdiff1d(range(60), space.kept).tolist() == [7, 40]
    assert "(2 of 60): 7, 40" in space.notes[-1]
    assert np.allclose(space.rows[:], StandardScaler().fit_transform(x[space.kept]))


def test_new_items_get_the_fitted_means_and_scales(store):
    space = space_of(store, X[:40], preprocess="log,z")
    found = replay(space, bank_of(store, X[40:]), store, Threads(1))[:]
    assert np.allclose(found, StandardScaler().fit(np.log(X[:40])).transform(np.log(X[40:])))


def test_a_space_that_changes_nothing_copies_nothing_and_ignores_labels(store, tmp_path):
    plain = space_of(store, X)
    (tmp_path / "labels.txt").write_text("a\nb\n" * 30)
    assert space_of(store, X, label=tmp_path / "labels.txt").ref == plain.ref
    assert len(store.refs("segments")) == 1


@pytest.fixture
def photos(tmp_path):
    """Crops of scikit-image's samples, in several sizes and formats."""
    from skimage import data

    (tmp_path / "photos").mkdir()
    for at, picture in enumerate([data.astronaut(), data.coffee(), data.chelsea(), data.camera()]):
        Image.fromarray(picture[: 290 + 3 * at]).save(tmp_path / f"photos/{at}.png")
        Image.fromarray(picture[:, : 281 + at]).save(tmp_path / f"photos/{at}.jpg")
    Image.fromarray(data.rocket()).resize((2560, 1708)).save(tmp_path / "photos/large.jpg")
    return tmp_path / "photos"


def test_photos_as_pixels_come_with_the_advice_to_use_an_encoder(store, photos):
    assert "--encoder timm/resnet18.a1_in1k" in space_of(store, photos).warnings[0]
    assert not space_of(store, photos, encoder="hog").warnings


def test_hog_is_scikit_images(store):
    from skimage.feature import hog

    images = np.random.default_rng(0).integers(0, 256, (5, 64, 64), np.uint8)
    assert np.allclose(
        space_of(store, images, encoder="hog").rows[:], [hog(i, 9, (8, 8), (2, 2)) for i in images], atol=1e-3
    )


def test_editing_an_encoder_gives_a_new_space_and_no_placing_on_the_old(store, photos, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    spaces = []
    for summary in ("mean", "max"):
        (tmp_path / "my_encoder.py").write_text(
            f"def encode(images):\n    return images.{summary}(axis=(1, 2))\n"
        )
        spaces.append(space_of(store, photos, encoder="my_encoder:encode"))
    assert (spaces[0].rows[:] < spaces[1].rows[:]).all()
    with pytest.raises(BadInput, match="has changed"):
        replay(spaces[0], bank_of(store, photos), store, Threads(1))


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_resnet_features_are_timms_own_of_the_original_files(store, photos):
    timm, torch = (
        pytest.importorskip("timm", reason="needs the extra `features`"),
        pytest.importorskip("torch"),
    )
    space = space_of(store, photos, encoder="timm/resnet18.a1_in1k")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.inference_mode():
        expected = model(
            torch.stack([prepare(Image.open(p).convert("RGB")) for p in sorted(photos.iterdir())])
        )
    found = cosines(space.rows[:], expected.numpy())
    assert found[:-1].min() > 0.999 and found[-1] > 0.995  # only the last is reduced while decoding


def test_a_hugging_face_model_gives_its_own_features(store, photos):
    transformers = pytest.importorskip("transformers", reason="needs the extra `features`")
    name = "facebook/dinov2-small"
    space = space_of(store, photos, encoder=name, limit=4)
    images = [Image.open(path).convert("RGB") for path in sorted(photos.iterdir())[:4]]
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(images=images, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output.detach().numpy()
    assert cosines(space.rows[:], expected).min() > 0.99
