"""Scoring through one cached row of weights per token."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32

from streamclf.features.bags import Bags
from streamclf.features.tfidf import count_known
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arithmetic import exp
from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.kernels.simd import largest, position_of, total
from streamclf.models.linear.counts import Counts
from streamclf.models.linear.products import list_cells, multiply
from streamclf.models.linear.weight_cache import WeightCache
from streamclf.models.protocol import UNFAMILIAR, ModelOutput

# This is the bias of a class that has no examples.
IMPOSSIBLE = -1e30
# A text is unfamiliar under this share of the usual margin: the first term, plus the second times the usual
# share of unknown words. A model that still meets many new words has more to learn, and so is stricter.
_LEAST_MARGIN, _PER_UNKNOWN, _MOST_UNKNOWN = 0.2, 0.8, 0.22


class Typical(NamedTuple):
    """What the model usually sees in the examples that it is about to learn."""

    margin: float  # their `logit_margin`, or 0 if there is no record
    known_share: float
    class_size: float  # how many examples their classes have


class ClassTerms(NamedTuple):
    """A class's score is bias + sum(x * (weight + slope)), over the known tokens of a text."""

    biases: Array  # float32 by class
    slopes: Array  # float32 by class
    sums: Array  # float32: room for `multiply`
    tf_idf: bool  # x is count * idf, scaled to length 1; or else just the count
    multi_label: bool
    typical: Typical


def empty_output(items: int, terms: ClassTerms) -> ModelOutput:
    return ModelOutput(np.empty((items, len(terms.biases)), float32), np.empty(items, float32))


@lean_kernel
def score(
    counts: Counts, cache: WeightCache, terms: ClassTerms, bags: Bags, rows: Array, output: ModelOutput
) -> None:
    """Write each text's probabilities, and its familiarity. The bags' counts become x."""
    cells, n_classes = counts.cells, len(terms.biases)
    for i in range(len(output.familiarity)):
        start, end = bags.indptr[i], bags.indptr[i + 1]
        own, hashes, x = rows[start:end], bags.indices[start:end], bags.data[start:end]
        cell_list = list_cells(cells, own, n_classes, counts.scratch)
        mass = square = known = words = float32(0)
        for j, row in enumerate(own):
            idf = cache.idfs[uint32(row)]
            value = x[j] = x[j] * idf if terms.tf_idf else x[j]
            known, words = count_known(known, words, hashes[j], row, idf)
            square += value * value
            mass += value if row != UNKNOWN else float32(0)
        multiply(cells, cell_list, x, cache.weights, n_classes, terms.sums)
        scale = float32(1) / np.sqrt(square) if terms.tf_idf and square else float32(1)
        scores = output.probabilities[i]
        for label in range(n_classes):
            scores[label] = terms.biases[label] + scale * (terms.sums[label] + mass * terms.slopes[label])
        share = known / words if known else float32(0)
        output.familiarity[i] = familiarity(share, scores, counts.store.class_counts, terms.typical)
        to_probabilities(scores, terms.multi_label)


@inlined
def logit_margin(scores: Array) -> Any:
    """Return how far the best score is above the mean. New words and common words add nothing to it."""
    best, total, classes = float32(IMPOSSIBLE), float32(0), 0
    for score in scores:
        if score > IMPOSSIBLE / 2:
            best, total, classes = max(best, score), total + score, classes + 1
    return best - total / float32(classes) if classes else float32(0)


@inlined
def familiarity(known_share: Any, logits: Array, class_counts: Array, typical: Typical) -> Any:
    """Compare a text's margin and its known words with the usual ones.

    A large class draws texts of new subjects, so its margin counts for less than a small class's.
    A text with hardly a new word is not strange, but only ambiguous.
    """
    if not (typical.margin and 0 < known_share < 1):
        return known_share
    size = max(class_counts[position_of(largest(logits, float32(IMPOSSIBLE)), logits)], 1.0)
    weight = np.sqrt(min(typical.class_size / size, 4.0) * known_share / typical.known_share)
    least = _LEAST_MARGIN + _PER_UNKNOWN * min(1 - typical.known_share, _MOST_UNKNOWN)
    # This line passes through UNFAMILIAR at the least margin, and through 1 at the usual one.
    relative = 1 - (1 - weight * logit_margin(logits) / typical.margin) * (1 - UNFAMILIAR) / (1 - least)
    return max(float32(min(relative, 1)), exp(float32(16) * (known_share - float32(1))))


@inlined
def to_probabilities(scores: Array, multi_label: bool) -> None:
    """Turn scores into probabilities."""
    if multi_label:
        for label in range(len(scores)):
            odds = exp(min(scores[label], float32(20)))
            scores[label] = odds / (float32(1) + odds)
    else:
        softmax(scores)


@inlined
def softmax(scores: Array) -> None:
    best = largest(scores, float32(IMPOSSIBLE / 2))
    for label in range(len(scores)):
        scores[label] = exp(scores[label] - best)
    whole = total(scores) + float32(1e-30)
    for label in range(len(scores)):
        scores[label] /= whole
