"""Jumps, for items that start far from their place, where the attraction is too weak to fetch them."""

from typing import Any

import numpy as np

from nearfar.dr_tasks.numerics.vector_math import f32, kernel, log
from nearfar.dr_tasks.reducers.tsne.attraction import Links
from nearfar.dr_tasks.reducers.tsne.repulsion import GridField

CANDIDATES = 4  # of an item's strongest links
LEAST_JUMP = 3.0  # in the map's units


def better_places(links: Links, y: np.ndarray, field: GridField) -> np.ndarray:
    """For each of the first items of y, the item at whose place its own share of the loss is least."""
    # A spline's middle lies one node past its first.
    nodes = ((y - field.corner) / f32(field.spacing) + f32(1.5)).astype(np.int32)
    crowding = field.potential[nodes[:, 0], nodes[:, 1]] * f32(1 / field.normaliser)
    return _better_places(links.starts, links.others, links.p, y, crowding)


@kernel
def _better_places(starts: Any, others: Any, p: Any, y: Any, crowding: Any) -> np.ndarray:
    found, near = np.arange(len(starts) - 1), np.empty((3, np.diff(starts).max()), f32)
    xs, ys, far_shares = near[0], near[1], near[2]
    for i in range(len(found)):
        other, share = others[starts[i] : starts[i + 1]], p[starts[i] : starts[i + 1]]
        for j in range(len(other)):
            xs[j], ys[j] = y[other[j], 0], y[other[j], 1]
            far = (xs[j] - y[i, 0]) ** 2 + (ys[j] - y[i, 1]) ** 2 > f32(LEAST_JUMP**2)
            far_shares[j] = share[j] * f32(far)
        at, least = i, f32(0)
        for _ in range(CANDIDATES + 1):
            loss = crowding[at]
            for j in range(len(other)):
                dx, dy = xs[j] - y[at, 0], ys[j] - y[at, 1]
                loss += share[j] * log(f32(1) + dx * dx + dy * dy)
            if at == i or loss < least:
                least, found[i] = loss, at
            strongest = np.argmax(far_shares[: len(other)])
            if far_shares[strongest] == 0:
                break
            at, far_shares[strongest] = other[strongest], 0
    return found
