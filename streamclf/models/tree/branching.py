"""One step of growth: choose a node's test, and deal its examples out to the branches."""

from typing import Any

import numpy as np

from streamclf.kernels.jit import Array, kernel, lean_kernel, subroutine
from streamclf.models.tree.impurity import Sample, group_of
from streamclf.models.tree.splits import EQUALITY, MULTIWAY, PRESENCE, THRESHOLD, Reached, score_features
from streamclf.models.tree.words import Census, route_word, score_words, take

# The branch of an example that lacks the feature. It goes down them all, in proportion to their sizes.
MISSING = -1
# Smaller parts of an example are dropped, or sparse records would be copied to every node.
_LEAST_WEIGHT = 0.01


@lean_kernel
def score_all(sample: Sample, census: Census, reached: Reached, inherited: bool, splits: Array) -> int:
    """Write the best split on each feature and word that has one, and return how many there are."""
    for i, entry in enumerate(reached.examples):
        sample.weights[entry.example] = reached.weights[i]
    if not inherited:
        take(sample, census, reached.examples, reached.counts)
    node = group_of(sample, reached.counts)
    found = score_features(sample, reached, node, splits)
    return found + score_words(sample, census, node, splits[found:])


@kernel
def branch_out(sample: Sample, census: Census, reached: Reached, split: Any) -> tuple[Array, list[Reached]]:
    """Each branch's threshold or category, and what reaches it."""
    for entry in reached.examples:
        sample.branches[entry.example] = 1 if split.test == PRESENCE else MISSING
    if split.test == PRESENCE:
        route_word(sample, census, split.row)
    values = np.zeros(split.end - split.start + 2)
    values = values[: _route_feature(sample, reached.entries, split, values)]

    shares, known = np.zeros(len(values)), 0.0
    for entry in reached.examples:
        if sample.branches[entry.example] != MISSING:
            shares[sample.branches[entry.example]] += sample.weights[entry.example]
            known += sample.weights[entry.example]
    for branch in range(len(shares)):
        shares[branch] /= known

    parts, entries = [], _deal(sample, reached.entries, shares)
    for branch, examples in enumerate(_deal(sample, reached.examples, shares)):
        weights, counts = np.zeros(len(examples)), np.zeros(len(reached.counts))
        for i, entry in enumerate(examples):
            share = shares[branch] if sample.branches[entry.example] == MISSING else 1
            weights[i] = sample.weights[entry.example] * share
            counts[sample.classes[entry.example]] += weights[i]
        parts.append(Reached(examples, weights, entries[branch], counts))
    return values, parts


@subroutine
def _route_feature(sample: Sample, entries: Array, split: Any, values: Array) -> int:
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
def _deal(sample: Sample, entries: Array, shares: Array) -> list[Array]:
    """The entries by branch, each in its old order."""
    wide, bounds = np.nonzero(shares >= _LEAST_WEIGHT)[0], np.zeros(len(shares) + 1, np.int64)
    _walk(sample, entries, shares, wide, bounds[1:], entries[:0])
    for branch in range(len(shares)):
        bounds[branch + 1] += bounds[branch]
    dealt = np.empty(bounds[-1], entries.dtype)
    parts = [dealt[bounds[branch] : bounds[branch + 1]] for branch in range(len(shares))]
    _walk(sample, entries, shares, wide, bounds, dealt)
    return parts


@subroutine
def _walk(sample: Sample, entries: Array, shares: Array, wide: Array, cursors: Array, dealt: Array) -> None:
    """Advance the cursor of each branch that an entry goes down, and put it there if there is a `dealt`."""
    for entry in entries:
        branch = sample.branches[entry.example]
        if branch != MISSING:
            if len(dealt):
                dealt[cursors[branch]] = entry
            cursors[branch] += 1
            continue
        for other in wide:
            if sample.weights[entry.example] * shares[other] >= _LEAST_WEIGHT:
                if len(dealt):
                    dealt[cursors[other]] = entry
                cursors[other] += 1
