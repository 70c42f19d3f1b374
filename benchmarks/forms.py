"""What each form of a method keeps, on COIL-20 and on MNIST 6000.

NEARFAR_DATA=DIR python benchmarks/forms.py METHOD...

Prints a Markdown table: R_NX areas, and the 10-neighbour accuracy of the first 5000 MNIST images on
their own map, beside that of the next 1000 placed on it. A method with one form is also fitted on
a third of the items as landmarks.
"""

import sys

import numpy as np
from measuring import coil, idx_images
from methods import idx_labels
from sklearn.neighbors import KNeighborsClassifier

import nearfar
from nearfar.dr_tasks.methods.registry import find_method


def area(x: np.ndarray, method: str, form: str) -> float:
    return nearfar.assess(x, nearfar.embed(x, method, form=form)).scores["rnx_auc"]


def accuracies(x: np.ndarray, labels: np.ndarray, method: str, form: str) -> tuple[float, float]:
    reducer = nearfar.Reducer(method, form=form)
    vote = KNeighborsClassifier(10).fit(reducer.fit_transform(x[:5000]), labels[:5000])
    return np.mean(vote.predict(None) == labels[:5000]), vote.score(
        reducer.transform(x[5000:]), labels[5000:]
    )


if __name__ == "__main__":
    mnist = idx_images("mnist")[:6000]
    labels = idx_labels("mnist")[:6000]
    print("| Method | Form | Area, COIL-20 | Area, MNIST 6000 | Accuracy, fitted | Accuracy, placed |")
    print("| --- | --- | --- | --- | --- | --- |")
    for method in sys.argv[1:]:
        for form in [*(form.name for form in find_method(method).forms), "landmarks"][:2]:
            figures = (
                area(coil(), method, form),
                area(mnist, method, form),
                *accuracies(mnist, labels, method, form),
            )
            print(f"| `{method}` | `{form}` |", *(f"{figure:.3f} |" for figure in figures), flush=True)
