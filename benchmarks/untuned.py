"""rankfit beside tsne and ms-jse, on data that had no part in the choice of its defaults.

    NEARFAR_DATA=DIR python benchmarks/untuned.py

Prints a Markdown table. A cell holds the R_NX area, Spearman and the accuracy of 10 neighbours' labels.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from measuring import data_folder
from scipy.stats import zscore
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.neighbors import KNeighborsClassifier

import nearfar

METHODS = ("rankfit", "tsne", "ms-jse")


def banks() -> Iterator[tuple[str, Any, np.ndarray | None, str]]:
    folder = data_folder()
    thyroid = np.loadtxt(folder / "tables/new-thyroid.data", delimiter=",")
    yield "Thyroid, z-scored", zscore(thyroid[:, 1:]), thyroid[:, 0], "euclidean"
    glass = np.loadtxt(folder / "tables/glass.data", delimiter=",")
    yield "Glass, z-scored", zscore(glass[:, 1:-1]), glass[:, -1], "euclidean"
    with h5py.File(folder / "formats/h5ad/10x_pbmc68k_reduced.h5ad") as file:
        cells, types = file["X"][:], file["obs"]["bulk_labels"]
        types = types["codes"][:] if isinstance(types, h5py.Group) else types[:]
    yield "PBMC", cells, types, "euclidean"
    yield "Digits", *load_digits(return_X_y=True), "euclidean"
    yield "PCMAC, cosine", *load_svmlight_file(folder / "formats/sparse-text/pcmac.svmlight"), "cosine"
    sphere = np.random.default_rng(0).normal(size=(3000, 3))
    yield "Sphere", sphere / np.linalg.norm(sphere, axis=1, keepdims=True), None, "euclidean"


def cell(x: Any, labels: np.ndarray | None, metric: str, method: str) -> str:
    y = nearfar.embed(x, method, metric=metric)
    scores = nearfar.assess(x, y, metric=metric).scores
    figures = [scores["rnx_auc"], scores["spearman"]]
    if labels is not None:
        figures.append(np.mean(KNeighborsClassifier(10).fit(y, labels).predict(None) == labels))
    return ", ".join(f"{figure:.3f}" for figure in figures)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Data | Items |", *(f"`{method}` |" for method in METHODS))
    print("| --- " * (2 + len(METHODS)) + "|")
    for name, x, labels, metric in banks():
        cells = (f"{cell(x, labels, metric, method)} |" for method in METHODS)
        print(f"| {name} | {x.shape[0]} |", *cells, flush=True)
