"""Whether the libraries that a source needs are installed, known from its files' names alone."""

from nearfar.storage.readers.formats import HDF5
from nearfar.storage.readers.images.pictures import HEIF
from nearfar.storage.readers.libraries import is_installed, missing
from nearfar.storage.readers.listings import files_under
from nearfar.storage.readers.locations import absolute, find_file, is_web, suffix_of
from nearfar.storage.readers.remote import filesystem_class, is_remote
from nearfar.storage.readers.tables.cells import SPREADSHEETS
from nearfar.storage.reading import Reading

SUFFIXES = {"h5py": HDF5, "anndata": (".h5ad",), "openpyxl": SPREADSHEETS, "pillow_heif": HEIF}
MATLAB_HDF5 = b"MATLAB 7.3"


def check_extras(reading: Reading) -> None:
    """Refuse a source, or a file of labels, that needs a package which is not installed."""
    lacking = [module for module in SUFFIXES if not is_installed(module)]
    for path in filter(None, (reading.path, reading.label)):
        url = absolute(path)
        if is_remote(url):
            filesystem_class(url)
        for module in lacking:
            if suffix_of(url.lower().removesuffix(".gz")) in SUFFIXES[module]:
                raise missing(module, path)
    if lacking and not is_web(url := absolute(reading.path)):
        _check_contents(url, reading, lacking)


def _check_contents(url: str, reading: Reading, lacking: list[str]) -> None:
    options = tuple(reading.storage_options)
    if file := find_file(url, options):
        if "h5py" in lacking and file.head(16).startswith((MATLAB_HDF5, b"\x89HDF")):
            raise missing("h5py", reading.path)
        return
    files = files_under(url, options)
    if "pillow_heif" in lacking and files.having(HEIF).any():
        raise missing("pillow_heif", f"the HEIC images in {reading.path}")
    marks = [(f"{group}/zarr.json", f"{group}/.zgroup") for group in ("obs", "var")]
    if "anndata" in lacking and all(any(name in files for name in names) for names in marks):
        raise missing("anndata", reading.path)
