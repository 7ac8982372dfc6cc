"""The examples that a tree is grown from, and how mixed a group of them is."""

from typing import NamedTuple

import numpy as np

from streamclf.kernels.arithmetic import log
from streamclf.kernels.jit import Array, inlined, kernel

CRITERIA = ("gain", "gain-ratio", "gini")
GAIN, GAIN_RATIO, GINI = range(3)
# Gains that differ by less than this are equal but for rounding.
ROUNDING = 1e-6
BITS_PER_NAT = 1.4426950408889634


class TrainingSet(NamedTuple):
    """All the examples, in order of class, with the rules of growth and scratch space."""

    kinds: Array  # uint8 by vocabulary row
    classes: Array  # uint32 by example
    weights: Array  # float64 by example: how much of it is at the current node
    branches: Array  # int32 by example: where it goes from there
    left: Array  # float64 by class; 0 between uses
    known: Array  # float64 by class: the examples that have the current feature
    whole_bits: Array  # `bits` of each whole number of examples
    criterion: int
    min_leaf: float
    min_gain: float
    multiway: bool  # or else an attribute is split into one value and the rest


class Group(NamedTuple):
    """Examples, as far as their impurity needs them."""

    size: float
    terms: float  # the sum of `term` over their classes


@inlined
def is_mixed(counts: Array) -> bool:
    classes = 0
    for count in counts:
        classes += count > 0
    return classes > 1


@inlined
def group_of(sample: TrainingSet, counts: Array) -> Group:
    size = terms = 0.0
    for count in counts:
        size, terms = size + count, terms + term(sample, count)
    return Group(size, terms)


@inlined
def moved(sample: TrainingSet, group: Group, count: float, weight: float) -> Group:
    """Return the group after `weight` joins a class of which it had `count`."""
    return Group(group.size + weight, group.terms + term(sample, count + weight) - term(sample, count))


@inlined
def term(sample: TrainingSet, count: float) -> float:
    return count * count if sample.criterion == GINI else bits(sample, count)


@inlined
def impurity(sample: TrainingSet, group: Group) -> float:
    """Return the group's size times its Gini index or its entropy."""
    if sample.criterion == GINI:
        return group.size - group.terms / group.size
    return bits(sample, group.size) - group.terms


@inlined
def bits(sample: TrainingSet, count: float) -> float:
    """Return n log₂ n. Only missing values make a count fractional."""
    whole = np.uint64(int(count))
    listed = int(count) == count and whole < np.uint64(len(sample.whole_bits))
    found: float = sample.whole_bits[whole] if listed else _bits(count)
    return found


@kernel
def bits_up_to(most: int) -> Array:
    table = np.zeros(most + 1)
    for count in range(most + 1):
        table[count] = _bits(float(count))
    return table


@inlined
def _bits(count: float) -> float:
    return count * float(log(count)) * BITS_PER_NAT if count > ROUNDING else 0.0
