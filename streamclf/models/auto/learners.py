"""The learners' scores. Each is linear in the text's tf-idf vector x, so any mix of them is too.

With n the sum of a token's amounts in a class, and n_w, n_c and n_all its totals:
    SVM         x · idf · (the SVM's weight)
    BAYES       x · log((n + α) / (n_c + α|V|))                              multinomial Naive Bayes
    COMPLEMENT  x · -log((n_w - n + β) / (n_all - n_c + β|V|))               Complement Naive Bayes
    ROCCHIO     x · idf · n / (the length of the class's sums)
    PRIOR       log(the class's share of the examples)
    CONSTANT    1, which matters only with several labels
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint32, uint64

from streamclf.features.tfidf import UNIT, smooth_idf
from streamclf.features.vocabulary import TOKENS, UNKNOWN
from streamclf.kernels.arithmetic import log
from streamclf.kernels.jit import Array, inlined, lean_kernel, subroutine
from streamclf.kernels.numba_internals import SIMD_WIDTH, FixedTypes
from streamclf.kernels.simd import squared_length
from streamclf.models.linear.cells import DENSE, Cells, span
from streamclf.models.linear.counts import Counts
from streamclf.models.linear.products import list_cells, unpack
from streamclf.models.linear.weight_cache import WeightCache, prefetch_ahead
from streamclf.models.store import N_CLASSES, N_EXAMPLES

N_LEARNERS = 6
SVM, BAYES, COMPLEMENT, ROCCHIO, PRIOR, CONSTANT = range(N_LEARNERS)
_BETA = float32(0.1 * UNIT)


class MixParameters(NamedTuple):
    """What `materialize` needs to mix the learners into one weight."""

    alpha: Any  # float32
    mix: Array  # float64 by learner
    scales: Array  # float32 by class: ROCCHIO's, times its mix


@subroutine
def class_terms(counts: Counts, alpha: Any, terms: Array) -> None:
    """Write for each class the slopes of BAYES and COMPLEMENT, the scale of ROCCHIO, and the PRIOR."""
    store, feature_totals, total = counts.store, counts.feature_totals, 0.0
    n_classes, tokens = store.counters[N_CLASSES], store.vocabulary.counters[TOKENS] + 1
    for label in range(n_classes):
        total += feature_totals[label]
    smoothed, whole = float(alpha) * tokens, total + float(_BETA) * tokens
    mean, n_examples = float32(total / n_classes + smoothed), float32(store.counters[N_EXAMPLES] + 1)
    for label in range(n_classes):
        terms[BAYES, label] = log(mean / float32(feature_totals[label] + smoothed))
        terms[COMPLEMENT, label] = log(float32(whole - feature_totals[label]) / float32(whole))
        terms[ROCCHIO, label] = float32(1 / 3) / np.sqrt(max(float32(counts.squares[label]), float32(1)))
        terms[PRIOR, label] = log(float32(store.class_counts[label] + 1) / n_examples)


@FixedTypes
@lean_kernel
def mix_class_terms(counts: Counts, alpha: Any, mix: Array, terms: Array, mixed: Array) -> None:
    """Write three rows to `mixed`: the biases and the slopes of `ClassTerms`, and the scales of ROCCHIO."""
    class_terms(counts, alpha, terms)
    bayes, complement = float32(mix[BAYES]), float32(mix[COMPLEMENT])
    for label in range(counts.store.counters[N_CLASSES]):
        mixed[0, label] = terms[PRIOR, label] * float32(mix[PRIOR]) + mix[CONSTANT]
        mixed[1, label] = terms[BAYES, label] * bayes + terms[COMPLEMENT, label] * complement
        mixed[2, label] = terms[ROCCHIO, label] * float32(mix[ROCCHIO])


@inlined
def _cell_terms(cells: Cells, cell: Any, total: float, alpha: Any) -> tuple[Any, Any, Any, Any]:
    """Return the parts of the first four learners' weights that differ by cell. No cell means 0 for all."""
    n = cells.sums[cell]
    bayes = log(float32(1) + float32(n) * (float32(1) / alpha))
    complement = log((float32(total) + _BETA) / (float32(total - n) + _BETA))
    return cells.learned[cell], bayes, complement, float32(n)


