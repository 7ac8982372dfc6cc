"""The members' scores. Each is linear in the text's tf-idf vector x, so any mix of them is too.

With n the sum of a token's amounts in a class, and n_w, n_c and n_all its totals:
    MARGIN      x · idf · (the margin learner's weight)
    BAYES       x · log((n + α) / (n_c + α|V|))                              multinomial Naive Bayes
    COMPLEMENT  x · -log((n_w - n + β) / (n_all - n_c + β|V|))               Complement Naive Bayes
    ROCCHIO     x · idf · n / (the length of the class's sums)
    PRIOR       log(the class's share of the examples)
    CONSTANT    1, which matters only with several labels
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.features.vocabulary import TOKENS, UNKNOWN
from streamclf.kernels.arithmetic import log, rarity
from streamclf.kernels.jit import Array, inlined, lean_kernel, subroutine
from streamclf.kernels.simd import LANES, squared_length
from streamclf.models.linear.cells import DENSE, Cells, span
from streamclf.models.linear.counts import EXAMPLES, WIDTH, Counts
from streamclf.models.linear.folded import Folded
from streamclf.models.linear.products import reach_of, unpack
from streamclf.models.linear.scoring import UNIT

MEMBERS = 6
MARGIN, BAYES, COMPLEMENT, ROCCHIO, PRIOR, CONSTANT = range(MEMBERS)
_BETA = float32(0.1 * UNIT)


class Recipe(NamedTuple):
    """How to fold."""

    alpha: Any  # float32
    mix: Array  # float64 by member
    scales: Array  # float32 by class: ROCCHIO's, times its mix


@subroutine
def class_terms(counts: Counts, alpha: Any, terms: Array) -> None:
    """By member and class: the slopes of BAYES and COMPLEMENT, ROCCHIO's scale, and the PRIOR."""
    width, tokens = counts.tally[WIDTH], counts.vocabulary.tally[TOKENS] + 1
    masses, total = counts.masses, 0.0
    for label in range(width):
        total += masses[label]
    smoothed, whole = float(alpha) * tokens, total + float(_BETA) * tokens
    for label in range(width):
        terms[BAYES, label] = log(float32(total / width + smoothed) / float32(masses[label] + smoothed))
        terms[COMPLEMENT, label] = log(float32(whole - masses[label]) / float32(whole))
        terms[ROCCHIO, label] = float32(1 / 3) / np.sqrt(max(float32(counts.squares[label]), float32(1)))
        terms[PRIOR, label] = log(float32(counts.members[label] + 1) / float32(counts.tally[EXAMPLES] + 1))


@inlined
def _cell_terms(cells: Cells, cell: Any, total: float, alpha: Any) -> tuple[Any, Any, Any, Any]:
    """The parts of the first four members' weights that differ by cell. All are 0 where there is no cell."""
    n = cells.sums[cell]
    bayes = log(float32(1) + float32(n) * (float32(1) / alpha))
    complement = log((float32(total) + _BETA) / (float32(total - n) + _BETA))
    return cells.learned[0, cell], bayes, complement, float32(n)


@subroutine
def weigh(counts: Counts, rows: Array, amounts: Array) -> Any:
    """Write an example's idf and tf-idf to the scratch space, and return the length of the latter."""
    rarities, x, examples = counts.scratch.rarities, counts.scratch.x, counts.tally[EXAMPLES]
    for j in range(len(rows)):
        rarities[j] = counts.vocabulary.documents[uint32(rows[j])]
    for j in range(len(rows)):
        rarities[j] = rarity(rarities[j], examples)
    for j in range(len(rows)):
        x[j] = amounts[j] * rarities[j]
    return np.sqrt(squared_length(x[: len(rows)]))


@subroutine
def score_members(
    counts: Counts, rows: Array, amounts: Array, alpha: Any, terms: Array, scores: Array
) -> None:
    """Write each member's score for each class."""
    cells, width, x, rarities = counts.cells, counts.tally[WIDTH], counts.scratch.x, counts.scratch.rarities
    for member in range(PRIOR):
        for label in range(width + LANES):
            scores[member, label] = 0
    length, reach = weigh(counts, rows, amounts), reach_of(cells, rows, width, counts.scratch)
    for entry in reach.short:
        j, cell = unpack(entry)
        parts = _cell_terms(cells, cell, cells.totals[uint32(rows[j])], alpha)
        _add(scores, uint64(cells.classes[cell]), x[j], rarities[j], parts)
    for entry in reach.long:
        j = unpack(entry)[0]
        own, total = span(cells, rows[j], (width + 7) & -8), cells.totals[rows[j]]
        value, idf = x[j], rarities[j]
        for cell in own:
            _add(scores, cell - own.start, value, idf, _cell_terms(cells, cell, total, alpha))
    mass = float32(0)
    for j in range(len(rows)):
        mass += x[j] * float32(rows[j] != UNKNOWN)
    class_terms(counts, alpha, terms)
    scale = float32(1) / length if length else float32(1)
    for label in range(width):
        scores[MARGIN, label] *= scale
        scores[BAYES, label] = scale * (scores[BAYES, label] + mass * terms[BAYES, label])
        scores[COMPLEMENT, label] = scale * (scores[COMPLEMENT, label] + mass * terms[COMPLEMENT, label])
        scores[ROCCHIO, label] *= scale * terms[ROCCHIO, label]
        scores[PRIOR, label], scores[CONSTANT, label] = terms[PRIOR, label], 1


@inlined
def _add(scores: Array, label: Any, x: Any, idf: Any, parts: tuple[Any, Any, Any, Any]) -> None:
    scores[MARGIN, label] += x * idf * parts[MARGIN]
    scores[BAYES, label] += x * parts[BAYES]
    scores[COMPLEMENT, label] += x * parts[COMPLEMENT]
    scores[ROCCHIO, label] += x * idf * parts[ROCCHIO]


@lean_kernel
def fold(cells: Cells, rows: Array, recipe: Recipe, folded: Folded) -> None:
    """Mix the members into one weight for each cell of these rows."""
    alpha, mix, scales = recipe
    shares = float32(mix[MARGIN]), float32(mix[BAYES]), float32(mix[COMPLEMENT])
    for row in rows:
        idf, total = folded.rarities[row], cells.totals[row]
        own = span(cells, row, len(scales))
        if cells.rows[row, DENSE]:  # the same as below, but it vectorises
            for cell in own:
                parts = _cell_terms(cells, cell, total, alpha)
                folded.weights[cell] = _mixed(parts, idf, shares, scales[cell - own.start])
        else:
            for cell in own:
                parts = _cell_terms(cells, cell, total, alpha)
                folded.weights[cell] = _mixed(parts, idf, shares, scales[uint32(cells.classes[cell])])


@inlined
def _mixed(parts: tuple[Any, ...], idf: Any, shares: tuple[Any, ...], scale: Any) -> Any:
    by_idf = shares[MARGIN] * parts[MARGIN] + scale * parts[ROCCHIO]
    return idf * by_idf + shares[BAYES] * parts[BAYES] + shares[COMPLEMENT] * parts[COMPLEMENT]
