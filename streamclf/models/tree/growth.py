"""Top-down induction, and pruning."""

import numpy as np

from streamclf.features.bags import ATTRIBUTE
from streamclf.kernels.jit import Array, kernel
from streamclf.models.store import ExampleStore
from streamclf.models.tree.branching import branch_out, score_all
from streamclf.models.tree.impurity import GAIN_RATIO, ROUNDING, TrainingSet, is_mixed
from streamclf.models.tree.nodes import NODE, Nodes
from streamclf.models.tree.root import root_of
from streamclf.models.tree.splits import ENTRY, PRESENCE, SPLIT, NodeData, best_of
from streamclf.models.tree.words import EXAMPLES, TermClassCounts, subtract
from streamclf.settings.model import ModelSettings

# This is the normal deviate of C4.5's confidence level, 25%.
_PESSIMISM = 0.6745


def grow(store: ExampleStore, settings: ModelSettings, max_bytes: int) -> Nodes:
    """Grow a tree. ID3 has a branch for each value of an attribute, and CART two. C4.5 is grown both ways.

    Many branches read well, but can scatter the examples too thinly. The tree that should err less is kept.
    """
    sample, term_counts, root = root_of(store, settings)
    ways = [sample]
    if sample.criterion == GAIN_RATIO and (sample.kinds[root.entries["row"]] == ATTRIBUTE).any():
        ways.append(sample._replace(multiway=False))
    splits = np.empty(len(sample.kinds), SPLIT)
    # An example that lacks a feature goes down every branch, so these are not bounded by the examples alone.
    max_nodes = max(2 * len(root.examples), max_bytes // 16 // (16 * len(root.counts) + 200))
    limits = settings.max_depth or -1, max_nodes, max(len(root.entries), max_bytes // 32 // ENTRY.itemsize)
    trees = [_induce(way, term_counts, root, splits, limits) for way in ways]
    errors = [_expected_errors(tree, settings.prune) for tree in trees]
    return trees[-1] if errors[-1] < errors[0] - ROUNDING else trees[0]


@kernel
def _induce(
    sample: TrainingSet,
    term_counts: TermClassCounts,
    root: NodeData,
    splits: Array,
    limits: tuple[int, int, int],
) -> Nodes:
    # Each row of the table is a NODE. Children are neighbours, and come after their parent.
    max_depth, max_nodes, max_copies = limits
    table, counts = [(0, 0.0, 0, 0, 0, 0)], [root.counts]
    waiting = [(0, 0, root)]
    inheritor = -1  # the node that has inherited the term counts
    while waiting:
        node, depth, node_data = waiting.pop()
        if depth == max_depth or len(table) >= max_nodes or not is_mixed(node_data.counts):
            continue
        best = best_of(sample, splits[: score_all(sample, term_counts, node_data, node == inheritor, splits)])
        if best < 0:
            continue
        split, first, largest = splits[best], len(table), 0
        values, parts = branch_out(sample, term_counts, node_data, split, max_copies)
        if not parts:
            continue
        table[node] = (table[node][0], table[node][1], split.row, split.test, first, len(parts))
        for branch, part in enumerate(parts):
            table.append((node, values[branch], 0, 0, 0, 0))
            counts.append(part.counts)
            if len(part.examples) > len(parts[largest].examples):
                largest = branch
        # Term counts that are mostly of texts that have left are slower than new ones.
        if split.test == PRESENCE and 2 * len(parts[largest].examples) > term_counts.totals[EXAMPLES]:
            inheritor, other = first + largest, parts[1 - largest]
            subtract(sample, term_counts, other.examples, parts[largest].counts)
            # As views, these would keep all of the parent's in memory while they wait.
            other = NodeData(other.examples.copy(), other.weights, other.entries.copy(), other.counts)
            waiting.append((first + 1 - largest, depth + 1, other))
            waiting.append((inheritor, depth + 1, parts[largest]))
        else:
            # The largest is grown last, so that few nodes' entries are in memory at once.
            for turn in range(len(parts)):
                branch = (largest + turn) % len(parts)
                waiting.append((first + branch, depth + 1, parts[branch]))
    return _as_arrays(table, counts)


@kernel
def _as_arrays(table: list[tuple[int, float, int, int, int, int]], counts: list[Array]) -> Nodes:
    nodes = Nodes(np.empty(len(table), NODE), np.empty((len(table), len(counts[0]))))
    for i, node in enumerate(nodes.table):
        node.parent, node.value, node.row, node.test, node.first, node.n_children = table[i]
        for label, count in enumerate(counts[i]):
            nodes.counts[i, label] = count
    return nodes


def _expected_errors(nodes: Nodes, prune: bool) -> float:
    """Sum the expected errors upwards. To prune, make a leaf of each subtree that errs no less than one."""
    sizes = np.maximum(nodes.counts.sum(axis=1), ROUNDING)
    errors = (sizes * _worst_rate(sizes - nodes.counts.max(axis=1, initial=0), sizes)).tolist()
    firsts, widths = nodes.table["first"].tolist(), nodes.table["n_children"].tolist()
    for node in np.flatnonzero(widths)[::-1].tolist():
        below = sum(errors[firsts[node] : firsts[node] + widths[node]])
        if below < errors[node] or not prune:
            errors[node] = below
        else:
            nodes.table["n_children"][node] = 0
    return float(errors[0])


def _worst_rate(errors: Array, sizes: Array) -> Array:
    """Return the upper end of Wilson's interval for an error rate, with a continuity correction."""
    rate, z = np.minimum((errors + 0.5) / sizes, 1), _PESSIMISM
    half_width = z * np.sqrt(rate * (1 - rate) / sizes + (z / (2 * sizes)) ** 2)
    worst: Array = (rate + z * z / (2 * sizes) + half_width) / (1 + z * z / sizes)
    return worst
