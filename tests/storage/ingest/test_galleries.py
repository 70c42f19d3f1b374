"""Image files in folders, archives, manifests and Parquet."""

import errno
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from banks import bank_of, space_of, store_in
from PIL import Image, ImageOps
from sources import read, said

from nearfar.errors import BadInput
from nearfar.storage.readers.images import archives, entries
from nearfar.storage.readers.locations import File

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


def test_coil_as_a_folder_a_zip_and_a_tar_is_one_bank(data, tmp_path):
    names = [f"obj{thing}__{pose}.png" for thing in (1, 2, 10) for pose in range(12)]
    (tmp_path / "coil").mkdir()
    for name in names:
        shutil.copy(data / "coil-20-proc" / name, tmp_path / "coil")
    banks = [bank_of(store_in(tmp_path), tmp_path / "coil")]
    for kind in ("zip", "tar", "gztar", "xztar"):
        archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path, "coil")
        banks.append(bank_of(store_in(tmp_path / kind), archive))
    expected = [np.asarray(Image.open(tmp_path / "coil" / name)).ravel() for name in names]
    assert len({bank.ref for bank in banks}) == 1
    assert all(np.array_equal(bank.rows[:], expected) for bank in banks)
    assert banks[0].labels.tolist() == ["1"] * 12 + ["2"] * 12 + ["10"] * 12


def test_the_named_coil_set_has_every_object_and_pose_in_order(data):
    items = read("coil-20")
    assert items.labels.astype(int).tolist() == np.repeat(np.arange(1, 21), 72).tolist()
    assert items.columns["pose"].tolist() == list(range(72)) * 20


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
    pyarrow.parquet.write_table(table.drop_columns("image"), tmp_path / "data/!about.parquet")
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


def put(path, pixels=PIXELS[0]):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(pixels))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_each_manifest_takes_its_paths_from_its_own_folder(tmp_path, store):
    for first, split in ((0, "test"), (3, "train")):
        for at in range(3):
            put(tmp_path / f"in/{split}/{at}.png", PIXELS[first + at])
        rows = [{"file_name": f"{at}.png", "label": split} for at in range(3)]
        (tmp_path / f"in/{split}/metadata.jsonl").write_text(lines(rows))
    for source in (tmp_path / "in/*/metadata.jsonl", tmp_path / "in"):
        bank = bank_of(store, source)
        assert np.array_equal(bank.rows[:], PIXELS[:6].reshape(6, -1))
        assert bank.ids.tolist() == [f"{split}/{at}.png" for split in ("test", "train") for at in range(3)]
        assert bank.labels.tolist() == ["test"] * 3 + ["train"] * 3


def test_metadata_beside_the_images_describes_those_that_it_names(tmp_path):
    for name in ("a", "b", "c"):
        put(tmp_path / f"train/{name}.png")
    (tmp_path / "train/metadata.csv").write_text(
        "file_name,label,year\nc.png,fly,1999\na.png,ant,2001\nx.png,bee,1\n"
    )
    items = read(tmp_path)
    assert items.labels.tolist() == ["ant", "", "fly"]
    assert "train/x.png" in items.warnings[0]
    assert read(tmp_path, label="Year").labels.tolist() == ["2001", "", "1999"]
    assert read(tmp_path, label="year").columns["label"].tolist() == ["ant", "", "fly"]


@pytest.mark.parametrize(
    ("folders", "labels", "splits"),
    [
        (
            ["test/images", "train/ant/images", "train/bee/images"],
            ["", "ant", "bee"],
            ["test", "train", "train"],
        ),
        (["seg_test/ant", "seg_train/bee"], ["ant", "bee"], ["seg_test", "seg_train"]),
        (["seg_pred/seg_pred", "seg_train/seg_train/bee"], ["", "bee"], ["seg_pred", "seg_train"]),
        (["all/train2017", "all/val2017"], None, ["train2017", "val2017"]),
        (["bus", "train"], ["bus", "train"], None),
        (["test_tube", "train_station"], ["test_tube", "train_station"], None),
        (["val/bus", "val/train"], ["bus", "train"], ["val", "val"]),
    ],
)
def test_folders_that_name_a_split_or_hold_images_are_no_classes(tmp_path, folders, labels, splits):
    for folder in folders:
        put(tmp_path / folder / "0.png")
    items = read(tmp_path)
    found = [None if one is None else one.tolist() for one in (items.labels, items.columns.get("split"))]
    assert found == [labels, splits]


@pytest.mark.parametrize("failing", [0, 12], ids=["surveying", "decoding"])
@pytest.mark.parametrize("whole", [True, False], ids=["read whole", "read by the decoder"])
def test_a_failed_read_ends_the_run_and_is_no_fault_of_the_image(folder, store, monkeypatch, failing, whole):
    real_open, opened = File.open, []

    class Failing(io.BytesIO):
        def read(self, size=-1):
            raise OSError(errno.EIO, "Input/output error")

    def flaky(file):
        opened.append(file)
        return Failing() if len(opened) == failing + 3 else real_open(file)

    monkeypatch.setattr(File, "open", flaky)
    monkeypatch.setattr(entries, "WHOLE_UP_TO", entries.WHOLE_UP_TO if whole else 0)
    with pytest.raises(BadInput, match=r"Cannot read .*img 3.*Input/output error"):
        bank_of(store, folder)
    bank = bank_of(store, folder)
    assert bank.warnings == []
    assert np.array_equal(bank.rows[:], PIXELS.reshape(12, -1))


