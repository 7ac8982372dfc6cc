"""Values of metadata that all but rule a class out, as the free tier does a class of gold customers.

A linear model learns such a rule slowly, since the value is one token among many. Counting finds it at once.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from streamclf.kernels.jit import Array

# Only this many of a field's commonest values can rule a class out.
_MOST_VALUES = 16
# Chance would have given the class at least this many examples with the value, and this many times more.
_LEAST_EXPECTED, _LEAST_SHORTFALL = 6, 20
# The rule may change, so the text can still outweigh it.
_LEAST_FACTOR = 1 / 32


class Exclusions(NamedTuple):
    keys: Array  # uint64: a field's name plus the code of one of its values
    factors: Array  # float32 (keys, classes): what a class's probability is multiplied by


def exclusions_of(names: Array, codes: Array, classes: Array) -> Exclusions:
    """Find the exclusions in a sample. `codes` has a row for each name and a column for each example."""
    n_classes = int(classes.max(initial=-1)) + 1
    keys, factors = [np.zeros(0, uint64)], [np.zeros((0, n_classes), float32)]
    for name, values in zip(names, codes, strict=True):
        given = (values > 0) & (classes >= 0)
        distinct, counts = np.unique(values[given], return_counts=True)
        sizes = np.bincount(classes[given], minlength=n_classes)
        for value in np.argsort(-counts, kind="stable")[:_MOST_VALUES]:
            found = np.bincount(classes[given & (values == distinct[value])], minlength=n_classes)
            expected = sizes * counts[value] / counts.sum()
            if (is_rare := expected >= np.maximum(_LEAST_EXPECTED, _LEAST_SHORTFALL * found)).any():
                shares = np.maximum((found + 0.5) / (expected + 0.5), _LEAST_FACTOR)
                keys.append(distinct[value : value + 1].astype(uint64) + name)
                factors.append(np.where(is_rare, shares, 1).astype(float32)[None])
    return Exclusions(np.concatenate(keys), np.concatenate(factors))


def discount(probabilities: Array, exclusions: Exclusions, rows: Array, keys: Array) -> None:
    """Lower the probabilities of the classes that are ruled out, in place. Item `rows[i]` has `keys[i]`."""
    n_classes = min(probabilities.shape[1], exclusions.factors.shape[1])
    is_changed = np.zeros(len(probabilities), bool)
    for key, factors in zip(*exclusions, strict=True):
        having = rows[keys == key]
        probabilities[having, :n_classes] *= factors[:n_classes]
        is_changed[having] = True
    # A running sum adds in one order, on any CPU and however many empty classes follow.
    totals = probabilities[is_changed].cumsum(axis=1)[:, -1:]
    probabilities[is_changed] /= np.maximum(totals, float32(1e-30))
