"""The top-down tree: split in two by k-means, and then each half, down to single points."""

import numpy as np

from streamclf.discovery.linkage import in_order_of_height
from streamclf.kernels.jit import Array

_MAX_ROUNDS = 20


def bisect(points: Array) -> Array:
    """Return a linkage matrix whose heights are roots of sums of squares, so the loosest splits first."""
    count = len(points)
    if count < 2:
        return np.empty((0, 4))
    # Rows are filled from the last, so that every parent comes after its children.
    merges, row = np.empty((count - 1, 4)), count - 2
    waiting = [(row, np.arange(count))]
    while waiting:
        parent, members = waiting.pop()
        centred = points[members] - points[members].mean(axis=0)
        merges[parent, 2:] = np.linalg.norm(centred), len(members)
        side = _two_means(centred)
        for column, half in enumerate((members[side], members[~side])):
            if len(half) == 1:
                merges[parent, column] = half[0]
            else:
                row -= 1
                merges[parent, column] = count + row
                waiting.append((row, half))
    return in_order_of_height(merges)


def _two_means(centred: Array) -> Array:
    """Return the side that each point falls on, starting from a split across the principal axis."""
    count = len(centred)
    side: Array = np.arange(count) < count // 2  # This split stands if the points are all the same
    if count == 2:
        return side
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(4):
        axis = (centred @ axis) @ centred
        axis /= np.abs(axis).max() + 1e-30
    moved = centred @ axis > 0
    for _ in range(_MAX_ROUNDS):
        size = np.count_nonzero(moved)
        if size in (0, count) or np.array_equal(moved, side):
            break
        side = moved
        # The points sum to zero, so one side's sum gives both means.
        total = side.astype(centred.dtype) @ centred
        moved = centred @ total > total @ total * (1 / size - 1 / (count - size)) / 2
    return side
