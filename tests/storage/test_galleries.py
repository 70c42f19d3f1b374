"""Image files in folders, archives, manifests and Parquet."""

import io
import json
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from banks import bank_of, space_of, store_in
from PIL import Image

from nearfar.errors import BadInput
from nearfar.storage.readers.images import entries

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 12, 10), np.uint8)
NAMES = [f"{kind}/img {at} <é&>.png" for kind in ("cats", "dogs") for at in (1, 2, 3, 9, 10, 11)]


def encoded(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path)


@pytest.fixture
def folder(tmp_path):
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pets" / name).write_bytes(encoded(pixels))
    return tmp_path / "pets"


def test_a_folder_is_read_in_natural_order_with_subfolders_as_labels(folder, store):
    (folder / "__MACOSX").mkdir()
    for litter in (".DS_Store", "cats/Thumbs.db", "cats/._img 1.png", "__MACOSX/x.png"):
        (folder / litter).write_bytes(b"\0")
    bank = bank_of(store, folder)
    assert bank.ids.tolist() == NAMES
    assert bank.labels.tolist() == ["cats"] * 6 + ["dogs"] * 6
    assert np.array_equal(bank.rows[:], PIXELS.reshape(12, -1))
    assert bank.warnings == []


def test_coil_as_a_folder_a_zip_and_a_tar_is_one_bank(data, coil, tmp_path):
    banks = [bank_of(store_in(tmp_path), "coil-20")]
    for kind in ("zip", "tar", "gztar"):
        archive = shutil.make_archive(tmp_path / "coil", kind, data, "coil-20-proc")
        banks.append(bank_of(store_in(tmp_path / kind), archive))
    assert len({bank.ref for bank in banks}) == 1
    assert all(np.array_equal(bank.rows[:], coil[0]) for bank in banks)
    assert np.array_equal(banks[0].labels.astype(int), coil[1])


def test_a_glob_takes_the_files_that_match(folder, store):
    assert bank_of(store, f"{folder}/*/img 1*.png").ids.tolist() == [n for n in NAMES if "img 1" in n]


def test_a_truncated_image_is_skipped_by_name_and_labels_stay_aligned(folder, store, tmp_path):
    (folder / NAMES[1]).write_bytes(encoded(PIXELS[1])[:90])
    (folder / NAMES[7]).write_bytes(b"")
    (tmp_path / "labels.txt").write_text("\n".join("abcdefghijkl"))
    for _ in range(2):
        bank = bank_of(store, folder, label=tmp_path / "labels.txt")
        assert "".join(bank.labels) == "acdefgijkl"
        assert np.array_equal(bank.rows[:], np.delete(PIXELS, [1, 7], 0).reshape(10, -1))
        assert NAMES[1] in bank.warnings[0] and NAMES[7] in bank.warnings[0]
    (folder / NAMES[7]).unlink()
    with pytest.raises(BadInput, match=r"img 2 .*truncated"):
        bank_of(store, folder, strict=True)


def test_a_changed_file_gives_a_new_bank(folder, store):
    before = bank_of(store, folder)
    (folder / NAMES[0]).write_bytes(encoded(PIXELS[5]))
    after = bank_of(store, folder)
    assert after.ref != before.ref
    assert np.array_equal(after.rows[:1], before.rows[5:6])


def test_one_percent_of_change_costs_under_five_percent_of_the_first_run(tmp_path, store, monkeypatch):
    (tmp_path / "in").mkdir()
    rng, opened, real_open = np.random.default_rng(0), [], entries.Entry.open
    monkeypatch.setattr(entries.Entry, "open", lambda entry: opened.append(entry) or real_open(entry))

    def add(numbers):
        for at in numbers:
            (tmp_path / f"in/{at}.png").write_bytes(encoded(rng.integers(0, 256, (32, 32), np.uint8)))

    def totals():
        space = space_of(store, tmp_path / "in", encoder="hog")
        segments = [store.get(ref) for ref in store.refs("segments")]
        vectors = sum(one.attrs["items"] for one in segments if one.array("rows").shape[1] == space.features)
        size = sum(stat.size for kind in ("segments", "banks") for stat in store.files.stats(kind).values())
        return np.array([len(opened), vectors, size])

    add(range(0, 800, 2))
    first = totals()
    assert np.array_equal(totals(), first)
    add([101, 555])
    for at in (0, 400):
        (tmp_path / f"in/{at}.png").unlink()
    assert (totals() - first < 0.05 * first).all()
    assert bank_of(store, tmp_path / "in").ref == bank_of(store_in(tmp_path / "fresh"), tmp_path / "in").ref


