"""The gradient of rankfit's loss, through soft ranks in the map.

An item's distances to all others go into a histogram of u = log d, each shared between two nodes. The
soft rank r at a distance is that histogram's running sum, interpolated. With g the slope of the loss
in a pair's soft rank, and m the histogram of g, the slope in that pair's u is

    g (the histogram's density at u) - (m's density at u):

a pair is pulled in past the others at its distance, and pushed out for those that want to pass it. So
a row takes a few passes, and no sort.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfar.dr_tasks.numerics.vector_math import exp, f32, formula, kernel, log, loop
from nearfar.dr_tasks.reducers.rankfit.partners import Draw
from nearfar.dr_tasks.reducers.rankfit.tree import seen_from

LARGEST_SQUARE = 100  # of a distance in a map whose radius is about 1
SHARPNESS = 4  # of the switch from a rank that is kept to one that is lost


class Softness(NamedTuple):
    """How one step sees the map. All are float32."""

    width: Any  # between the histogram's nodes, in log distance
    shift: Any  # of the nodes, as a share of the width
    floor: Any  # added to every squared distance
    blur: Any  # added to every rank, which takes the weight off smaller neighbourhoods
    reach: Any  # the power of r / rho on a pair's pull. The area itself has 0
    balance: Any  # the share of 1 / r² that is taken off every pair's slope
    spacing_rank: Any  # the rank whose distance is an item's spacing


@formula
def _slope(rank: f32, log_target: f32, blur: f32, reach: f32) -> f32:
    """Of -1 / max(rho, r) in r, with a smooth switch at rho."""
    rank = max(rank, f32(1)) + blur
    excess = log(rank) - log_target
    return exp(reach * excess) / ((f32(1) + exp(min(f32(-SHARPNESS) * excess, f32(30)))) * rank * rank)


@loop
def _hand_on(gradient: Any, others: Any, at_x: Any, at_y: Any, at_z: Any, first: int, last: int) -> None:
    for j in range(first, last):
        gradient[others[j], 0] += at_x[j]
        gradient[others[j], 1] += at_y[j]
        if gradient.shape[1] > 2:
            gradient[others[j], 2] += at_z[j]


@kernel
def forces(
    first: int, last: int, y: Any, masses: Any, tree: Any, partners: Any, draw: Draw, soft: Softness
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the rows in these leaves, and their items' spacings in the tree's order.

    A row's columns are its drawn partners, on which the loss is summed, and then the items that its
    leaf sees, among which they are ranked. y has two or three axes.

    Only the first items have partners, and so rows. The others stand still, each for `masses` items, and
    their missing rows are taken to mirror the rows that see them.
    """
    (items, dims), moving = y.shape, len(partners)
    pairs, starts = len(draw.columns), tree.runs[:, 0]
    gradient = np.zeros((items, dims), f32)
    spacings = np.empty(tree.runs[last - 1, 1] - starts[first], f32)
    others, cells = np.empty(pairs + items, np.uint32), np.empty(pairs + items, np.uint32)
    work = np.empty((12, pairs + items), f32)
    xs, ys, zs, at_x, at_y, at_z = work[0], work[1], work[2], work[3], work[4], work[5]
    counts, shares, slopes, stretch, pulls, rows = work[6], work[7], work[8], work[9], work[10], work[11]
    # A loop vectorises only if it counts from 0.
    seen, seen_cells, seen_counts = others[pairs:], cells[pairs:], counts[pairs:]
    seen_shares, seen_slopes, seen_pulls = shares[pairs:], slopes[pairs:], pulls[pairs:]
    columns, weights, log_targets = draw.columns, draw.weights, np.log(draw.ranks + soft.blur)

    scale = f32(0.5) / soft.width
    base = soft.shift - log(soft.floor) * scale + f32(1e-3)
    nodes, one = int(log(f32(LARGEST_SQUARE)) * scale + base) + 3, np.uint32(1)
    density, mass, ranks = np.empty(nodes, f32), np.empty(nodes, f32), np.empty(nodes, f32)

    for leaf in range(first, last):
        if tree.order[starts[leaf] : tree.runs[leaf, 1]].min() >= moving:
            continue
        visible = seen_from(leaf, tree, seen, seen_counts)
        width = pairs + visible
        for j in range(pairs, width):
            xs[j], ys[j], zs[j] = y[others[j], 0], y[others[j], 1], y[others[j], 2] if dims > 2 else f32(0)
            at_x[j] = at_y[j] = at_z[j] = 0
            rows[j] = f32(1 + (others[j] >= moving))
            counts[j] *= masses[others[j]]
        for own in range(tree.runs[leaf, 1] - starts[leaf]):
            item = seen[own]
            if item >= moving:
                continue
            seen_counts[own] = 0
            for j in range(pairs):
                other = others[j] = partners[item, columns[j]]
                xs[j], ys[j], zs[j] = y[other, 0], y[other, 1], y[other, 2] if dims > 2 else f32(0)
                at_x[j] = at_y[j] = at_z[j] = 0
                rows[j] = f32(1 + (other >= moving))
            own_x, own_y, own_z = xs[pairs + own], ys[pairs + own], zs[pairs + own]
            for j in range(width):
                dx, dy, dz = xs[j] - own_x, ys[j] - own_y, zs[j] - own_z
                squared = dx * dx + dy * dy + dz * dz + soft.floor
                place = log(squared) * scale + base
                cell = np.int32(place)
                cells[j], shares[j], stretch[j] = cell, place - f32(cell), scale / squared

            for node in range(nodes):
                density[node] = mass[node] = 0
            for j in range(visible):
                upper = seen_counts[j] * seen_shares[j]
                density[seen_cells[j]] += seen_counts[j] - upper
                density[seen_cells[j] + one] += upper
            total, past = f32(0.5), 0
            for node in range(nodes):
                ranks[node] = total + f32(0.5) * density[node]
                total += density[node]
                past += ranks[node] < soft.spacing_rank
            past = min(max(past, 1), nodes - 1)
            back = (ranks[past] - soft.spacing_rank) / max(ranks[past] - ranks[past - 1], f32(1e-3))
            spacing = exp((f32(past) - min(max(back, f32(0)), f32(1)) - base) * soft.width)
            spacings[starts[leaf] - starts[first] + own] = spacing

            for j in range(width):
                slopes[j] = ranks[cells[j]] + shares[j] * (ranks[cells[j] + one] - ranks[cells[j]])
            for j in range(pairs):
                slopes[j] = weights[j] * _slope(slopes[j], log_targets[j], soft.blur, soft.reach)
            for j in range(visible):
                rank = max(seen_slopes[j], f32(1)) + soft.blur
                seen_slopes[j] = -soft.balance * seen_counts[j] / (rank * rank)
            for j in range(width if soft.balance > 0 else pairs):
                upper = slopes[j] * shares[j]
                mass[cells[j]] += slopes[j] - upper
                mass[cells[j] + one] += upper

            for node in range(nodes - 1):
                density[node] += density[node + 1]
                mass[node] += mass[node + 1]
            for j in range(width):
                pulls[j] = slopes[j] * density[cells[j]]
            for j in range(visible):
                seen_pulls[j] -= seen_counts[j] * mass[seen_cells[j]]
            along_x = along_y = along_z = f32(0)
            for j in range(width):
                pull = pulls[j] * stretch[j]
                dx, dy, dz = pull * (xs[j] - own_x), pull * (ys[j] - own_y), pull * (zs[j] - own_z)
                at_x[j] += dx
                at_y[j] += dy
                at_z[j] += dz
                along_x += rows[j] * dx
                along_y += rows[j] * dy
                along_z += rows[j] * dz
            at_x[pairs + own] -= along_x
            at_y[pairs + own] -= along_y
            at_z[pairs + own] -= along_z
            seen_counts[own] = 1
            _hand_on(gradient, others, at_x, at_y, at_z, 0, pairs)
        _hand_on(gradient, others, at_x, at_y, at_z, pairs, width)
    return gradient, spacings
