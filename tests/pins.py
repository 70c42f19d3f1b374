"""Each method's map of one small input, pinned to its `version`, so that no result changes unnoticed.

    python tests/pins.py [--unreleased] [METHOD...]

renews the pins of these methods, or of all. A map may change only with its method's version or a package's;
--unreleased lifts that for a version that no release has had.

Another processor or BLAS rounds differently. So the fits are too short to amplify rounding much, and each
pin's tolerance is measured: ten times the most that the map moves when the input changes in its 7th digit.
"""

import json
import sys
import warnings
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from short_fits import ITEMS, forms_of, is_installed, sheet, short_fit

from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method
from nearfar.dr_tasks.reducers.umap import tiled

FOLDER = Path(__file__).parent / "dr_tasks" / "reducers" / "pins"
LEAST_TOLERANCE, MOST_TOLERANCE = 1e-3, 0.3  # as shares of the map's radius
TRIALS = 3

SHORTEST = {
    **{name: {"iterations": 5} for name in ("mds", "sstress", "sammon", "nmds")},
    **{name: {"iterations": 2} for name in ("sne", "nerv", "jse", "ms-sne", "ms-jse")},
    "cca": {"stages": 1},
    "som": {"steps": 200, "epochs": 3, "interpolate": True},
    "autoencoder": {"epochs": 20},
    "deep-autoencoder": {"epochs": 20, "pretraining": 5},
    "mvu": {"rounds": 1},
    "tsne": {"iterations": 10},
    "rankfit": {"iterations": 10},
    "umap": {"epochs": 11},
    "densmap": {"epochs": 11},
    "pacmap": {"iterations": 25},
    "localmap": {"iterations": 9},
    "trimap": {"iterations": 10},
}


def pinned_forms(method):
    """umap's `parallel` differs from `serial` only inside umap-learn, and takes half a minute to compile."""
    return [form for form in forms_of(method) if (method, form) != ("umap", "parallel")]


@contextmanager
def slow_umap():
    """At its own rates UMAP is chaotic within a few epochs, so it is pinned at a small share of them."""
    import umap

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(umap, "UMAP", partial(umap.UMAP, learning_rate=0.001))
        for name in ("RATE", "SAMPLE_RATE"):
            patch.setattr(tiled, name, getattr(tiled, name) / 100)
        patch.setattr(tiled, "SAMPLE_EPOCHS", tiled.SAMPLE_EPOCHS // 25)
        yield


def pinned_points(method, form, trial=0):
    """The first 24 items, then 8 placed ones. A trial changes the input by about float32's rounding."""
    x = sheet(3 * ITEMS if form == "landmarks" else ITEMS)
    if trial:
        x *= 1 + 3e-7 * np.random.default_rng(trial).normal(size=x.shape)
    with slow_umap() if method in ("umap", "densmap") else nullcontext():
        fit, place = short_fit(x, method, form=form, **SHORTEST.get(method, {}))
    return np.vstack([fit.coordinates[:24], place(sheet(8, seed=5))])


def movement(points, pinned):
    """The median move, as a share of the radius: of the fitted items or of the placed, whichever is more.

    A median, since rounding may tip a single item into another place altogether.
    """
    pinned = np.array(pinned)
    moves = np.linalg.norm(points - pinned, axis=1) / np.sqrt(pinned.var(axis=0).sum())
    return max(np.median(moves[:24]), np.median(moves[24:]))


def packages_of(method):
    record = find_method(method)
    names = {*record.requires, *(name for form in record.forms for name in form.libraries)}
    return {name: version(name) for name in sorted(names)}


def read_pin(method):
    path = FOLDER / f"{method}.json"
    return json.loads(path.read_text()) if path.exists() else {"version": None, "packages": {}, "forms": {}}


def renew(method, unreleased):
    old = read_pin(method)
    new = {"version": find_method(method).version, "packages": packages_of(method), "forms": {}}
    same_key = (old["version"], old["packages"]) == (new["version"], new["packages"])
    for form in pinned_forms(method):
        points, before = pinned_points(method, form), old["forms"].get(form)
        changed = before and movement(points, before["points"]) > before["tolerance"]
        if changed and same_key and not unreleased:
            sys.exit(f"The map of {method} in the form {form} has changed. Raise the method's version first.")
        noise = max(movement(pinned_points(method, form, 1 + trial), points) for trial in range(TRIALS))
        tolerance = float(f"{max(10 * noise, LEAST_TOLERANCE):.1g}")
        print(f"{method}, {form}: tolerance {tolerance:g}", flush=True)
        if tolerance > MOST_TOLERANCE:
            print("That is too loose to show a change. Shorten the fit in SHORTEST.")
        rounded = [[float(f"{value:.6g}") for value in point] for point in points]
        new["forms"][form] = {"tolerance": tolerance, "points": rounded}
    (FOLDER / f"{method}.json").write_text(json.dumps(new, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in [word for word in sys.argv[1:] if word != "--unreleased"] or BUILT_IN:
        if is_installed(name):
            renew(name, "--unreleased" in sys.argv)
