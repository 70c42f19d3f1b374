"""Public data sets by name: found under NEARFAR_DATA, or downloaded there and checked."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from nearfar.errors import BadInput
from nearfar.storage.datasets import classic_tables
from nearfar.storage.readers.arrays.arrays import array_items, open_plain_array, read_plain_array
from nearfar.storage.readers.items import Items, LazyRows, as_text
from nearfar.storage.readers.locations import WEB_TIMEOUT, File


@dataclass(frozen=True)
class NamedSet:
    url: str  # of the folder that holds the files
    folder: str  # under NEARFAR_DATA
    files: dict[str, str]  # each one's SHA-256
    unpacked: str | None = None  # a folder under NEARFAR_DATA that serves as well
    reading: dict[str, Any] = field(default_factory=dict)  # defaults for the options
    # For a table that circulates in several layouts: its text in one form. `files` then names the
    # layouts, the one to download first, and holds the checksum of this form.
    tidy: Callable[[str], str] | None = None


def _idx_files(*checksums: str) -> dict[str, str]:
    names = [
        f"{part}-{what}-ubyte.gz" for what in ("images-idx3", "labels-idx1") for part in ("train", "t10k")
    ]
    return dict(zip(names, checksums, strict=True))


_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_COIL = "https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100"

NAMED = {
    "mnist": NamedSet(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "mnist",
        _idx_files(
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
    ),
    "fashion-mnist": NamedSet(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        "fashion-mnist",
        _idx_files(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
    "coil-20": NamedSet(
        f"{_COIL}/coil-20",
        "",
        {"coil-20-proc.zip": "517c5594820eb40066ba0ff6842e7f09392bf7fde849bf9cb9c28445b0f29e88"},
        "coil-20-proc",
    ),
    "coil-100": NamedSet(
        f"{_COIL}/coil-100",
        "",
        {"coil-100.zip": "fcb4b8b01c0778f416d8d7a09f45082c4f7075cc74743dcddd5c44307bd4afe7"},
        "coil-100",
    ),
    "thyroid": NamedSet(
        f"{_UCI}/thyroid-disease",
        "tables",
        {"new-thyroid.data": "5ab88be4562b3e77797b4d7918393ace1c2b53f1800883b310a66d1ca57e3dc8"},
        reading={"label": "class"},
        tidy=classic_tables.thyroid,
    ),
    "glass": NamedSet(
        f"{_UCI}/glass",
        "tables",
        {"glass.data": "42ad015dee364ada216f7dde746a8cff58af670e835bc653d2d4dddfe78b5fbf"},
        reading={"label": "class"},
        tidy=classic_tables.glass,
    ),
    "fish": NamedSet(
        "https://jse.amstat.org/datasets",
        "tables",
        dict.fromkeys(
            ("fishcatch.dat.txt", "fishcatch.csv"),
            "5a9707cd1498809ed182377454f57f641567cc39102f092c025f2c13664504b3",
        ),
        reading={"label": "class", "missing": "drop"},
        tidy=classic_tables.fish,
    ),
}


def data_folder() -> Path:
    return Path(os.environ.get("NEARFAR_DATA") or _cache_folder()).expanduser().resolve()


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nearfar").expanduser()


def fetch(named: NamedSet) -> list[Path]:
    """The set's folder, or its files."""
    root = data_folder()
    if named.tidy:
        return [_tidy_table(named, named.tidy, root / named.folder)]
    if named.unpacked and (root / named.unpacked).is_dir():
        return [root / named.unpacked]
    for name, checksum in named.files.items():
        if not (root / named.folder / name).exists():
            _download(f"{named.url}/{name}", root / named.folder / name, checksum)
    return [root / named.folder / name for name in named.files]


def _tidy_table(named: NamedSet, tidy: Callable[[str], str], folder: Path) -> Path:
    """The tidy form is kept in the user's cache, since NEARFAR_DATA may be read-only."""
    name, checksum = next(iter(named.files.items()))
    given = next((folder / name for name in named.files if (folder / name).exists()), folder / name)

    def tidied(path: Path) -> bytes:
        try:
            return tidy(path.read_text("utf-8")).encode()
        except (ValueError, LookupError):
            return b""

    if not given.exists():
        _download(f"{named.url}/{name}", given, None)  # the checksum is that of the tidy form
        if hashlib.sha256(tidied(given)).hexdigest() != checksum:
            given.unlink()
            raise _mismatch(f"{named.url}/{name}")
    if hashlib.sha256(text := tidied(given)).hexdigest() != checksum:
        raise BadInput(
            f"{given} does not hold the expected values. Remove it, or give its path as the source."
        )
    target = _cache_folder() / "tidy" / f"{tidy.__name__}.csv"
    if not target.exists() or target.read_bytes() != text:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial_file = target.with_name(f".{uuid.uuid4().hex}.partial")
        partial_file.write_bytes(text)
        partial_file.replace(target)
    return target


def _download(url: str, target: Path, checksum: str | None) -> None:
    import pooch

    try:
        downloader = pooch.HTTPDownloader(timeout=WEB_TIMEOUT, chunk_size=2**20)
        pooch.create(target.parent, "", registry={target.name: checksum}, urls={target.name: url}).fetch(
            target.name, downloader=downloader
        )
    except OSError as error:
        raise BadInput(
            f"Cannot download {url}: {error}. Save it yourself as {target}, "
            "or set NEARFAR_DATA to the folder that holds the data sets."
        ) from error
    except ValueError:
        raise _mismatch(url) from None


def _mismatch(url: str) -> BadInput:
    return BadInput(f"The download of {url} does not match its checksum, and was discarded.")


def digits() -> Items:
    """From scikit-learn's own file, since importing that package takes a second."""
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(path), np.uint8, delimiter=",")
    return replace(array_items(table[:, :-1].reshape(-1, 8, 8), "digits"), labels=as_text(table[:, -1]))


def idx_set(files: list[File]) -> Items:
    """The training images, then the test images."""
    parts: list[Any] = [open_plain_array(file) for file in files[:2]]
    counts = [part.shape[0] for part in parts]
    rows = LazyRows((sum(counts), *parts[0].shape[1:]), parts[0].dtype, partial(_open_joined, parts), False)
    labels = np.concatenate([read_plain_array(file) for file in files[2:]])
    split = as_text(np.repeat(["train", "test"], counts))
    return replace(array_items(rows, files[0].name), labels=as_text(labels), columns={"split": split})


@dataclass(frozen=True)
class _Joined:
    parts: list[Any]

    def __getitem__(self, rows: slice) -> np.ndarray:
        found, first = [], 0
        for part in self.parts:
            low, high = max((rows.start or 0) - first, 0), min(rows.stop - first, part.shape[0])
            if low < high:
                found.append(part[low:high])
            first += part.shape[0]
        return np.concatenate(found)


@contextmanager
def _open_joined(parts: list[LazyRows]) -> Iterator[_Joined]:
    with ExitStack() as stack:
        yield _Joined([stack.enter_context(part.open()) for part in parts])
