"""Procrustes alignment of one map to another, over the items that they share."""

import numpy as np
from scipy.linalg import orthogonal_procrustes


def rigid_motion(moving: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation or reflection and the shift that bring `moving @ rotation + shift` nearest to `fixed`.

    No distance changes, so a map keeps its units and its loss.
    """
    rotation, _ = orthogonal_procrustes(moving - moving.mean(axis=0), fixed - fixed.mean(axis=0))
    return rotation, fixed.mean(axis=0) - moving.mean(axis=0) @ rotation


def movement(before: np.ndarray, after: np.ndarray) -> float:
    """The root mean square distance that items moved, after translation, rotation and dilation, as a
    share of the earlier map's own radius: 0 for the same picture, near 1 for an unrelated one."""
    dims = max(before.shape[1], after.shape[1])
    a, b = (np.pad(y - y.mean(axis=0), ((0, 0), (0, dims - y.shape[1]))) for y in (before, after))
    a, b = a / (np.linalg.norm(a) or 1), b / (np.linalg.norm(b) or 1)
    rotation, scale = orthogonal_procrustes(b, a)
    return float(np.linalg.norm(a - scale * b @ rotation))


def shared_items(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in each list of the ids that both hold."""
    places = {name: at for at, name in enumerate(theirs.tolist())}
    pairs = [(at, places[name]) for at, name in enumerate(ours.tolist()) if name in places]
    first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
    return first, second
