"""Squared error on MNIST's 10,000 test images at 30 dimensions, after a fit on the 60,000 training images.

NEARFAR_DATA=DIR python benchmarks/autoencoders.py

Pixels are in [0, 1]. Exits with 1 unless the deep autoencoder has under half of PCA's error.
"""

import sys

import numpy as np
from measuring import idx_images

from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import fit_map, place_items, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.reducers.models.networks import reconstruct
from nearfar.dr_tasks.spaces.space import Space


def held_out_error(method: str, train: Space, test: np.ndarray) -> float:
    recipe = make_recipe(find_method(method), {}, shape_of(train, 30), seed=0)
    fit = fit_map(recipe, train, Threads())
    codes = place_items(recipe, train, fit, test, Threads())
    rebuilt = codes @ fit.model["axes"].T + fit.model["mean"] if method == "pca" else reconstruct(fit, codes)
    error = float((((rebuilt - test) / 255) ** 2).sum(axis=1).mean())
    print(f"{method:18}{error:6.2f}", flush=True)
    return error


if __name__ == "__main__":
    images = idx_images("mnist")
    train, test = Space(images[:60_000]), images[60_000:]
    pca, _, deep = (held_out_error(name, train, test) for name in ("pca", "autoencoder", "deep-autoencoder"))
    sys.exit(deep >= pca / 2)
