"""Sources in object stores, on a real S3 server."""

import io
import json
import os
import shutil

import fsspec
import h5py
import numpy as np
import pytest
import zarr
from banks import bank_of, store_in
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image
from pydantic import ValidationError
from seaweed import s3  # noqa: F401
from sources import read

from nearfar.errors import BadInput
from nearfar.storage.readers import remote
from nearfar.storage.readers.listings import files_under
from nearfar.storage.reading import Reading

X = np.random.default_rng(0).normal(size=(30, 4))
PIXELS = np.random.default_rng(0).integers(0, 256, (100, 6, 6), np.uint8)


@pytest.fixture
def bucket(s3):  # noqa: F811
    return s3


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


def saved_array():
    np.save(stream := io.BytesIO(), X)
    return stream.getvalue()


def test_arrays_are_read_in_every_format(bucket, tmp_path):
    (folder := tmp_path / "in").mkdir()
    np.save(folder / "a.npy", X)
    np.savez(folder / "a.npz", x=X)
    zarr.create_array(folder / "a.zarr", data=X, chunks=(7, 4))
    with h5py.File(folder / "a.h5", "w") as file:
        file["group/x"] = X
    bucket.fs.put(f"{folder}/", bucket.url, recursive=True)
    for name in ("a.npz", "a.h5", "a.zarr/", "*.npy"):
        np.testing.assert_array_equal(bank_of(store_in(tmp_path), f"{bucket.url}/{name}").rows[:], X)
    with pytest.raises(BadInput, match="nothing to read"):
        read(f"{bucket.url}/absent")


def test_a_glob_takes_the_same_files_as_in_a_folder(bucket, tmp_path):
    for name in ("trip [2024]/a.png", "trip [2024]/b/c.png", "trip [2024]/.hidden", "trip 2/d.png", "e.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"?")
        bucket.fs.pipe_file(f"{bucket.url}/{name}", b"?")
    for source in ("trip [2024]", "trip [2024]/*", "trip [2-3]", "*", "t*/b", "**/*.png", "*/*.png"):
        there, here = (
            sorted(files_under(f"{root}/{source}").names.tolist()) for root in (bucket.url, tmp_path)
        )
        assert there == here != [], source


@pytest.mark.parametrize("source", ["png", "tiff", "list.csv", "a.zip"])
def test_an_image_costs_one_request_and_a_repeat_none(bucket, tmp_path, source):
    kind = "tiff" if source == "tiff" else "png"
    files = {f"{kind}/{at % 10}/{at}.{kind}": encoded(pixels, kind) for at, pixels in enumerate(PIXELS)}
    if source == "a.zip":
        for name, data in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(data)
        bucket.fs.put_file(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in"), f"{bucket.url}/a.zip")
    else:
        bucket.fs.pipe({f"{bucket.url}/{name}": data for name, data in files.items()})
        bucket.fs.pipe_file(f"{bucket.url}/list.csv", "\n".join(["file", *files]).encode())
    for most in (1.1 * len(PIXELS), 6):
        bucket.requests.clear()
        bank = bank_of(store_in(tmp_path), f"{bucket.url}/{source}")
        assert len(bucket.requests) <= most
        numbers = [int(name.rpartition("/")[2].partition(".")[0]) for name in bank.ids]
        assert np.array_equal(bank.rows[:], PIXELS[numbers].reshape(100, -1))


def test_an_image_that_changes_the_foreseen_frame_gives_the_bank_of_a_local_folder(bucket, tmp_path):
    (tmp_path / "in").mkdir()
    for at, pixels in enumerate([*PIXELS[:5], np.dstack(PIXELS[:3])]):
        (tmp_path / f"in/{at}.png").write_bytes(encoded(pixels)[: 60 if at == 2 else None])
    bucket.fs.put(f"{tmp_path}/in/", bucket.url, recursive=True)
    there, here = bank_of(store_in(tmp_path / "a"), bucket.url), bank_of(store_in(tmp_path), tmp_path / "in")
    assert (there.ref, there.image_shape, there.items) == (here.ref, (6, 6, 3), 5)
    assert np.array_equal(there.rows[:], here.rows[:])


def test_an_expired_token_ends_the_run_and_marks_no_image(bucket, tmp_path):
    bucket.fs.pipe({f"{bucket.url}/{at}.png": encoded(PIXELS[at]) for at in range(6)})
    bucket.intercept = lambda method, path, headers: path.endswith("/4.png") and (400, "ExpiredToken")
    with pytest.raises(BadInput, match=r"Cannot read s3://.*/4\.png"):
        bank_of(store_in(tmp_path), bucket.url)
    bucket.intercept = None
    assert np.array_equal(bank_of(store_in(tmp_path), bucket.url).rows[:], PIXELS[:6].reshape(6, -1))


def test_a_public_bucket_on_its_own_endpoint_needs_no_credentials(bucket, tmp_path, monkeypatch):
    bucket.fs.pipe_file(f"{bucket.url}/in/a.npy", saved_array())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    options, name, signed = {"endpoint_url": bucket.endpoint}, bucket.url.removeprefix("s3://"), []
    with pytest.raises(BadInput, match="no credentials were found, and the bucket is not public"):
        read(f"{bucket.url}/in", storage_options=options)
    public = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [public]})
    bucket.fs.call_s3("put_bucket_policy", Bucket=name, Policy=policy)
    bucket.intercept = lambda method, path, headers: signed.append("Authorization" in headers)
    for path in ("in/a.npy", "in"):
        bank = bank_of(store_in(tmp_path), f"{bucket.url}/{path}", storage_options=options)
        np.testing.assert_array_equal(bank.rows[:], X)
    assert set(signed) == {False}


