"""How good each test would be at one node, and which is best."""

from typing import Any, NamedTuple

import numpy as np

from streamclf.features.bags import NUMBER
from streamclf.kernels.arithmetic import log
from streamclf.kernels.jit import Array, inlined, subroutine
from streamclf.models.tree.impurity import (
    BITS_PER_NAT,
    GAIN_RATIO,
    ROUNDING,
    Group,
    TrainingSet,
    bits,
    group_of,
    impurity,
    moved,
    term,
)

# A word is present or not; a number is at most a threshold or above it; an attribute has one value or
# another; an attribute has a branch for each value.
PRESENCE, THRESHOLD, EQUALITY, MULTIWAY = range(4)

# One feature of one example. A node's entries are sorted by row, then by value, then by class.
ENTRY = np.dtype([("row", np.uint32), ("example", np.uint32), ("value", np.float32)])
# A feature's test is on `entries[start:end]`. `cut` is the first entry above the threshold, or with the one
# value. `information` is the entropy of the branches themselves.
SPLIT = np.dtype(
    [(name, np.int32) for name in ("row", "test", "start", "end", "cut")]
    + [("gain", float), ("information", float)],
    align=True,
)


class NodeData(NamedTuple):
    """What reaches a node."""

    examples: Array  # ENTRY records, one for each example
    weights: Array  # as long as `examples`
    entries: Array  # of their features
    counts: Array  # by class


@subroutine
def score_features(sample: TrainingSet, node_data: NodeData, node: Group, splits: Array) -> int:
    """Write the best split on each feature that has one, and return how many there are."""
    entries = node_data.entries
    found = end = 0
    while end < len(entries):
        start, row = end, entries[end].row
        end, known = _count_known(sample, node_data, node, start)
        split = splits[found]
        split.row, split.start, split.end, split.gain = row, start, end, -np.inf
        if entries[start].value == entries[end - 1].value:
            continue
        if sample.kinds[row] == NUMBER:
            _by_threshold(sample, entries, known, node, split)
        else:
            _by_value(sample, entries, known, node, split)
        found += split.gain > -ROUNDING
    return found


@subroutine
def best_of(sample: TrainingSet, splits: Array) -> int:
    """Return the best split or -1. C4.5 takes the best gain ratio among those of at least average gain.

    The lowest row wins a tie. That is mostly the token that was learned first, and so a common one.
    """
    least = sample.min_gain
    if sample.criterion == GAIN_RATIO and len(splits):
        total = 0.0
        for split in splits:
            total += split.gain
        least = max(least, total / len(splits))
    best, record = -1, -np.inf
    for i, split in enumerate(splits):
        merit = split.gain / split.information if sample.criterion == GAIN_RATIO else split.gain
        is_better = merit > record - ROUNDING and (merit > record + ROUNDING or split.row < splits[best].row)
        if is_better and split.gain > least - ROUNDING:
            best, record = i, merit
    return best


@inlined
def consider(
    sample: TrainingSet, split: Any, test: int, cut: int, one: Group, other: Group, known: Group, size: float
) -> None:
    """Keep a two-way split if it is the best so far. Examples that lack the feature dilute its gain."""
    if min(one.size, other.size) >= sample.min_leaf - ROUNDING:
        gain = (impurity(sample, known) - impurity(sample, one) - impurity(sample, other)) / size
        if gain > split.gain + ROUNDING:
            spread = bits(sample, one.size) + bits(sample, other.size)
            split.test, split.cut, split.gain = test, cut, gain
            split.information = _information(sample, spread, known.size, size)


@subroutine
def _by_threshold(sample: TrainingSet, entries: Array, known: Group, node: Group, split: Any) -> None:
    left, right = sample.left, sample.known
    below, above, cuts = Group(0.0, 0.0), known, 0
    for at in range(split.start, split.end - 1):
        label, weight = sample.classes[entries[at].example], sample.weights[entries[at].example]
        below, above = moved(sample, below, left[label], weight), moved(sample, above, right[label], -weight)
        left[label] += weight
        right[label] -= weight
        if entries[at].value < entries[at + 1].value:
            cuts += 1
            consider(sample, split, THRESHOLD, at + 1, below, above, known, node.size)
    for label in range(len(left)):
        left[label] = 0
    if sample.criterion == GAIN_RATIO:
        # Quinlan 1996: naming one of many thresholds costs information.
        split.gain -= log(cuts) * BITS_PER_NAT / node.size


@subroutine
def _by_value(sample: TrainingSet, entries: Array, known: Group, node: Group, split: Any) -> None:
    remaining, spread, large, end = 0.0, 0.0, 0, split.start
    while end < split.end:
        start = end
        end, inside, outside = _set_apart(sample, entries[: split.end], start, known)
        if not sample.multiway:
            consider(sample, split, EQUALITY, start, inside, outside, known, node.size)
        remaining += impurity(sample, inside)
        spread += bits(sample, inside.size)
        large += inside.size >= sample.min_leaf - ROUNDING
    if sample.multiway and large >= 2:
        split.test, split.gain = MULTIWAY, (impurity(sample, known) - remaining) / node.size
        split.information = _information(sample, spread, known.size, node.size)


@inlined
def _set_apart(sample: TrainingSet, entries: Array, start: int, known: Group) -> tuple[int, Group, Group]:
    """Return where the value that starts here ends, its examples, and the rest of `sample.known`."""
    inside, outside, end, value = Group(0.0, 0.0), known, start, entries[start].value
    while end < len(entries) and entries[end].value == value:
        label, weight = sample.classes[entries[end].example], 0.0
        while (
            end < len(entries)
            and entries[end].value == value
            and sample.classes[entries[end].example] == label
        ):
            weight += sample.weights[entries[end].example]
            end += 1
        inside = Group(inside.size + weight, inside.terms + term(sample, weight))
        outside = moved(sample, outside, sample.known[label], -weight)
    return end, inside, outside


@inlined
def _count_known(sample: TrainingSet, node_data: NodeData, node: Group, start: int) -> tuple[int, Group]:
    """Count the examples of the row that starts here into `sample.known`. Return its end, and their group."""
    entries, end = node_data.entries, start + len(node_data.examples)
    all_have_it = end <= len(entries) and entries[end - 1].row == entries[start].row
    for label, count in enumerate(node_data.counts):
        sample.known[label] = count if all_have_it else 0
    if all_have_it:
        return end, node
    end = start
    while end < len(entries) and entries[end].row == entries[start].row:
        sample.known[sample.classes[entries[end].example]] += sample.weights[entries[end].example]
        end += 1
    return end, group_of(sample, sample.known)


@inlined
def _information(sample: TrainingSet, spread: float, known: float, size: float) -> float:
    """Return the entropy of a split's branches. Lacking the feature counts as one more branch."""
    return (bits(sample, size) - spread - bits(sample, size - known)) / size
