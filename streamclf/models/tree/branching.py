"""One step of growth: choose a node's test, and deal its examples out to the branches."""

from typing import Any

import numpy as np

from streamclf.kernels.jit import Array, kernel, lean_kernel, subroutine
from streamclf.models.tree.impurity import TrainingSet, group_of
from streamclf.models.tree.splits import EQUALITY, MULTIWAY, PRESENCE, THRESHOLD, NodeData, score_features
from streamclf.models.tree.words import TermClassCounts, count_words, route_word, score_words

# An example that lacks the feature gets this branch. It goes down them all, in proportion to their sizes.
MISSING = -1
# Smaller parts of an example are dropped, or sparse records would be copied to every node.
_LEAST_WEIGHT = 0.01


@lean_kernel
def score_all(
    sample: TrainingSet, term_counts: TermClassCounts, node_data: NodeData, inherited: bool, splits: Array
) -> int:
    """Write the best split on each feature and word that has one, and return how many there are."""
    for i, entry in enumerate(node_data.examples):
        sample.weights[entry.example] = node_data.weights[i]
    if not inherited:
        count_words(sample, term_counts, node_data.examples, node_data.counts)
    node = group_of(sample, node_data.counts)
    found = score_features(sample, node_data, node, splits)
    return found + score_words(sample, term_counts, node, splits[found:])


@kernel
def branch_out(
    sample: TrainingSet, term_counts: TermClassCounts, node_data: NodeData, split: Any, max_copies: int
) -> tuple[Array, list[NodeData]]:
    """Return each branch's threshold or category, and what reaches it.

    There are no branches if examples that lack the feature would have over `max_copies` entries copied.
    """
    for entry in node_data.examples:
        sample.branches[entry.example] = 1 if split.test == PRESENCE else MISSING
    if split.test == PRESENCE:
        route_word(sample, term_counts, split.row)
    values = np.zeros(split.end - split.start + 2)
    values = values[: _route_feature(sample, node_data.entries, split, values)]

    shares, known = np.zeros(len(values)), 0.0
    for entry in node_data.examples:
        if sample.branches[entry.example] != MISSING:
            shares[sample.branches[entry.example]] += sample.weights[entry.example]
            known += sample.weights[entry.example]
    for branch in range(len(shares)):
        shares[branch] /= known

    parts, missing = [node_data][:0], 0
    for entry in node_data.entries:
        missing += int(sample.branches[entry.example] == MISSING)
    if missing * (np.count_nonzero(shares >= _LEAST_WEIGHT) - 1) > max_copies:
        return values, parts
    entries = _partition(sample, node_data.entries, shares)
    for branch, examples in enumerate(_partition(sample, node_data.examples, shares)):
        weights, counts = np.zeros(len(examples)), np.zeros(len(node_data.counts))
        for i, entry in enumerate(examples):
            share = shares[branch] if sample.branches[entry.example] == MISSING else 1
            weights[i] = sample.weights[entry.example] * share
            counts[sample.classes[entry.example]] += weights[i]
        parts.append(NodeData(examples, weights, entries[branch], counts))
    return values, parts


@subroutine
def _route_feature(sample: TrainingSet, entries: Array, split: Any, values: Array) -> int:
    """Write the branch of each example that has the feature, and each branch's value. Count the branches."""
    branch = 0
    for at in range(split.start, split.end):
        if split.test == MULTIWAY:
            branch += at > split.start and entries[at].value != entries[at - 1].value
            values[branch] = entries[at].value
        elif split.test == THRESHOLD:
            branch = int(at >= split.cut)
        elif split.test == EQUALITY:
            branch = int(entries[at].value != entries[split.cut].value)
        sample.branches[entries[at].example] = branch
    if split.test == THRESHOLD:
        values[0] = values[1] = (np.float64(entries[split.cut - 1].value) + entries[split.cut].value) / 2
    elif split.test == EQUALITY:
        values[0] = values[1] = entries[split.cut].value
    return branch + 1 if split.test == MULTIWAY else 2


@kernel
def _partition(sample: TrainingSet, entries: Array, shares: Array) -> list[Array]:
    """Split the entries by branch, and keep their order within each."""
    wide, indptr = np.nonzero(shares >= _LEAST_WEIGHT)[0], np.zeros(len(shares) + 1, np.int64)
    _walk(sample, entries, shares, wide, indptr[1:], entries[:0])
    for branch in range(len(shares)):
        indptr[branch + 1] += indptr[branch]
    partitioned = np.empty(indptr[-1], entries.dtype)
    parts = [partitioned[indptr[branch] : indptr[branch + 1]] for branch in range(len(shares))]
    _walk(sample, entries, shares, wide, indptr, partitioned)
    return parts


@subroutine
def _walk(
    sample: TrainingSet, entries: Array, shares: Array, wide: Array, cursors: Array, partitioned: Array
) -> None:
    """Advance the cursor of each branch that an entry goes down. Fill `partitioned` unless it is empty."""
    for entry in entries:
        branch = sample.branches[entry.example]
        if branch != MISSING:
            if len(partitioned):
                partitioned[cursors[branch]] = entry
            cursors[branch] += 1
            continue
        for other in wide:
            if sample.weights[entry.example] * shares[other] >= _LEAST_WEIGHT:
                if len(partitioned):
                    partitioned[cursors[other]] = entry
                cursors[other] += 1