def test_webdataset_shards_give_their_classes(tmp_path, store):
    for shard in range(2):
        with tarfile.open(tmp_path / f"shard-{shard}.tar", "w") as archive:
            for at in range(6 * shard, 6 * shard + 6):
                for suffix, content in ((".png", encoded(PIXELS[at])), (".cls", b"%d\n" % (at % 3))):
                    member = tarfile.TarInfo(f"{at:04}{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    bank = bank_of(store, f"{tmp_path}/shard-*.tar")
    assert np.array_equal(bank.rows[:], PIXELS.reshape(12, -1))
    assert "".join(bank.labels) == "012" * 4


def test_an_archive_writes_nothing_outside_the_store(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "a/b/odd.zip", "w") as archive:
        archive.writestr("../up.png", encoded(PIXELS[0]))
        archive.writestr("/root.png", encoded(PIXELS[1]))
    assert bank_of(store_in(tmp_path / "a/b"), tmp_path / "a/b/odd.zip").ids.tolist() == [
        "root.png",
        "up.png",
    ]
    assert not list(tmp_path.rglob("*.png"))


def test_an_archive_that_expands_past_the_limit_is_refused_by_its_listing(tmp_path, store):
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        archive.writestr("a.png", encoded(PIXELS[0]))
        archive.filelist[0].file_size = 2**31 - 2
    with pytest.raises(BadInput, match="expands to over"):
        bank_of(store, tmp_path / "big.zip")


def test_a_manifest_orders_the_images_and_brings_its_columns(folder, store):
    lines = [f"{NAMES[at].replace('/', chr(92))};{'ab'[at % 2]};{at},5" for at in (7, 0, 3, 2)]
    (folder / "list.csv").write_text("\n".join(["File;Kind;Price", *lines, "gone.png;a;1"]), "utf-8")
    bank = bank_of(store, folder / "list.csv", label="kind")
    assert np.array_equal(bank.rows[:], PIXELS[[7, 0, 3, 2]].reshape(4, -1))
    assert ("".join(bank.labels), bank.columns["Price"].tolist()) == ("baba", [7.5, 0.5, 3.5, 2.5])
    assert "gone.png" in bank.warnings[0]


def test_parquet_with_embedded_images_gives_the_names_of_its_classes(tmp_path, store):
    images = [{"bytes": encoded(pixels), "path": f"{at}.png"} for at, pixels in enumerate(PIXELS)]
    features = {"image": {"_type": "Image"}, "label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    table = pyarrow.table({"image": images, "label": [0, 1] * 6})
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    (tmp_path / "data").mkdir()
    for part in range(2):
        pyarrow.parquet.write_table(table[6 * part : 6 * part + 6], tmp_path / f"data/{part}.parquet", 4)
    bank = bank_of(store, tmp_path / "data")
    assert np.array_equal(bank.rows[:], PIXELS.reshape(12, -1))
    assert (bank.ids[11], bank.labels.tolist()) == ("11.png", ["cat", "dog"] * 6)
    assert bank_of(store, tmp_path / "data/1.parquet").items == 6


def test_a_sample_is_seeded_and_a_stored_bank_is_a_source(folder, store):
    bank = bank_of(store, folder, sample=5)
    chosen = [NAMES.index(name) for name in bank.ids]
    assert np.array_equal(bank.rows[:], PIXELS[chosen].reshape(5, -1))
    assert bank_of(store, folder, sample=5).ref == bank_of(store, bank.ref[:14]).ref == bank.ref


def test_a_folder_without_images_says_what_it_holds(tmp_path, store):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.pdf").write_text("")
    with pytest.raises(BadInput, match=r"holds no images.*1 \.pdf"):
        bank_of(store, tmp_path / "in")
