"""Trees over unit vectors, as SciPy's linkage matrix: a row (child, child, height, size) for each merge.

Heights are cosine distances, but Euclidean for Ward, as SciPy defines it.
"""

import numpy as np

from streamclf.kernels.jit import Array

_BLOCK = 128


def linkage(points: Array, method: str) -> Array:
    """Cluster exactly, by single, complete, average or ward linkage.

    >>> linkage(np.array([[1.0, 0.0], [0.0, 1.0], [0.8, 0.6]]), "average").round(2).tolist()
    [[0.0, 2.0, 0.2, 2.0], [1.0, 3.0, 0.7, 3.0]]
    """
    if len(points) < 2:
        return np.empty((0, 4))
    if method in ("average", "ward"):
        return in_order_of_height(_merge_means(points, ward=method == "ward"))
    from scipy.cluster import hierarchy

    tree: Array = hierarchy.linkage(_pair_distances(points), method)
    return tree


def in_order_of_height(merges: Array) -> Array:
    """Build a linkage matrix from merges that are only known to come after their children."""
    count = len(merges) + 1
    # Rounding can put a merge a hair below its child.
    heights = [0.0] * count
    for left, right, height, _ in merges.tolist():
        heights.append(max(height, heights[int(left)], heights[int(right)]))
    order = np.argsort(heights[count:], kind="stable")
    renamed = np.concatenate([np.arange(count), count + np.argsort(order)])
    children = np.sort(renamed[merges[:, :2].astype(int)], axis=1)
    return np.column_stack([children, heights[count:], merges[:, 3]])[order]


def _pair_distances(points: Array) -> Array:
    distances, end = np.empty(len(points) * (len(points) - 1) // 2), 0
    for start in range(0, len(points), _BLOCK):
        block = np.maximum(1 - points[start : start + _BLOCK] @ points[start:].T, 0)
        for i, row in enumerate(block, 1):
            distances[end : end + len(row) - i] = row[i:]
            end += len(row) - i
    return distances


def _merge_means(points: Array, ward: bool) -> Array:
    """Merge by average or Ward linkage, which need only the clusters' means and sizes.

    Under both, two clusters that are each other's nearest will merge whatever happens elsewhere. So
    each round merges all such pairs. A cluster whose nearest has merged searches again only once
    another points to it, which bounds the searches as the nearest-neighbour chain does.
    """
    means, sizes, nodes = points.copy(), np.ones(len(points), points.dtype), np.arange(len(points))
    closest, closeness = np.zeros(len(points), int), np.zeros(len(points))
    fresh = np.zeros(len(points), bool)
    due, next_node, merges = np.arange(len(points)), len(points), []
    while len(means) > 1:
        closest[due], closeness[due] = _search(means, sizes, due, ward)
        fresh[due] = True
        rows = np.flatnonzero(fresh)
        partners = closest[rows]
        left = rows[fresh[partners] & (closest[partners] == rows) & (rows < partners)]
        if not len(left):
            due = np.unique(partners[~fresh[partners]])
            if len(due):
                continue
            left = rows[[closeness[rows].argmax()]]  # Ties have made a cycle.
        right = closest[left]
        total = sizes[left] + sizes[right]
        if ward:
            gaps = np.linalg.norm(means[left] - means[right], axis=1)
            heights = gaps * np.sqrt(2 * sizes[left] * sizes[right] / total)
        else:
            heights = 1 - closeness[left]
        merges.append(np.column_stack([nodes[left], nodes[right], heights, total]))

        means[left] += (means[right] - means[left]) * (sizes[right] / total)[:, None]
        sizes[left], nodes[left] = total, next_node + np.arange(len(left))
        next_node += len(left)
        merged, kept = np.zeros(len(means), bool), np.ones(len(means), bool)
        merged[left], merged[right], kept[right] = True, True, False
        fresh &= ~(merged | merged[closest])
        position = np.cumsum(kept) - 1
        means, sizes, nodes, fresh = means[kept], sizes[kept], nodes[kept], fresh[kept]
        closest, closeness = position[closest[kept]], closeness[kept]
        due = np.union1d(position[left], closest[fresh & ~fresh[closest]])
    return np.concatenate(merges)


def _search(means: Array, sizes: Array, rows: Array, ward: bool) -> tuple[Array, Array]:
    """Return the nearest other cluster to each of `rows`, and a score that is higher the nearer it is."""
    closest, closeness = np.empty(len(rows), int), np.empty(len(rows))
    halves = np.einsum("ij,ij->i", means, means) / 2 if ward else sizes
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        scores = means[block] @ means.T
        if ward:
            scores -= halves
            scores -= halves[block, None]
            scores /= 1 / sizes + 1 / sizes[block, None]
        scores[np.arange(len(block)), block] = -np.inf
        closest[start : start + _BLOCK] = best = scores.argmax(axis=1)
        closeness[start : start + _BLOCK] = scores[np.arange(len(block)), best]
    return closest, closeness
