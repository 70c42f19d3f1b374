"""cleanlab's Datalab on FOLDER/given.npz, with its results in FOLDER/found.npz."""

import sys
import time
from pathlib import Path

import numpy as np
from cleanlab import Datalab
from scipy import sparse


def audit(features: np.ndarray, labels: np.ndarray, graph: sparse.csr_matrix | None = None) -> Datalab:
    lab = Datalab({"label": labels}, label_name="label", verbosity=0)
    lab.find_issues(features=features, knn_graph=graph)
    return lab


if __name__ == "__main__":
    given = np.load(Path(sys.argv[1], "given.npz"))
    x, y = given["x"].astype(np.float32) / 255, given["y"].astype(int)
    graph = None
    if "indices" in given:
        indices, distances = given["indices"], given["distances"] / 255
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        graph = sparse.csr_matrix((distances.ravel(), indices.ravel(), starts), (len(x), len(x)))
    audit(x[:300], y[:300])
    began = time.perf_counter()
    scores = audit(x, y, graph).get_issues("label")["label_score"].to_numpy()
    np.savez(Path(sys.argv[1], "found.npz"), label_score=scores, seconds=time.perf_counter() - began)
