"""The pixels that image files give, against other decoders."""

import shutil
import struct
import zlib

import numpy as np
import png
import pytest
import tifffile
from banks import bank_of, pictures, store_in
from PIL import Image

from nearfar.errors import BadInput


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path)


def on_white(path):
    """By pypng, on a scale of 0 to 1."""
    reader = png.Reader(bytes=path.read_bytes())
    reader.preamble()
    reader.sbit = None  # a hint to viewers, by which pypng would drop bits
    width, height, rows, info = reader.asRGBA()
    values = np.array(list(rows), float).reshape(height, width, 4) / (2 ** info["bitdepth"] - 1)
    return values[..., :3] * values[..., 3:] + 1 - values[..., 3:]


def test_every_pngsuite_image_has_the_pixels_that_another_decoder_gives(data, store):
    folder = data / "formats/pngsuite"
    together = pictures(bank_of(store, folder, strict=True))
    assert len(together) == 161
    for name, picture in together.items():
        expected, white = on_white(folder / name), 65535
        if expected.shape != picture.shape:
            picture, white = pictures(bank_of(store, folder / name))[name], 255
        tolerance = 0.51 / (65535 if name.endswith("16.png") else 255)
        assert np.abs(picture / white - expected).max() <= tolerance, name


def test_photos_stand_upright_under_all_eight_exif_orientations(data, store):
    bank = bank_of(store, data / "formats/jpeg-exif", size="40x60")
    upright = np.asarray(Image.open(data / "formats/jpeg-exif/Portrait_1.jpg").resize((40, 60)), float)
    assert all(np.abs(picture - upright).mean() < 2 for picture in pictures(bank).values())
    assert "from 1200x1800 to 40x60" in bank.notes[-2]


def test_cmyk_becomes_rgb(data, store):
    path = data / "formats/jpeg-cmyk/pil_sample_cmyk.jpg"
    inks = np.asarray(Image.open(path)) / 255
    (picture,) = pictures(bank_of(store, path)).values()
    assert np.abs(picture - 255 * (1 - inks[..., :3]) * (1 - inks[..., 3:])).max() <= 1


def test_16_bit_tiffs_keep_every_bit(data, store):
    for path in (data / "formats/tiff-16bit").glob("*.tif*"):
        (picture,) = pictures(bank_of(store, path)).values()
        assert picture.dtype == np.uint16
        assert np.array_equal(picture, np.atleast_3d(tifffile.imread(path))[..., :3])


def test_8_and_16_bit_files_share_one_scale(tmp_path, store):
    (tmp_path / "in").mkdir()
    ramp = np.arange(256).reshape(16, 16)
    Image.fromarray(ramp.astype(np.uint8)).save(tmp_path / "in/a.png")
    Image.fromarray((ramp * 257).astype(np.uint16)).save(tmp_path / "in/b.png")
    Image.fromarray((ramp * 257).astype(np.uint16)).save(tmp_path / "in/c.pgm")
    assert all(
        np.array_equal(one[..., 0], ramp * 257) for one in pictures(bank_of(store, tmp_path / "in")).values()
    )


def test_floating_point_tiffs_are_never_clipped(tmp_path, store):
    values = np.random.default_rng(0).normal(0, 1e4, (5, 9, 7)).astype(np.float32)
    tifffile.imwrite(tmp_path / "stack.tif", values, photometric="minisblack")
    bank = bank_of(store, tmp_path / "stack.tif")
    assert np.array_equal(bank.rows[:], values.reshape(5, -1))
    assert np.ptp(bank.thumbnails(slice(1))) == 255


def test_each_page_of_a_tiff_is_an_item(data, store):
    bank = bank_of(store, data / "formats/tiff-multipage")
    assert bank.ids.tolist()[:3] == [
        "multipage-mmap.tiff#1",
        "multipage-mmap.tiff#2",
        "multipage-mmap.tiff#3",
    ]
    assert (bank.items, bank.image_shape[:2]) == (6, (10, 10))
    assert "2 sizes" in bank.warnings[0]
    image = Image.open(data / "formats/tiff-multipage/multipage-mmap.tiff")
    image.seek(1)
    assert np.array_equal(
        pictures(bank)["multipage-mmap.tiff#2"][..., 0], np.asarray(image.convert("RGB"))[..., 0]
    )


def test_all_formats_and_colour_spaces_meet_in_one_bank(tmp_path, store):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    (tmp_path / "in").mkdir()
    grey = Image.new("L", (32, 24), 120)
    for name, mode in {
        "a.PNG": "L", "b.JPG": "RGB", "c.jpeg": "CMYK", "d.webp": "RGB", "e.bmp": "P", "f.pgm": "L",
        "g.tif": "RGBA", "h.HEIC": "RGB", "i.png": "LA", "j.gif": "P",
    }.items():  # fmt: skip
        grey.convert(mode).save(tmp_path / "in" / name)
    bank = bank_of(store, tmp_path / "in", strict=True)
    assert (bank.items, bank.image_shape) == (10, (24, 32, 3))
    assert np.abs(bank.rows[:].astype(int) - 120).max() <= 2


def test_large_photos_are_reduced_and_keep_an_undistorted_thumbnail(tmp_path, store):
    (tmp_path / "in").mkdir()
    photo = Image.new("RGB", (1200, 600), "blue")
    photo.paste("red", (290, 0, 910, 600))
    photo.save(tmp_path / "in/a.jpg")
    bank = bank_of(store, tmp_path / "in")
    assert bank.image_shape == (64, 64, 3)
    assert pictures(bank)["a.jpg"][32, 0, 2] > 240
    assert bank.thumbnails(slice(None))[..., 0].min() > 200


def test_an_image_past_the_limit_is_refused_by_its_header(data, tmp_path, store):
    (tmp_path / "in").mkdir()
    original = (data / "formats/pngsuite/basn0g08.png").read_bytes()
    shutil.copy(data / "formats/pngsuite/basn0g08.png", tmp_path / "in")
    for side in (21_000, 100_000):
        header = b"IHDR" + struct.pack(">II", side, side) + original[24:29]
        huge = original[:12] + header + struct.pack(">I", zlib.crc32(header)) + original[33:]
        (tmp_path / "in/huge.png").write_bytes(huge)
        with pytest.raises(BadInput, match=r"huge.png has .* The limit for an image is 400,000,000"):
            bank_of(store, tmp_path / "in")
