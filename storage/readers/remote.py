"""Object stores through fsspec: S3, Google Cloud Storage and Azure."""

import json
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import fsspec

from nearfar.errors import BadInput
from nearfar.storage.readers.libraries import library
from nearfar.storage.reading import FROM_ENVIRONMENT

R = TypeVar("R")
Options = tuple[str, ...]  # KEY=VALUE, as `Reading.storage_options` holds them

PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs", "abfss": "adlfs"}
# What each service reports of an object's version.
VERSION_KEYS = ("ETag", "etag", "generation", "md5Hash", "last_modified", "mtime", "created")
S3_ATTEMPTS = 6  # with botocore's backoff, this rides out about half a minute of errors


def is_remote(url: str) -> bool:
    return url.partition("://")[0] in PACKAGES and "://" in url


def filesystem_class(url: str) -> type:
    protocol = url.partition("://")[0]
    try:
        return fsspec.get_filesystem_class(protocol)
    except ImportError:
        library(PACKAGES[protocol], f"from {protocol}://")
        raise


def filesystem(url: str, options: Options) -> Any:
    filesystem_class(url)
    return fsspec.url_to_fs(bucket_of(url), **settings(url, options))[0]


def bucket_of(url: str) -> str:
    return "/".join(url.split("/")[:3])


def settings(url: str, options: Options) -> dict[str, Any]:
    """The keywords for fsspec. A key with dots is a path into nested keywords."""
    found: dict[str, Any] = {"use_listings_cache": False}
    if url.startswith("s3://"):
        found["config_kwargs"] = {"retries": {"max_attempts": S3_ATTEMPTS, "mode": "standard"}}
    for option in options:
        key, _, value = option.partition("=")
        *outer, last = key.split(".")
        target = found
        for name in outer:
            target = target.setdefault(name, {})
        target[last] = _value(key, value)
    return found


def _value(key: str, text: str) -> Any:
    if text.startswith(FROM_ENVIRONMENT):
        if (name := text.removeprefix(FROM_ENVIRONMENT)) not in os.environ:
            raise BadInput(
                f"The storage option {key} names the environment variable {name}, which is not set."
            )
        return os.environ[name]
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def with_access(options: Options, ask: Callable[[Options], R]) -> R:
    """`ask(options)`, and again anonymously if there are no credentials, since the bucket may be public."""
    try:
        return ask(options)
    except Exception as error:
        if type(error).__name__ != "NoCredentialsError":  # botocore's, which may not be installed
            raise
    try:
        return ask((*options, "anon=true"))
    except PermissionError:
        raise PermissionError("no credentials were found, and the bucket is not public") from None


def version_of(info: dict[str, Any]) -> str:
    return next((str(info[key]) for key in VERSION_KEYS if info.get(key)), "")


def objects(folder: str, options: Options, start: str = "") -> Iterator[tuple[str, int, str]]:
    """Path from the folder, size and version of each object below it whose path has this start."""
    system = filesystem(folder, options)
    if folder.startswith("s3://"):
        yield from _s3_objects(system, folder, start)
        return
    root = fsspec.core.strip_protocol(folder).rstrip("/") + "/"
    for path, info in system.find(folder, detail=True).items():
        if info["type"] == "file" and path.startswith(root + start) and not path.endswith("/"):
            yield path.removeprefix(root), info["size"], version_of(info)


def _s3_objects(system: Any, folder: str, start: str) -> Iterator[tuple[str, int, str]]:
    """A page at a time. fsspec's own listing holds a dict for every object at once."""
    bucket, _, prefix = f"{folder.removeprefix('s3://')}/".partition("/")
    following: dict[str, str] = {}
    while True:
        try:
            page = system.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix + start, **following)
        except FileNotFoundError:
            return
        for info in page.get("Contents", ()):
            if not info["Key"].endswith("/"):  # some clients write a marker for a folder
                yield info["Key"].removeprefix(prefix), info["Size"], version_of(info)
        if not page.get("IsTruncated"):
            return
        following = {"ContinuationToken": page["NextContinuationToken"]}
