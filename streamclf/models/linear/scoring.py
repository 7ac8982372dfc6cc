"""Scoring through one folded row of weights per token."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.features.text import KIND_BITS, WORD, Bags
from streamclf.features.vocabulary import UNKNOWN
from streamclf.kernels.arithmetic import exp, log
from streamclf.kernels.jit import Array, inlined, lean_kernel
from streamclf.kernels.simd import largest, squared_length, total
from streamclf.models.linear.cells import Cells
from streamclf.models.linear.folded import Folded
from streamclf.models.linear.products import Scratch, multiply, reach_of
from streamclf.models.protocol import Beliefs

# The bias of a class that has no examples.
IMPOSSIBLE = -1e30
# The length of an example's vector, whose entries are rounded up to whole numbers.
UNIT = 1024
# The share of the usual lead that any text gets by chance.
_CHANCE_LEAD = 0.1
EQUAL_WEIGHTS = np.ones(KIND_BITS + 1, float32)


class Terms(NamedTuple):
    """A class's score is bias + sum(x * (weight + slope)), over the known tokens of a text."""

    biases: Array  # float32 by class
    slopes: Array  # float32 by class
    sums: Array  # float32: room for `multiply`
    tf_idf: bool  # x is count * idf, scaled to length 1; or else just the count
    multi_label: bool
    usual_lead: float  # see `familiarity`


@lean_kernel
def to_unit_length(bags: Bags, weights_by_kind: Array, dampen: bool) -> None:
    """Weigh each count, or if dampened 1 + its log, by its kind. Then scale each bag to length UNIT."""
    counts = bags.counts
    for j in range(len(counts) if dampen else 0):
        counts[j] = float32(1) + log(counts[j])
    for j in range(len(counts)):
        counts[j] *= weights_by_kind[bags.hashes[j] & uint64(KIND_BITS)]
    for i in range(len(bags.bounds) - 1):
        own = counts[bags.bounds[i] : bags.bounds[i + 1]]
        scale = float32(UNIT) / np.sqrt(squared_length(own))
        for j in range(len(own)):
            own[j] = np.ceil(own[j] * scale)


def blank_beliefs(items: int, terms: Terms) -> Beliefs:
    return Beliefs(np.empty((items, len(terms.biases)), float32), np.empty(items, float32))


@lean_kernel
def score(
    cells: Cells, scratch: Scratch, folded: Folded, terms: Terms, bags: Bags, rows: Array, beliefs: Beliefs
) -> None:
    """Write each text's probabilities, and its familiarity. The bags' counts become x."""
    width = len(terms.biases)
    for i in range(len(beliefs.familiarity)):
        start, end = bags.bounds[i], bags.bounds[i + 1]
        own, hashes, x = rows[start:end], bags.hashes[start:end], bags.counts[start:end]
        reach = reach_of(cells, own, width, scratch)
        mass = square = known = words = float32(0)
        for j, row in enumerate(own):
            idf = folded.rarities[uint32(row)]
            value = x[j] = x[j] * idf if terms.tf_idf else x[j]
            word = idf if hashes[j] & uint64(KIND_BITS) == WORD else float32(0)
            square += value * value
            words += word
            if row != UNKNOWN:
                mass += value
                known += word
        multiply(cells, reach, x, folded.weights, width, terms.sums)
        scale = float32(1) / np.sqrt(square) if terms.tf_idf and square else float32(1)
        scores = beliefs.probabilities[i]
        for label in range(width):
            scores[label] = terms.biases[label] + scale * (terms.sums[label] + mass * terms.slopes[label])
        share = known / words if known else float32(0)
        if terms.usual_lead and share < 1:
            share = familiarity(share, lead_of(scores), terms.usual_lead)
        beliefs.familiarity[i] = share
        squash(scores, terms.multi_label)


@inlined
def lead_of(scores: Array) -> Any:
    """How far the best score is above the mean. Words that are new, or that every class uses, give none."""
    best, total, classes = float32(IMPOSSIBLE), float32(0), 0
    for score in scores:
        if score > IMPOSSIBLE / 2:
            best, total, classes = max(best, score), total + score, classes + 1
    return best - total / float32(classes) if classes else float32(0)


@inlined
def familiarity(known_share: Any, lead: Any, usual_lead: float) -> Any:
    """A text's lead against the usual one. With hardly a new word, it is not strange but only ambiguous."""
    if not (usual_lead and known_share):
        return known_share
    beyond_chance = (lead / usual_lead - _CHANCE_LEAD) / (1 - _CHANCE_LEAD)
    return max(float32(min(beyond_chance, 1)), exp(float32(16) * (known_share - float32(1))))


@inlined
def squash(scores: Array, multi_label: bool) -> None:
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
