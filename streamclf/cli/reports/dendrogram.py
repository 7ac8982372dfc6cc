"""The top of a tree, laid out with a row for each cluster. Positions across are shares of its height."""

from collections import Counter
from typing import NamedTuple

from streamclf.kernels.jit import Array


class Leaf(NamedTuple):
    """A drawn cluster. `at` is the height at which its last member joins it."""

    cluster: int
    at: float


class Merge(NamedTuple):
    """A merge at `at` of two nodes, each given as (where across, which row)."""

    at: float
    upper: tuple[float, float]
    lower: tuple[float, float]


class Dendrogram(NamedTuple):
    leaves: list[Leaf]  # They are in the order of their rows.
    merges: list[Merge]
    height: float


class _Node(NamedTuple):
    height: float
    first_cluster: int
    children: tuple["_Node", ...] = ()


def draw(merges: Array, branches: Array) -> Dendrogram:
    """Lay out a linkage matrix down to its clusters, of which one may lie inside another.

    `branches` gives the cluster of each clustered text, or -1 to leave the text out.
    """
    sizes = Counter(branches.tolist())
    # By node: what is drawn under it, and how many leaves it has of the clusters that are not yet whole.
    drawn: list[_Node | None] = []
    gathered: list[Counter[int]] = []

    def add(height: float, nodes: list[_Node | None], leaves: Counter[int]) -> None:
        for cluster in [cluster for cluster, count in leaves.items() if count == sizes[cluster]]:
            nodes.append(_Node(height, cluster))
            del leaves[cluster]
        parts = sorted(filter(None, nodes), key=lambda node: node.first_cluster)
        while len(parts) > 1:
            parts[:2] = [_Node(height, parts[0].first_cluster, tuple(parts[:2]))]
        drawn.append(parts[0] if parts else None)
        gathered.append(leaves)

    for cluster in branches.tolist():
        add(0, [], Counter([cluster] if cluster >= 0 else []))
    for left, right, height, _ in merges.tolist():
        add(height, [drawn[int(left)], drawn[int(right)]], gathered[int(left)] + gathered[int(right)])
    root = drawn[-1] if drawn else None
    drawing = Dendrogram([], [], root.height if root else 0)

    def place(node: _Node) -> tuple[float, float]:
        at = node.height / (drawing.height or 1)
        if not node.children:
            drawing.leaves.append(Leaf(node.first_cluster, at))
            return at, len(drawing.leaves) - 1
        upper, lower = map(place, node.children)
        drawing.merges.append(Merge(at, upper, lower))
        return at, (upper[1] + lower[1]) / 2

    if root:
        place(root)
    return drawing
