"""Scoring through one folded row of weights per token."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32

from streamclf.features.bags import Bags
from streamclf.features.tfidf import count_known
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arithmetic import exp
from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.kernels.simd import largest, total
from streamclf.models.linear.counts import Counts
from streamclf.models.linear.products import list_cells, multiply
from streamclf.models.linear.weight_cache import WeightCache
from streamclf.models.protocol import ModelOutput

# The bias of a class that has no examples.
IMPOSSIBLE = -1e30
# The share of the usual lead that any text gets by chance.
_CHANCE_MARGIN = 0.1


class ClassTerms(NamedTuple):
    """A class's score is bias + sum(x * (weight + slope)), over the known tokens of a text."""

    biases: Array  # float32 by class
    slopes: Array  # float32 by class
    sums: Array  # float32: room for `multiply`
    tf_idf: bool  # x is count * idf, scaled to length 1; or else just the count
    multi_label: bool
    mean_margin: float  # see `familiarity`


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
        if terms.mean_margin and share < 1:
            share = familiarity(share, logit_margin(scores), terms.mean_margin)
        output.familiarity[i] = share
        to_probabilities(scores, terms.multi_label)


@inlined
def logit_margin(scores: Array) -> Any:
    """How far the best score is above the mean. Words that are new, or that every class uses, give none."""
    best, total, classes = float32(IMPOSSIBLE), float32(0), 0
    for score in scores:
        if score > IMPOSSIBLE / 2:
            best, total, classes = max(best, score), total + score, classes + 1
    return best - total / float32(classes) if classes else float32(0)


@inlined
def familiarity(known_share: Any, margin: Any, mean_margin: float) -> Any:
    """A text's lead against the usual one. With hardly a new word, it is not strange but only ambiguous."""
    if not (mean_margin and known_share):
        return known_share
    beyond_chance = (margin / mean_margin - _CHANCE_MARGIN) / (1 - _CHANCE_MARGIN)
    return max(float32(min(beyond_chance, 1)), exp(float32(16) * (known_share - float32(1))))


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
