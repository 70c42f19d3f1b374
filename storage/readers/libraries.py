"""The optional libraries that some sources need."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from nearfar.errors import BadInput

# Each module's package, and what to install to get it.
PACKAGES = {
    "anndata": ("anndata", "nearfar[formats]"),
    "h5py": ("h5py", "nearfar[formats]"),
    "openpyxl": ("openpyxl", "nearfar[formats]"),
    "pillow_heif": ("pillow-heif", "nearfar[formats]"),
    "s3fs": ("s3fs", "nearfar[s3]"),
    "gcsfs": ("gcsfs", "gcsfs"),
    "adlfs": ("adlfs", "adlfs"),
}


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def missing(module: str, purpose: str) -> BadInput:
    package, install = PACKAGES[module]
    return BadInput(f"Reading {purpose} needs {package}. Install it with: pip install '{install}'")


def library(module: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise missing(module, purpose) from None
