"""Short fits of every built-in method, for checks that do not depend on a fit's length."""

import numpy as np
import pytest
from manifolds import fitted

from nearfar.dr_tasks.methods.recipe import check_installed
from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.errors import Refused

ITEMS = 120  # one size for most checks, since JAX compiles a network again for each

SHORT = {
    "cca": {"stages": 8},
    "som": {"steps": 4000},
    "principal-curve": {"iterations": 2, "df": 3},
    "autoencoder": {"epochs": 60, "hidden": 32},
    "deep-autoencoder": {"epochs": 200, "pretraining": 50, "layers": "32"},
    "mvu": {"rounds": 2},
    "umap": {"epochs": 100},
    "densmap": {"epochs": 100},
    "trimap": {"iterations": 150},
}


def sheet(items=ITEMS, seed=0):
    """A gently bent sheet in six dimensions."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, items))
    return np.column_stack([3 * u, 2 * v, u * u / 2, u * v / 2, *0.02 * rng.normal(size=(2, items))])


def short_fit(x, method, **options):
    return fitted(x, method, **(SHORT.get(method, {}) | options))


def is_installed(method):
    try:
        check_installed(find_method(method))
    except Refused:
        return False
    return True


def if_installed(method, *values):
    """A test's parameters, which are skipped without the method's package."""
    skip = pytest.mark.skipif(not is_installed(method), reason=f"needs the package of {method}")
    return pytest.param(method, *values, marks=skip)


def methods(*names):
    return pytest.mark.parametrize("method", [if_installed(name) for name in names])


def forms_of(method):
    return [*(form.name for form in find_method(method).forms), "landmarks"]


every_method = methods(*BUILT_IN)
every_form = pytest.mark.parametrize(
    ("method", "form"), [if_installed(name, form) for name in BUILT_IN for form in forms_of(name)]
)