def test_a_secret_is_used_from_the_environment_and_never_stored(bucket, tmp_path, monkeypatch):
    bucket.fs.pipe_file(f"{bucket.url}/a.npy", saved_array())
    secret = bucket.env["AWS_SECRET_ACCESS_KEY"]
    monkeypatch.setenv("MY_KEY", bucket.env["AWS_ACCESS_KEY_ID"])
    monkeypatch.setenv("MY_SECRET", secret)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "that of another account")
    options = ["key=env:MY_KEY", "secret=env:MY_SECRET"]
    assert bank_of(store_in(tmp_path), f"{bucket.url}/a.npy", storage_options=options).items == 30
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with pytest.raises(BadInput, match="UNSET_KEY, which is not set"):
        read(f"{bucket.url}/a.npy", storage_options=["key=env:UNSET_KEY"])


@pytest.mark.parametrize(
    "options",
    [
        "secret=hunter2",
        {"key": "hunter2"},
        {"account_key": "hunter2"},
        {"client_kwargs": {"aws_secret_access_key": "hunter2"}},
        ['client_kwargs={"aws_session_token": "hunter2"}'],
        "endpoint_url=https://me:hunter2@example.org",
    ],
)
def test_a_secret_is_refused_as_an_option_without_being_repeated(options):
    with pytest.raises(ValidationError) as caught:
        Reading(path="s3://a/b", storage_options=options)
    assert "hunter2" not in str(caught.value)


def test_options_reach_fsspec_with_their_types_and_are_refused_for_a_local_source(tmp_path):
    given = {"anon": True, "client_kwargs": {"region_name": "eu-west-1"}, "token": "anon"}
    found = remote.settings("gs://a", tuple(Reading(path="gs://a", storage_options=given).storage_options))
    assert found.items() >= given.items()
    with pytest.raises(BadInput, match="--storage-options applies to s3://"):
        bank_of(store_in(tmp_path), "digits", storage_options="anon=true")


def test_other_object_stores_are_read_through_fsspec(tmp_path, monkeypatch):
    projects = set()

    class Cloud(MemoryFileSystem):
        protocol, store, pseudo_dirs = "gs", {}, [""]

        def __init__(self, project=None, **options):
            super().__init__(**options)
            projects.add(project)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("gs://"))

    for at in range(6):
        Cloud(project="mine").pipe_file(f"gs://pets/all/{at % 2}/{at}.png", encoded(PIXELS[at]))
    monkeypatch.setitem(fsspec.get_filesystem_class.__globals__["_registry"], "gs", Cloud)
    bank = bank_of(store_in(tmp_path), "gs://pets/all/*", storage_options="project=mine")
    assert np.array_equal(bank.rows[:], PIXELS[[0, 2, 4, 1, 3, 5]].reshape(6, -1))
    assert ("".join(bank.labels), projects) == ("000111", {"mine"})
