"""What an item sees of the map: the near items one by one, and one random item for each far cell.

The cells are those of a balanced k-d tree, held as a heap: node n has the children 2n and 2n + 1,
and the second half of the nodes are the leaves.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfar.dr_tasks.numerics.vector_math import f32, kernel

LEAF_ITEMS = 12  # at most
DRAWS = 1024


class Tree(NamedTuple):
    order: np.ndarray  # uint32: the items, so that each node is a run
    runs: np.ndarray  # (nodes, 2): a node's start and stop in `order`
    boxes: np.ndarray  # float32, (nodes, 2, dims): a node's least and greatest coordinates
    opening: float  # a cell is opened when its diagonal is at least this many times its gap to the leaf
    draws: np.ndarray  # uniform in [0, 1): they pick the item that stands for a cell


def leaves_for(items: int) -> int:
    return 1 << ((items - 1) // LEAF_ITEMS).bit_length()


def build_tree(y: np.ndarray, order: np.ndarray, opening: float, rng: np.random.Generator) -> Tree:
    """`order` is rearranged in place. That of a similar map makes the work lighter."""
    nodes = 2 * leaves_for(len(y))
    runs, boxes = np.zeros((nodes, 2), np.int64), np.zeros((nodes, 2, y.shape[1]), f32)
    _split(y, np.empty(len(y), f32), order, runs, boxes)
    return Tree(order, runs, boxes, float(opening), rng.random(DRAWS))


@kernel
def _split(y: Any, keys: Any, order: Any, runs: Any, boxes: Any) -> None:
    runs[1, 1] = len(order)
    for node in range(1, len(runs)):
        start, stop = runs[node, 0], runs[node, 1]
        items, widest, width = order[start:stop], 0, f32(0)
        for axis in range(y.shape[1]):
            low = high = y[items[0], axis]
            for item in items:
                low, high = min(low, y[item, axis]), max(high, y[item, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            if high - low > width:
                widest, width = axis, high - low
        if 2 * node < len(runs):
            for at in range(len(items)):
                keys[at] = y[items[at], widest]
            _halve(items, keys)
            runs[2 * node, 0], runs[2 * node + 1, 1] = start, stop
            runs[2 * node, 1] = runs[2 * node + 1, 0] = start + len(items) // 2


@kernel
def _halve(items: Any, keys: Any) -> None:
    """Hoare's selection: the items of the lesser keys go to the first half."""
    low, high, middle = 0, len(items) - 1, len(items) // 2
    while low < high:
        pivot, left, right = keys[middle], low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                items[left], items[right] = items[right], items[left]
                left, right = left + 1, right - 1
        if right < middle:
            low = left
        if left > middle:
            high = right


@kernel
def seen_from(leaf: int, tree: Tree, seen: Any, counts: Any) -> int:
    """Fill in what a leaf sees, its own items first, and how many each stands for. Returns their number."""
    order, runs, boxes, opening, draws = tree
    found, node = runs[leaf, 1] - runs[leaf, 0], 1
    for at in range(found):
        seen[at], counts[at] = order[runs[leaf, 0] + at], 1
    while node:
        start, stop = runs[node, 0], runs[node, 1]
        gap = diagonal = f32(0)
        for axis in range(boxes.shape[2]):
            low, high = boxes[node, 0, axis], boxes[node, 1, axis]
            gap += max(low - boxes[leaf, 1, axis], boxes[leaf, 0, axis] - high, f32(0)) ** 2
            diagonal += (high - low) ** 2
        if diagonal < opening * opening * gap:
            draw = draws[(97 * leaf + found) % DRAWS]
            seen[found], counts[found] = order[start + int(draw * (stop - start))], stop - start
            found += 1
        elif 2 * node < len(runs):
            node *= 2
            continue
        elif node != leaf:
            for at in range(start, stop):
                seen[found], counts[found] = order[at], 1
                found += 1
        while node & 1:
            node >>= 1
        node += node > 0
    return found
