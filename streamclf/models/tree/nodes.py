"""A grown tree: where an item ends up in it, and how it reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamclf.features.bags import ATTRIBUTE, KIND_BITS, NUMBER, Bags
from streamclf.kernels.jit import Array, inlined, kernel
from streamclf.models.tree.splits import EQUALITY, PRESENCE, THRESHOLD

# `value` is the threshold, or the vocabulary row of the category, on the way from the parent. The node's own
# test is on a vocabulary row, and leads to `n_children` children from `first` on. A leaf has none.
NODE = np.dtype(
    [("parent", int), ("value", float), ("row", int), ("test", int), ("first", int), ("n_children", int)]
)
_NOWHERE, _EVERYWHERE = -1, -2


class Nodes(NamedTuple):
    table: Array  # NODE records; the root is first
    counts: Array  # float64 (nodes, classes)


@kernel
def descend(nodes: Nodes, priors: Array, bags: Bags, rows: Array, vocabulary: int) -> tuple[Array, Array]:
    """Return each item's probabilities, and the node that takes most of it.

    A leaf's counts are smoothed with one example, spread as the priors. A prior of 0 rules a class out.
    There is one row of priors, or one for each item.
    """
    items = len(bags.indptr) - 1
    probabilities, ends = np.zeros((items, priors.shape[1]), np.float32), np.zeros(items, np.int64)
    values = np.full(vocabulary, np.nan, np.float32)
    for i in range(items):
        for j in range(bags.indptr[i], bags.indptr[i + 1]):
            values[rows[j]] = rows[j - 1] if bags.indices[j] & KIND_BITS == ATTRIBUTE else bags.data[j]
        waiting, heaviest = [(0, 1.0)], 0.0
        while waiting:
            at, weight = waiting.pop()
            child = _child(nodes.table, at, values)
            while child >= 0:
                at, child = child, _child(nodes.table, child, values)
            if child == _EVERYWHERE:
                children = range(nodes.table[at].first, nodes.table[at].first + nodes.table[at].n_children)
                size = nodes.counts[children.start : children.stop].sum()
                for child in children:
                    waiting.append((child, weight * nodes.counts[child].sum() / size))
                continue
            _add_leaf(nodes.counts[at], priors[i % len(priors)], weight, probabilities[i])
            if weight > heaviest:
                ends[i], heaviest = at, weight
        for j in range(bags.indptr[i], bags.indptr[i + 1]):
            values[rows[j]] = np.nan
    return probabilities, ends


@inlined
def _child(table: Array, at: int, values: Array) -> Any:
    node = table[at]
    if not node.n_children:
        return _NOWHERE
    value = values[node.row]
    if node.test == PRESENCE:
        return node.first + np.isnan(value)
    if np.isnan(value):
        return _EVERYWHERE
    if node.test == THRESHOLD:
        return node.first + (value > table[node.first].value)
    if node.test == EQUALITY:
        return node.first + (value != table[node.first].value)
    for child in range(node.first, node.first + node.n_children):
        if table[child].value == value:
            return child
    return _EVERYWHERE


@inlined
def _add_leaf(counts: Array, priors: Array, weight: float, probabilities: Array) -> None:
    size = 1.0
    for label in range(len(counts)):
        size += counts[label] * (priors[label] > 0)
    for label in range(len(priors)):
        if priors[label]:
            probabilities[label] += (
                weight * (priors[label] + (counts[label] if label < len(counts) else 0)) / size
            )


def rules(nodes: Nodes, tokens: Array, names: Mapping[int, str], class_names: Sequence[str]) -> Iterator[str]:
    """Yield a rule for each leaf, with how many of the examples that reached it are of its class."""
    waiting: list[tuple[int, str]] = [(0, "")]
    while waiting:
        at, conditions = waiting.pop()
        node, counts = nodes.table[at], nodes.counts[at]
        for branch in reversed(range(node["n_children"])):
            child = node["first"] + branch
            condition = _condition(node, branch, nodes.table[child]["value"], tokens, names)
            waiting.append((child, f"{conditions} and {condition}" if conditions else condition))
        if not node["n_children"] and counts.any():
            start = f"if {conditions} then" if conditions else "always"
            yield f"{start} {class_names[counts.argmax()]} ({counts.max():.0f} of {counts.sum():.0f})"


def _condition(node: Any, branch: int, value: float, tokens: Array, names: Mapping[int, str]) -> str:
    name = names[int(tokens[node["row"]])]
    if node["test"] == PRESENCE:
        return f'{"lacks" if branch else "has"} "{name}"'
    if node["test"] == THRESHOLD:
        return f"{name} {'>' if branch else '<='} {value:.7g}"
    relation = "!=" if node["test"] == EQUALITY and branch else "="
    # In a column of both numbers and text, the numbers are one category.
    category = int(tokens[int(value)])
    return f"{name} {relation} {'a number' if category & KIND_BITS == NUMBER else names[category]}"
