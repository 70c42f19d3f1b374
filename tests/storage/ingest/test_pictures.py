"""The pixels that image files give, against other decoders."""

import csv
import shutil
import struct
import warnings
import zlib

import numpy as np
import png
import pytest
import tifffile
from banks import bank_of, pictures, store_in
from PIL import Image, ImageOps, PngImagePlugin

from nearfar.errors import BadInput
from nearfar.storage.readers.images.pictures import Frame, decode, opened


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
            with (folder / name).open("rb") as stream:
                picture, white = decode(opened(stream), 0, Frame(*expected.shape[1::-1], 3, 8))[0], 255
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
    from pillow_heif import from_pillow

    (tmp_path / "in").mkdir()
    grey = Image.new("L", (32, 24), 120)
    for name, mode in {
        "a.PNG": "L", "b.JPG": "RGB", "c.jpeg": "CMYK", "d.webp": "RGB", "e.bmp": "P", "f.pgm": "L",
        "g.tif": "RGBA", "i.png": "LA", "j.gif": "P",
    }.items():  # fmt: skip
        grey.convert(mode).save(tmp_path / "in" / name)
    from_pillow(grey.convert("RGB")).save(tmp_path / "in/h.HEIC")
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


RAMP = np.arange(6 * 8 * 4).reshape(6, 8, 4)
GREY = RAMP[..., :1]
# The values that are written, tifffile's options, and the pixels that they mean.
TIFFS = {
    "uint32": ((GREY * 2**24).astype("u4"), {}, GREY * 2**24),
    "int8": ((GREY - 100).astype("i1"), {}, GREY - 100),
    "int16": ((GREY * -100).astype("i2"), {}, GREY * -100),
    "float64": (GREY / 4 - 9, {}, GREY / 4 - 9),
    "float16": ((GREY / 4).astype("f2"), {}, GREY / 4),
    "16 bits, white is 0": ((GREY * 300).astype("u2"), {"photometric": "miniswhite"}, 65535 - GREY * 300),
    "8 bits, white is 0": (GREY.astype("u1"), {"photometric": "miniswhite"}, 255 - GREY),
    "1 bit": (GREY % 8 > 0, {"photometric": "minisblack"}, 255 * (GREY % 8 > 0)),
    "RGB floats": (RAMP[..., :3].astype("f4"), {"photometric": "rgb"}, RAMP[..., :3]),
    "2 channels": (RAMP[..., :2].astype("u2"), {"planarconfig": "contig"}, RAMP[..., :2]),
    "4 channels": (RAMP.astype("u1"), {"planarconfig": "contig", "extrasamples": [0] * 3}, RAMP),
    "4 planes": (np.moveaxis(RAMP, 2, 0).astype("u2"), {"planarconfig": "separate"}, RAMP),
    "LZW": (RAMP[..., :3].astype("u1"), {"photometric": "rgb", "compression": "lzw"}, RAMP[..., :3]),
    "CMYK": ((RAMP * [1, 1, 1, 0]).astype("u1"), {"photometric": "separated"}, 255 - RAMP[..., :3]),
    "turned": (GREY.astype("u2"), {"extratags": [(274, "H", 1, 6)]}, np.rot90(GREY, -1)),
    "clear": (
        np.dstack([GREY, 255 * (GREY > 90)]).astype("u1"),
        {"extrasamples": ["unassalpha"]},
        np.where(GREY > 90, GREY, 255),
    ),
    "palette": (
        GREY.astype("u1"),
        {"photometric": "palette", "colormap": np.outer([257, 0, 257], np.arange(256)).astype("u2")},
        GREY * [1, 0, 1],
    ),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_of_any_type_gives_the_values_that_it_means(tmp_path, store, kind):
    values, options, expected = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", values.squeeze(), **{"photometric": "minisblack", **options})
    bank = bank_of(store, tmp_path / "a.tif")
    np.testing.assert_array_equal(pictures(bank)["a.tif"], expected)
    assert bank.thumbnails(slice(1)).shape[3] in (1, 3)


def test_the_reduced_levels_of_a_pyramid_are_no_items(tmp_path, store):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for value in (10, 20):
            for side in (32, 16, 8):
                file.write(np.full((side, side), value, "u1"), subfiletype=int(side < 32))
    found = pictures(bank_of(store, tmp_path / "a.tif"))
    assert {name: (one.shape[0], one.max()) for name, one in found.items()} == {
        "a.tif#1": (32, 10),
        "a.tif#2": (32, 20),
    }


def test_an_orientation_counts_wherever_a_file_gives_it(tmp_path, store):
    (folder := tmp_path / "in").mkdir()
    lying = Image.fromarray(np.kron([[40, 90, 140, 190], [240, 190, 20, 60]], np.ones((16, 16))).astype("u1"))
    (exif := Image.Exif())[274] = 6
    xmp = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    profile = f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}\n"
    for name, key, text in (("xmp", "XML:com.adobe.xmp", xmp), ("raw", "Raw profile type exif", profile)):
        (info := PngImagePlugin.PngInfo()).add_itxt(key, text)
        lying.save(folder / f"{name}.png", pnginfo=info)
    lying.save(folder / "xmp.jpg", xmp=xmp.encode(), quality=100)
    lying.save(folder / "late.png")
    chunk, plain = b"eXIf" + exif.tobytes()[6:], (folder / "late.png").read_bytes()
    late = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (folder / "late.png").write_bytes(plain[:-12] + late + plain[-12:])
    # XResolution as text, where a fraction is due.
    tags = struct.pack(">HHIH2x", 274, 3, 1, 6) + struct.pack(">HHI4s", 282, 2, 3, b"72")
    lying.save(folder / "odd.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + tags + bytes(4), quality=100)
    bank = bank_of(store, folder, strict=True)
    assert (bank.items, bank.warnings) == (5, [])
    for name, picture in pictures(bank).items():
        np.testing.assert_allclose(picture[..., 0], np.rot90(np.asarray(lying), -1), atol=1, err_msg=name)


def test_a_grey_palette_leaves_a_bank_grey(tmp_path, store):
    (tmp_path / "in").mkdir()
    grey = Image.fromarray(GREY[..., 0].astype("u1"))
    grey.save(tmp_path / "in/a.png")
    grey.convert("P").save(tmp_path / "in/b.png")
    assert all(np.array_equal(one, GREY) for one in pictures(bank_of(store, tmp_path / "in")).values())
    ImageOps.colorize(grey, "red", "blue").convert("P").save(tmp_path / "in/c.png")
    assert bank_of(store, tmp_path / "in").image_shape == (6, 8, 3)


def test_reading_neither_changes_nor_needs_the_hosts_settings(tmp_path, store, monkeypatch):
    def settings():
        filters = [one for one in warnings.filters if "PIL" in str(one)]
        return Image.MAX_IMAGE_PIXELS, filters, csv.field_size_limit()

    for name in ("a.png", "b.jpg", "c.tif"):
        Image.new("L", (30, 30)).save(tmp_path / name)
    (tmp_path / "a.csv").write_text("file\na.png\nb.jpg\nc.tif\n")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    limit = csv.field_size_limit(3)
    try:
        assert bank_of(store, tmp_path / "a.csv", strict=True).items == 3
        assert settings() == (100, [], 3)
    finally:
        csv.field_size_limit(limit)