def test_a_zip_is_read_as_zipfile_reads_it_and_a_damaged_member_is_skipped(tmp_path, store, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # so that it writes the records of a vast archive
    methods = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.comment = b"a remark"
        for at, method in enumerate(methods * 2):
            archive.writestr(f"pets/\u00e9{at}.png", encoded(PIXELS[at]), method)
    damaged = packed.getvalue().replace(encoded(PIXELS[4]), encoded(PIXELS[4])[:-1] + b"!")
    (tmp_path / "a.zip").write_bytes(b"#!/bin/sh\n" + damaged)
    bank = bank_of(store, tmp_path / "a.zip")
    assert np.array_equal(bank.rows[:], np.delete(PIXELS[:8], 4, 0).reshape(7, -1))
    assert "\u00e94.png (Bad CRC" in bank.warnings[0]


def test_a_tar_is_listed_once_and_its_hard_links_are_images(folder, tmp_path, store, monkeypatch):
    (folder / "dogs/twin.png").hardlink_to(folder / NAMES[0])
    archive = shutil.make_archive(tmp_path / "a", "gztar", folder)
    first = bank_of(store, archive)
    assert np.array_equal(first.rows[:], PIXELS[[*range(12), 0]].reshape(13, -1))
    monkeypatch.setattr(archives, "_tar_members", None)
    assert bank_of(store, archive).ref == first.ref
    assert bank_of(store, archive, limit=3).items == 3


WEIGHING = """
import sys, tracemalloc
from nearfar.storage.readers import items, listings, sources
from nearfar.storage.readers.images import archives
from nearfar.storage.reading import Reading

def listed(path):
    return len(sources.read_source(sources.locate(Reading(path=path), False), None).ids)

items.BATCH = listings.BATCH = archives.BATCH = 50
for path in sys.argv[1:]:
    listed(path)  # loads the modules that it needs
    tracemalloc.start()
    print(listed(path), tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
"""


def test_a_listing_holds_no_python_object_for_each_file(tmp_path):
    (tmp_path / "in").mkdir()
    for at in range(1200):
        (tmp_path / f"in/{at}.png").touch()
    paths = [
        tmp_path / "in",
        *(shutil.make_archive(tmp_path / "a", kind, tmp_path / "in") for kind in ("zip", "tar")),
    ]
    # In a process of its own, where no other thread allocates.
    done = subprocess.run(
        [sys.executable, "-c", WEIGHING, *paths], capture_output=True, text=True, check=True
    )
    counts, peaks = np.loadtxt(done.stdout.splitlines()).T
    assert counts.tolist() == [1200] * 3
    assert (peaks < 300 * counts).all()


@pytest.fixture
def beside(tmp_path):
    """Parquet with images, vectors and other columns. One image is broken."""
    vectors = np.random.default_rng(1).normal(size=(12, 32))
    images = [
        {"bytes": encoded(pixels) if at != 5 else b"?", "path": None} for at, pixels in enumerate(PIXELS)
    ]
    columns = {
        "image": images,
        "label": ["ant", "bee"] * 6,
        "year": range(2000, 2012),
        "vector": vectors.tolist(),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet", 5)
    return tmp_path / "a.parquet", vectors


def test_the_images_beside_chosen_vectors_become_thumbnails(beside, store):
    path, vectors = beside
    assert "--variable vector" in said(read(path))
    bank = bank_of(store, path, variable="vector", sample=11)
    chosen = bank.ids.astype(int)
    assert (bank.kind, bank.image_shape, list(bank.columns)) == ("features", None, ["year"])
    assert np.array_equal(bank.rows[:], vectors[chosen])
    expected = [np.asarray(ImageOps.fit(Image.fromarray(PIXELS[at]), (64, 64))) * (at != 5) for at in chosen]
    assert np.array_equal(bank.thumbnails(slice(None))[..., 0], expected)
    assert "Unreadable images are black: 5." in bank.warnings
    assert np.array_equal(bank_of(store, path, like=bank).rows[:], vectors)


def test_the_images_that_a_table_of_vectors_names_become_thumbnails(folder, store):
    rows = [{"path": name, "vector": [at, at % 5]} for at, name in enumerate(NAMES)]
    (folder / "a.jsonl").write_text(lines(rows))
    before = bank_of(store, folder / "a.jsonl", variable="vector")
    assert before.rows[:].tolist() == [row["vector"] for row in rows]
    put(folder / NAMES[0], PIXELS[7])
    after = bank_of(store, folder / "a.jsonl", variable="vector")
    assert np.array_equal(after.thumbnails(slice(1)), before.thumbnails(slice(7, 8)))


def test_options_on_embedded_images_are_obeyed_or_refused(beside, folder):
    path = beside[0]
    dropped = read(path, drop=["image", "year"])
    assert (dropped.rows.shape, dropped.thumbnails) == ((12, 32), None)
    assert read(path, input="text", variable="label").feature_names == ["ant", "bee"]
    shutil.copy(path, folder)
    for source, options, message in [
        (path, {"drop": "colour"}, "Unknown column 'colour'"),
        (path, {"variable": "vectors"}, "Did you mean 'vector'"),
        (path, {"variable": "image", "drop": "image"}, "both name"),
        (path, {"missing": "drop"}, "--missing drop does not apply"),
        (folder, {"variable": "image"}, "--variable image does not apply"),
        (folder, {"drop": "image"}, "--drop image does not apply"),
    ]:
        with pytest.raises(BadInput, match=message):
            read(source, **options)


@pytest.mark.parametrize(
    "options", [{"variable": "x"}, {"input": "text"}, {"missing": "drop"}, {"strict": True}]
)
def test_a_stored_bank_takes_no_option(folder, store, options):
    with pytest.raises(BadInput, match=f"taken as it is, so --{next(iter(options))}"):
        bank_of(store, bank_of(store, folder).ref, **options)
