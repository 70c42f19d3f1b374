"""What each method's map of MNIST 6000 keeps: fitted whole, fitted on landmarks, and with items placed.

NEARFAR_DATA=DIR python benchmarks/reducers.py METHOD...

Prints a Markdown table: the R_NX area; the share of it that 2000 landmarks keep; and the 10-neighbour
accuracy of the first 5000 images on their own map, beside that of the next 1000 placed on it.
"""

import gzip
import os
import sys
from pathlib import Path

import numpy as np
from measuring import idx_images
from sklearn.neighbors import KNeighborsClassifier

import nearfar
from nearfar.dr_tasks.executor import Threads
from nearfar.dr_tasks.methods.fitting import embed_space, fit_map, place_items, shape_of
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.dr_tasks.spaces.space import Space


def area(x: np.ndarray, method: str, **params: int) -> float:
    return nearfar.assess(x, embed_space(Space(x), method, **params).coordinates).scores["rnx_auc"]


def accuracies(x: np.ndarray, labels: np.ndarray, method: str) -> tuple[float, float]:
    space = Space(x[:5000])
    recipe = make_recipe(find_method(method), {}, shape_of(space, 2), seed=0)
    fit = fit_map(recipe, space, Threads())
    placed = place_items(recipe, space, fit, x[5000:], Threads())
    vote = KNeighborsClassifier(10).fit(fit.coordinates, labels[:5000])
    return np.mean(vote.predict(None) == labels[:5000]), vote.score(placed, labels[5000:])


if __name__ == "__main__":
    x = idx_images("mnist")[:6000]
    with gzip.open(Path(os.environ["NEARFAR_DATA"], "mnist/train-labels-idx1-ubyte.gz")) as file:
        labels = np.frombuffer(file.read(), np.uint8, 6000, offset=8)
    print("| Method | R_NX area | Kept by 2000 landmarks | Accuracy, fitted | Accuracy, placed |")
    print("| --- | --- | --- | --- | --- |")
    for method in sys.argv[1:]:
        whole, (fitted, placed) = area(x, method), accuracies(x, labels, method)
        kept = area(x, method, landmarks=2000) / whole
        print(f"| `{method}` | {whole:.3f} | {kept:.0%} | {fitted:.3f} | {placed:.3f} |", flush=True)
