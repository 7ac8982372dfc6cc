"""From a tree to flat clusters. Cuts go by merge order, since heights tie, and label leftovers -1."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamclf.kernels.jit import Array

# The automatic cut charges this much for each nat that it takes to name a text's cluster.
ENTROPY_PENALTY = 0.17
MIN_CLARITY = 0.02
# Among this many texts or fewer, neighbours mostly share a phrasing, which flatters fine cuts.
SMALL_TREE = 250
MAX_PENALTY = 0.5
_CANDIDATES = 32


class Tree(NamedTuple):
    """A linkage matrix, and how many messages are under each node, leaves first."""

    merges: Array
    messages: Array

    @classmethod
    def over(cls, merges: Array, copies: Array) -> "Tree":
        messages = copies.tolist()
        for left, right in merges[:, :2].astype(int).tolist():
            messages.append(messages[left] + messages[right])
        return cls(merges, np.array(messages))

    def after(self, steps: int, min_size: int) -> Array:
        """Return the clusters that the first `steps` merges make, numbered from 0."""
        return self.joined_by(np.arange(steps), min_size)

    def joined_by(self, steps: Array, min_size: int) -> Array:
        leaves = len(self.merges) + 1
        root = np.arange(len(self.messages))
        root[self.merges[steps, :2].astype(int)] = leaves + steps[:, None]
        while not np.array_equal(higher := root[root], root):
            root = higher
        return _numbered(root[:leaves], self.messages[root[:leaves]] >= min_size)

    def counts(self, min_size: int) -> Array:
        """Count the clusters of at least `min_size` after 0, 1, 2... merges."""
        large = (self.messages >= min_size).astype(int)
        leaves = len(self.merges) + 1
        change = large[leaves:] - large[self.merges[:, :2].astype(int)].sum(axis=1)
        return np.cumsum(np.concatenate([[large[:leaves].sum()], change]))


def by_height(tree: Tree, height: float, min_size: int) -> Array:
    return tree.after(int(np.searchsorted(tree.merges[:, 2], height, side="right")), min_size)


def by_count(tree: Tree, count: int, min_size: int) -> Array:
    """Return the highest cut with `count` clusters, or as many as there are leaves.

    The last merges mostly add stray twigs, so a branch counts only if it has a tenth of an even share.
    """
    count = min(count, len(tree.merges) + 1)
    even_share = (len(tree.merges) + 1) // count
    min_size = max(min(min_size, even_share // 2), even_share // 10, 1)
    while (counts := tree.counts(min_size)).max() < count:
        min_size //= 2
    return tree.after(int(np.flatnonzero(counts >= count)[-1]), min_size)


def automatic(tree: Tree, graph: csr_array, min_size: int) -> Array:
    """Return the cut that keeps neighbours together most beyond chance, less a penalty for its entropy."""
    counts = tree.counts(min_size)
    most = min(counts.max(), 3 * np.sqrt(graph.shape[0]))
    if not graph.nnz or not most:
        return tree.after(0, min_size)
    cuts = [
        tree.after(int(np.flatnonzero(counts >= count)[-1]), min_size)
        for count in np.unique(np.geomspace(1, most, _CANDIDATES).round())
    ]
    edges = graph.tocoo()
    surprise, entropy = np.transpose([_surprise(cut[edges.row], cut[edges.col], edges.data) for cut in cuts])
    # Where subjects are faint no cut would be worth the full penalty, and where there are none, none is.
    clarity = (surprise / (entropy + 1e-3)).max()
    penalty = min(ENTROPY_PENALTY, clarity / 2) if clarity > MIN_CLARITY else 1
    # A small tree pays more for detail, the clearer its best cut is.
    penalty = max(penalty, min(MAX_PENALTY, clarity**2) * min(1, SMALL_TREE / graph.shape[0]) ** 3)
    return cuts[int((surprise - penalty * entropy).argmax())]


def among(tree: Tree, chosen: Array, min_size: int) -> Array:
    """Label the largest branches that have only chosen leaves."""
    others_under = Tree.over(tree.merges, (~chosen).astype(int)).messages[len(chosen) :]
    labels = tree.joined_by(np.flatnonzero(others_under == 0), min_size)
    return _numbered(labels, chosen & (labels >= 0))


def _numbered(names: Array, kept: Array) -> Array:
    return np.where(kept, np.searchsorted(np.unique(names[kept]), names), -1)


def _surprise(sources: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """Return the labels' asymptotic surprise (Traag, Aldecoa and Delvenne 2015), and their entropy."""
    weights = weights / weights.sum(dtype=float)
    volumes = np.bincount(sources + 1, weights)
    inside = weights[(sources == targets) & (sources >= 0)].sum()
    by_chance = volumes[1:] @ np.bincount(targets + 1, weights, len(volumes))[1 : len(volumes)]
    inside, by_chance = np.clip([max(inside, by_chance), by_chance], 1e-9, 1 - 1e-9)
    surprise = inside * np.log(inside / by_chance) + (1 - inside) * np.log((1 - inside) / (1 - by_chance))
    volumes = volumes[volumes > 0]
    return float(surprise), float(-volumes @ np.log(volumes))