@subroutine
def tf_idf_norm(counts: Counts, rows: Array, amounts: Array) -> Any:
    """Write an example's idf and tf-idf to the scratch space, and return the length of the latter."""
    idfs, x, examples = counts.scratch.idfs, counts.scratch.x, counts.store.counters[N_EXAMPLES]
    for j in range(len(rows)):
        idfs[j] = counts.store.vocabulary.doc_freq[uint32(rows[j])]
    for j in range(len(rows)):
        idfs[j] = smooth_idf(idfs[j], examples)
    for j in range(len(rows)):
        x[j] = float32(amounts[j]) * idfs[j]
    return np.sqrt(squared_length(x[: len(rows)]))


@subroutine
def score_learners(
    counts: Counts, rows: Array, amounts: Array, alpha: Any, terms: Array, scores: Array
) -> None:
    """Write each learner's score for each class."""
    cells, n_classes = counts.cells, counts.store.counters[N_CLASSES]
    x, idfs = counts.scratch.x, counts.scratch.idfs
    for learner in range(PRIOR):
        for label in range(n_classes + SIMD_WIDTH):
            scores[learner, label] = 0
    length, cell_list = tf_idf_norm(counts, rows, amounts), list_cells(cells, rows, n_classes, counts.scratch)
    for entry in cell_list.short:
        j, cell = unpack(entry)
        parts = _cell_terms(cells, cell, cells.totals[uint32(rows[j])], alpha)
        _add(scores, uint64(cells.classes[cell]), x[j], idfs[j], parts)
    for entry in cell_list.long:
        j = unpack(entry)[0]
        own, total = span(cells, rows[j], (n_classes + 7) & -8), cells.totals[rows[j]]
        value, idf = x[j], idfs[j]
        for cell in own:
            _add(scores, cell - own.start, value, idf, _cell_terms(cells, cell, total, alpha))
    mass = float32(0)
    for j in range(len(rows)):
        mass += x[j] * float32(rows[j] != UNKNOWN)
    class_terms(counts, alpha, terms)
    scale = float32(1) / length if length else float32(1)
    for label in range(n_classes):
        scores[SVM, label] *= scale
        scores[BAYES, label] = scale * (scores[BAYES, label] + mass * terms[BAYES, label])
        scores[COMPLEMENT, label] = scale * (scores[COMPLEMENT, label] + mass * terms[COMPLEMENT, label])
        scores[ROCCHIO, label] *= scale * terms[ROCCHIO, label]
        scores[PRIOR, label], scores[CONSTANT, label] = terms[PRIOR, label], 1


@inlined
def _add(scores: Array, label: Any, x: Any, idf: Any, parts: tuple[Any, Any, Any, Any]) -> None:
    scores[SVM, label] += x * idf * parts[SVM]
    scores[BAYES, label] += x * parts[BAYES]
    scores[COMPLEMENT, label] += x * parts[COMPLEMENT]
    scores[ROCCHIO, label] += x * idf * parts[ROCCHIO]


@lean_kernel
def materialize(cells: Cells, rows: Array, parameters: MixParameters, cache: WeightCache) -> None:
    """Mix the learners into one weight for each cell of these rows."""
    alpha, mix, scales = parameters
    shares = float32(mix[SVM]), float32(mix[BAYES]), float32(mix[COMPLEMENT])
    for at, row in enumerate(rows):
        prefetch_ahead(cells, cache.weights, rows, at, len(scales))
        idf, total = cache.idfs[row], cells.totals[row]
        own = span(cells, row, len(scales))
        if cells.rows[row, DENSE]:  # the same as below, but it vectorises
            for cell in own:
                parts = _cell_terms(cells, cell, total, alpha)
                cache.weights[cell] = _mixed(parts, idf, shares, scales[cell - own.start])
        else:
            for cell in own:
                parts = _cell_terms(cells, cell, total, alpha)
                cache.weights[cell] = _mixed(parts, idf, shares, scales[uint32(cells.classes[cell])])


@inlined
def _mixed(parts: tuple[Any, ...], idf: Any, shares: tuple[Any, ...], scale: Any) -> Any:
    by_idf = shares[SVM] * parts[SVM] + scale * parts[ROCCHIO]
    return idf * by_idf + shares[BAYES] * parts[BAYES] + shares[COMPLEMENT] * parts[COMPLEMENT]
